"""The intermediate values of the user history features, for E events with Q distinct queries."""

import numpy as np
from numpy.typing import ArrayLike

from fmn.suggest.features.declaration import FeatureInputs
from fmn.suggest.request import Request
from fmn.suggest.request.user_history import DAY_SECONDS, HOUR_SECONDS
from fmn.typing import FloatArray

_HALF_LIVES_SECONDS = np.array([[HOUR_SECONDS], [2 * DAY_SECONDS], [7 * DAY_SECONDS]])


class HistorySignals:
    """Sums each kind of event weight by query, as [Q + 1]. The last entry is for any new query."""

    def __init__(self, inputs: FeatureInputs) -> None:
        self.task, self.history = inputs.request.task, inputs.request.history
        history, weights = self.history, _compute_event_weights(inputs.request)
        sums = np.array(list(map(history.sum_by_query, weights.values())))  # [kinds, Q + 1]
        self.sums = dict(zip(weights, sums, strict=True))
        self.log_sums = dict(zip(weights, to_log_counts(sums), strict=True))
        self.searches_ago = len(history.events) - history.last_event_indices  # [Q]
        self.transition_total = weights["next"].sum()

    def compute_repeat_distance_prior(self) -> FloatArray:
        """Return the log frequency with which the user repeats a query from as far back."""
        previous = self.history.previous_occurrences
        (repeats,) = (previous >= 0).nonzero()
        counts = np.bincount((2 * np.log2(repeats - previous[repeats])).astype(int), minlength=64)
        buckets = (2 * np.log2(self.searches_ago)).astype(int)
        return append_zero(np.log((counts[buckets] + 0.5) / (len(previous) + 10)))


def to_log_counts(weight_sums: FloatArray) -> FloatArray:
    """Return `weight_sums` on the logarithmic scale that all counts of a user's searches share."""
    return np.log1p(4 * weight_sums)


def append_zero(values: ArrayLike) -> FloatArray:
    """Extend the `values` of the user's queries, [Q], with 0 for any new query."""
    return np.concatenate([values, [0.0]])


def _compute_event_weights(request: Request) -> dict[str, FloatArray]:
    """Return each kind of weight, as [E]."""
    history = request.history
    ages, previous = history.ages, history.previous_occurrences
    hour, days, week = np.exp2(ages / -_HALF_LIVES_SECONDS)
    day_phases = np.abs(ages / DAY_SECONDS - np.rint(ages / DAY_SECONDS))
    return {
        "all": np.ones(len(ages)),
        "hour": hour,
        "days": days,
        "weeks": history.recency,
        "log_interval": np.log1p((ages[previous] - ages) / 60 * (previous >= 0)),
        "same_hour": np.exp(-24 * day_phases) * (ages > DAY_SECONDS / 2) * week,
        "starts_session": history.ends_session[np.arange(-1, len(ages) - 1)].astype(float),
        "next": history.weight_neighbors(request.normalized_query, 1),
        "second_next_of_previous": history.weight_neighbors(request.previous_query, 2),
    }
