"""Features from how the user's searches fall into sessions. The history has E events.

Completions do without them. A log merges a search that is typed again into the one before it, so a
ranker would learn never to complete the queries of the current session. Related searches gain
nothing from them.
"""

from math import log1p

import numpy as np

from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.features.declaration import Feature, FeatureInputs, PrecomputedGroup
from fmn.suggest.features.history_signals import append_zero, to_log_counts
from fmn.suggest.features.user_history import locate_own_queries
from fmn.suggest.request import Task
from fmn.typing import FloatArray

_HALF_LIFE_SEARCHES = 20


class _Signals:
    def __init__(self, inputs: FeatureInputs) -> None:
        self.history, self.query = inputs.request.history, inputs.request.normalized_query
        self.is_in_session = self.history.sessions_ago == 0  # [E]

    def compute_log_counts(self, event_weights: FloatArray) -> FloatArray:
        return to_log_counts(self.history.sum_by_query(event_weights))

    def weight_shared_sessions(self) -> FloatArray:
        """Weight by recency each event of an earlier session that has the current query: [E]."""
        history = self.history
        has_query = np.zeros(len(history.events) + 1, bool)
        has_query[history.sessions_ago[history.find_events(self.query)]] = True
        return history.recency * (has_query[history.sessions_ago] & ~self.is_in_session)

    def weight_latest_searches(self) -> FloatArray:
        return np.exp2(np.arange(-len(self.history.events), 0) / _HALF_LIFE_SEARCHES)

    def compute_log_last_interval(self) -> float:
        ages = self.history.ages
        return log1p(ages[-2] - ages[-1]) if len(self.history.session) > 1 else 0


GROUP = PrecomputedGroup[_Signals](
    "Sessions",
    locate_own_queries,
    _Signals,
    [
        Feature(
            "own_precedes",
            "Log count of the user's searches for it right before the current query.",
            lambda s: s.compute_log_counts(s.history.weight_neighbors(s.query, -1)),
        ),
        Feature(
            "own_this_session",
            "Log count of the user's searches for it in this session.",
            lambda s: s.compute_log_counts(s.is_in_session.astype(float)),
        ),
        Feature(
            "own_shared_sessions",
            "Log count of the user's searches for it in earlier sessions with the current query.",
            lambda s: s.compute_log_counts(s.weight_shared_sessions()),
        ),
        Feature(
            "own_lately",
            "Log count of the user's searches for it, with a half-life of 20 searches.",
            lambda s: s.compute_log_counts(s.weight_latest_searches()),
        ),
        Feature(
            "own_sessions_since",
            "Log count of sessions since the last of them.",
            lambda s: append_zero(np.log1p(s.history.sessions_ago[s.history.last_event_indices])),
        ),
        Feature(
            "recent_repeats",
            "How many of the user's last 10 searches repeated a query, divided by 10.",
            lambda s: np.count_nonzero(s.history.previous_occurrences[-10:] >= 0) / 10,
        ),
        Feature(
            "session_length",
            "Log count of the session's searches.",
            lambda s: log1p(len(s.history.session)),
        ),
        Feature(
            "last_interval",
            "Log seconds between the session's last two searches.",
            _Signals.compute_log_last_interval,
        ),
    ],
    rankers=(DISCOVERY, Task.EMPTY_PREFIX),
)
