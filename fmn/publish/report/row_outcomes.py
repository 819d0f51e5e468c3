"""Accounts for every row of the log, and describes each outcome to the report's reader."""

from typing import NamedTuple

from fmn_schemas.sessions import LogSummary

# The fraction of all rows above which a rejection reason suggests a problem.
_UNREADABLE_LIMIT, _FILTERED_LIMIT, _NO_LIMIT = 0.01, 0.2, 1.0

REJECTION_REASONS = {
    "malformed row": ("Could not be split into columns. See input.separator.", _UNREADABLE_LIMIT),
    "bad time": ("The time could not be read. See input.time_format.", _UNREADABLE_LIMIT),
    "time in the future": ("See input.time_format and input.date_order.", _UNREADABLE_LIMIT),
    "broken encoding": ("The text could not be decoded. See input.encoding.", _UNREADABLE_LIMIT),
    "no user": ("No id, or a placeholder such as guest. See input.anonymous_id.", _FILTERED_LIMIT),
    "empty query": ("Nothing was searched for. See input.query.", _FILTERED_LIMIT),
    "bot or shared proxy": ("From a crawler, or an id that is not one person's.", _FILTERED_LIMIT),
    "personal data": ("Such as an e-mail address. Only the line is recorded.", _FILTERED_LIMIT),
    "markup": ("The query has HTML.", _FILTERED_LIMIT),
    "probe": ("The query is an injection attempt.", _FILTERED_LIMIT),
    "control characters": ("The query has control characters.", _FILTERED_LIMIT),
    "too long": ("The query is too long to be a typed one.", _FILTERED_LIMIT),
    "not a search": ("Other events or requests of the same log.", _NO_LIMIT),
    "erased user": ("The user was erased. These rows are only counted.", _NO_LIMIT),
}
"""The description and the limit of each reason in `LogSummary.rejected`."""


class RowOutcome(NamedTuple):
    """The `row_count` rows that had one outcome, which are a `fraction` of the log."""

    label: str
    description: str
    row_count: int
    fraction: float
    is_excessive: bool


def list_row_outcomes(log: LogSummary) -> list[RowOutcome]:
    """Return the outcomes of the rows of `log`, accepted ones first. They sum to `log.rows`."""
    merged_count = log.rows - log.searches - sum(log.rejected.values())
    outcomes = [
        ("kept", log.searches, "Each is one search.", _NO_LIMIT),
        ("merged", merged_count, "Clicks, further pages and updates of a search.", _NO_LIMIT),
        *(
            (f"rejected: {reason}", count, *REJECTION_REASONS.get(reason, ("", _FILTERED_LIMIT)))
            for reason, count in sorted(log.rejected.items(), key=lambda item: -item[1])
        ),
    ]
    return [
        RowOutcome(label, description, count, count / log.rows, count > limit * log.rows)
        for label, count, description, limit in outcomes
        if count
    ]
