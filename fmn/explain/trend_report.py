"""Lists the live trends, and whether each may be shown."""

from datetime import UTC, datetime
from itertools import islice

from pydantic import BaseModel

from fmn.explain.explanation import describe_rejection
from fmn.suggest.candidates import TRENDING
from fmn.suggest.suggester import Suggester


class TrendSummary(BaseModel):
    """A query that `user_count` people have searched for, and that has trended `since` then."""

    text: str
    user_count: int
    since: datetime
    is_new: bool
    """Whether the release lacks it."""
    hidden_because: str | None
    """The rule that keeps it out of every list, if any."""


def summarize_trends(
    suggester: Suggester, k: int, at: datetime | None = None, scope: str | None = None
) -> list[TrendSummary]:
    """Return the `k` strongest trends of `suggester` in `scope`, at the time `at`."""
    request = suggester.request_builder.build_completion("", (), at, k, scope)
    if (trends := request.trends) is None:
        return []
    active_trends = ((q, trend) for q in trends.lookup.queries if (trend := trends.get_trend(q)))
    summaries = []
    for query, trend in islice(active_trends, k):
        candidate = suggester.generator.build_candidate(request, query, TRENDING)
        reason = suggester.eligibility.check_candidate(request, candidate)
        if reason is None:
            [(_, _, reason)] = suggester.filter.filter_ranked(request, [candidate], [0.0])
        summaries.append(
            TrendSummary(
                text=candidate.display_text,
                user_count=len(trend.count.voters),
                since=datetime.fromtimestamp(trend.count.first_time, UTC),
                is_new=trend.is_new,
                hidden_because=reason and describe_rejection(suggester, request, candidate, reason),
            )
        )
    return summaries
