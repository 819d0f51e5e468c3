"""The trending queries of one scope, and their weights at the time of a request."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fmn.suggest.request.query_lookup import QueryLookup
from fmn.trends.counting import HALF_LIFE_SECONDS, QueryCount


@dataclass(frozen=True, slots=True)
class Trend:
    """A query with these `words` and a `count` that passes its threshold."""

    words: tuple[str, ...]
    count: QueryCount
    is_new: bool
    """Whether the release lacks it in this scope, so that its count alone admits it."""


class ScopeTrends:
    """The `trends` by normalized query. A search supports one for `window_seconds`."""

    def __init__(self, trends: Mapping[str, Trend], window_seconds: float) -> None:
        def get_log_count(query: str) -> float:
            count = trends[query].count
            return math.log2(count.decayed_count) + count.last_time / HALF_LIFE_SECONDS

        queries = sorted(trends, key=get_log_count, reverse=True)
        self.trends = {query: trends[query] for query in queries}
        self.lookup = QueryLookup({query: trends[query].words for query in queries})
        self.window_seconds = window_seconds
        counts = [trend.count for trend in self.trends.values()]
        self._decayed_counts = np.array([count.decayed_count for count in counts])
        self._last_times = np.array([count.last_time for count in counts])
        self._start_times = np.array([count.first_time for count in counts])
        self._end_times = np.array([count.threshold_time + window_seconds for count in counts])
        self.last_time = float(self._last_times.max(initial=0))
        times = np.concatenate([self._start_times, self._last_times, self._end_times])
        self._change_times: list[float] = np.sort(times).tolist()
        self._totals: dict[float, tuple[float, float]] = {}

    def compute_total_weight(self, timestamp: float) -> float:
        """Return the sum of the trends' decayed counts at `timestamp`.

        Until a trend starts, ends or has its last search, one part is constant and the rest decays.
        """
        if not (index := bisect_right(self._change_times, timestamp)):
            return 0
        if (time := self._change_times[index - 1]) not in self._totals:
            self._totals[time] = self._sum_weights(time)
        constant, decaying = self._totals[time]
        return constant + decaying * _compute_decay(timestamp - time)

    def _sum_weights(self, timestamp: float) -> tuple[float, float]:
        is_active = (self._start_times <= timestamp) & (timestamp < self._end_times)
        ages = timestamp - self._last_times
        weights = is_active * self._decayed_counts * np.exp2(-ages.clip(0) / HALF_LIFE_SECONDS)
        return float(weights @ (ages < 0)), float(weights @ (ages >= 0))


class ActiveTrends:
    """The `scope_trends` at the end of the second `timestamp`, by default their last search's."""

    def __init__(self, scope_trends: ScopeTrends, timestamp: float | None) -> None:
        self._scope_trends, self.lookup = scope_trends, scope_trends.lookup
        self._timestamp = math.ceil(scope_trends.last_time if timestamp is None else timestamp)
        self.total_weight = scope_trends.compute_total_weight(self._timestamp)

    def get_weight(self, normalized_query: str) -> float:
        """Return the decayed count of `normalized_query`, or 0 if it is not trending.

        It is 0 before the trend passed its threshold, and after it has fallen below it.
        """
        if (trend := self._scope_trends.trends.get(normalized_query)) is None:
            return 0
        count, timestamp = trend.count, self._timestamp
        if count.first_time <= timestamp < count.threshold_time + self._scope_trends.window_seconds:
            return count.decayed_count * _compute_decay(max(timestamp - count.last_time, 0))
        return 0

    def get_trend(self, normalized_query: str) -> Trend | None:
        """Return the trend of `normalized_query`, if it is trending."""
        is_trending = self.get_weight(normalized_query) > 0
        return self._scope_trends.trends[normalized_query] if is_trending else None


def _compute_decay(age_seconds: float) -> float:
    return math.exp2(-age_seconds / HALF_LIFE_SECONDS)
