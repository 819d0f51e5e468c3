"""The sessions table, with one row per search in the window, and its summary."""

from datetime import date, datetime
from typing import Self

import pyarrow as pa
from pydantic import BaseModel, Field

from fmn_schemas.table import FORMAT_VERSION, TIMESTAMP_TYPE, Column, ReadablePath, Rule, Table

RESULT = pa.struct(
    [
        ("id", pa.string()),
        ("title", pa.string()),
        ("clicked", pa.bool_()),
        ("dwell_s", pa.float64()),
        ("category", pa.string()),
    ]
)
"""A displayed search result. The log parsers derive their Spark types from this."""

SHOWN_SUGGESTION = pa.struct([("text", pa.string()), ("clicked", pa.bool_())])
"""A displayed suggestion. The log parsers and the cleaned table derive their types from this."""

NO_VOTE, WEAK_VOTE, ACCOUNT_VOTE = range(3)
"""The values of `vote_strength`."""

# Each user's rows are contiguous and oldest first, so readers can stream user by user. The users
# of one voter are contiguous in one file, so the files' counts of distinct voters can be summed.
SESSIONS = Table(
    "sessions",
    (
        Column("user", pa.string(), "The user key."),
        Column("session", pa.int32(), "The 0-based index of the user's session.", minimum=0),
        Column(
            "position", pa.int32(), "The 0-based index of the search in its session.", minimum=0
        ),
        Column("session_length", pa.int32(), "The number of searches in the session.", minimum=1),
        Column("time", TIMESTAMP_TYPE, "The start time of the search."),
        Column("query", pa.string(), "The normalized query."),
        Column("text", pa.string(), "The query's display text."),
        Column("next_query", pa.string(), "The session's next normalized query.", nullable=True),
        Column(
            "next_time",
            TIMESTAMP_TYPE,
            "The start time of the session's next search.",
            nullable=True,
        ),
        Column("results", pa.list_(RESULT), "Results clicked or skipped."),
        Column(
            "result_count", pa.int64(), "The number of search results.", nullable=True, minimum=0
        ),
        Column("converted", pa.bool_(), "Whether the search led to a conversion."),
        Column("suggestions", pa.list_(SHOWN_SUGGESTION), "Suggestions clicked or ignored."),
        Column("profile", pa.map_(pa.string(), pa.string()), "Attributes of the user."),
        Column("request_id", pa.string(), "The id of the suggestion request.", nullable=True),
        Column("scope", pa.string(), "The storefront, locale or category.", nullable=True),
        Column(
            "voter",
            pa.int64(),
            "An id shared by the users that count as one in distinct-user counts.",
        ),
        Column(
            "vote_strength",
            pa.int8(),
            "How the user counts towards the privacy threshold: 2 as an account, "
            "1 as an anonymous id, session id or IP address, 0 not at all.",
        ),
    ),
    rules=(
        Rule("query is not empty", "query != ''"),
        Rule("position is inside the session", "position < session_length"),
        Rule("repeats are merged", "next_query IS NULL OR next_query != query"),
        Rule("time runs forwards", "next_time IS NULL OR next_time >= time"),
    ),
)


LOG_SUMMARY = "_summary.json"


class LogSummary(BaseModel):
    """Statistics that sessionize stores with the table. They contain no query and no user id."""

    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    inputs: list[str]
    days: dict[date, int] = {}
    """For each day that was added with `--day`, its accepted row count, capped per voter."""
    rows: int
    rejected: dict[str, int]
    """The row count for each rejection reason."""
    users: int
    searches: int
    sessions: int
    first_time: datetime
    last_time: datetime
    """The end of the log, from which ages are measured. A few outliers may be later."""
    validation_from: datetime
    test_from: datetime
    min_users: int
    gap_minutes: float = 30
    """The inactivity gap that split the sessions. Later jobs and the service use this value."""
    scope_count: int = 0
    scoped_searches: int = 0
    has_categories: bool = False
    """Whether any result has a category."""

    @classmethod
    def read(cls, table_path: ReadablePath) -> Self:
        """Load the summary stored in the table directory `table_path`."""
        return cls.model_validate_json((table_path / LOG_SUMMARY).read_bytes())
