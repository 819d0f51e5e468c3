"""Features from the user's own searches."""

from collections.abc import Callable
from math import log1p

import numpy as np
from numpy.typing import ArrayLike

from fmn.suggest.features.declaration import Feature, FeatureInputs, PrecomputedGroup, TableLookup
from fmn.suggest.features.history_signals import HistorySignals, append_zero
from fmn.suggest.request import Task


def _declare_log_count(
    name: str, weight: str, condition: str
) -> Feature[Callable[[HistorySignals], ArrayLike]]:
    description = f"Log count of the user's searches for it{condition}."
    return Feature(name, description, lambda s: s.log_sums[weight])


def _compute_log_idle_minutes(signals: HistorySignals) -> float:
    history, is_completion = signals.history, signals.task is not Task.RELATED
    return log1p(history.ages[-1] / 60) if is_completion and history.events else 0


def locate_own_queries(inputs: FeatureInputs) -> TableLookup:
    """Return where the candidates of `inputs` are among the user's distinct queries."""
    history = inputs.request.history
    return history, len(history.queries) + 1, inputs.slate.history_indices


GROUP = PrecomputedGroup[HistorySignals](
    "User history",
    locate_own_queries,
    HistorySignals,
    [
        Feature("own", "Whether the user searched for the candidate.", lambda s: s.sums["all"] > 0),
        _declare_log_count("own_count", "all", ""),
        _declare_log_count("own_hour", "hour", ", with a half-life of 1 hour"),
        _declare_log_count("own_days", "days", ", with a half-life of 2 days"),
        _declare_log_count("own_weeks", "weeks", ", with a half-life of 14 days"),
        _declare_log_count("own_this_hour", "same_hour", " at this time of earlier days"),
        _declare_log_count("own_follows", "next", " right after the current query"),
        _declare_log_count(
            "own_follows_previous_later", "second_next_of_previous", " two after the previous query"
        ),
        Feature(
            "own_opens_session",
            "Fraction of them that started a session.",
            lambda s: s.sums["starts_session"] / (s.sums["all"] + 1),
        ),
        Feature(
            "own_age",
            "Log minutes since the last of them.",
            lambda s: append_zero(np.log1p(s.history.ages[s.history.last_event_indices] / 60)),
        ),
        Feature(
            "own_searches_ago",
            "Log count of searches since the last of them.",
            lambda s: append_zero(np.log(s.searches_ago)),
        ),
        Feature(
            "own_usual_wait",
            "Mean log minutes between them.",
            lambda s: s.sums["log_interval"] / np.maximum(s.sums["all"] - 1, 1),
        ),
        Feature(
            "own_distance_habit",
            "Log frequency with which the user repeats a query from as many searches ago.",
            HistorySignals.compute_repeat_distance_prior,
        ),
        Feature(
            "history_size",
            "Log count of the user's searches.",
            lambda s: log1p(len(s.history.events)),
        ),
        Feature(
            "history_variety",
            "Ratio of the user's distinct queries to their searches.",
            lambda s: (len(s.history.queries) + 1) / (len(s.history.events) + 1),
        ),
        Feature(
            "idle",
            "For a completion, log minutes since the last search.",
            _compute_log_idle_minutes,
        ),
        Feature(
            "query_follows",
            "Log count of the user's transitions from the current query.",
            lambda s: log1p(s.transition_total),
        ),
    ],
)
