"""The learned ranker: base weights that are sound on any log, plus a fitted residual."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from fmn.errors import UserError
from fmn.release.ranker_weights import DISCOVERY, RankerWeights
from fmn.suggest.features import FEATURE_NAMES, list_unused_features
from fmn.suggest.request import Request, Task
from fmn.typing import FloatArray
from fmn.version import __version__

# A new release stores these, so editing them changes no existing release. Scores are log odds, and
# the weights are set by reasoning: the log of a count of the very event weighs 1, popularity a
# quarter, and a kind of edit makes a query one unit more or less likely.
_RELATED_WEIGHTS = {
    "own": 1.0,
    "own_weeks": 0.5,
    "own_follows": 1.0,
    "followers": 1.0,
    "trend_slow": 0.5,
    "query_coverage": 2.0,
    "candidate_coverage": 1.0,
    "click_overlap": 1.0,
    "session_candidate_coverage": 1.0,
    "is_correction": 5.0,
    "weak_evidence": -1.0,
    "unattested": -2.0,
    "end_probability": 0.5,
    "new_liked": 2.0,
    "ignored": -0.5,
    "click_through": 1.0,
    "network": 0.1,  # its scores span some twenty units
}
DEFAULT_BASE_WEIGHTS: Mapping[str, Mapping[str, float]] = {
    Task.RELATED: _RELATED_WEIGHTS,
    DISCOVERY: _RELATED_WEIGHTS | {"decoder": 0.4},
    Task.COMPLETION: {
        "own": 5.0,
        "own_weeks": 1.2,
        "own_hour": 0.5,
        "in_pool": 1.0,
        "trend_fast": 0.3,
        "trend_slow": 0.7,
        "followers": 0.5,
        "candidate_coverage": 2.0,
        "suffix_probability": 0.5,
        "own_phrase": 2.0,
        "ignored": -0.25,
    },
    Task.EMPTY_PREFIX: {
        "own": 5.0,
        "own_weeks": 1.0,
        "own_hour": 1.0,
        "own_follows": 1.0,
        "followers": 0.5,
        "query_coverage": 2.0,
        "trend_fast": 0.5,
        "trend_slow": 0.5,
    },
}
_MAX_BATCH_SIZE = 24
"""For a larger product BLAS starts threads, which spin for longer than the work takes."""


def create_base_ranker(weights: Mapping[str, float]) -> RankerWeights:
    """Return a ranker over every feature, with the named base `weights` and no residual."""
    base_weights = np.zeros(len(FEATURE_NAMES), np.float32)
    base_weights[_find_feature_columns(weights)] = list(weights.values())
    return RankerWeights(FEATURE_NAMES, base_weights)


def write_default_rankers(directory: Path) -> None:
    """Store each ranker's default base weights and its features in a new release's `directory`."""
    for name, weights in DEFAULT_BASE_WEIGHTS.items():
        create_base_ranker(weights).drop_features(list_unused_features(name)).write(directory, name)


def get_ranker_name(request: Request) -> str:
    """Return which of RANKER_NAMES scores the candidates of `request`."""
    return DISCOVERY if request.novel else request.task


class LearnedRanker:
    """Scores features with stored `weights`. Raises UserError if they name an unknown feature."""

    def __init__(self, weights: RankerWeights) -> None:
        self.feature_names, self.null_score = weights.feature_names, weights.null_score
        self.columns = _find_feature_columns(weights.feature_names)
        """The index of each of `feature_names` in FEATURE_NAMES."""
        self._base_weights, self._offset = self._expand(weights.base_weights), 0.0
        self._has_residual = weights.residual is not None
        if (residual := weights.residual) is None:
            return
        # To spare a request array operations, the linear term becomes a unit with no floor, the
        # standardization moves into the weights, and relu(x + bias) is max(x, -bias) + bias.
        units = np.column_stack([residual.hidden_weights, residual.linear_weights])  # [F, H + 1]
        units = units / residual.feature_scale[:, None]
        biases = np.array([*residual.hidden_bias, 0]) - residual.feature_mean @ units
        self._units = self._expand(units)
        self._floors = np.array([*-biases[:-1], -np.inf], np.float32)
        self._output_weights = np.array([*residual.output_weights, 1], np.float32)
        self._offset = float(biases @ self._output_weights)
        self._limits = self._expand(residual.feature_min), self._expand(residual.feature_max)

    def predict_scores(self, features: FloatArray) -> list[float]:
        """Return the log odds [C] of `features`, which are [C, FEATURE_NAMES]."""
        if len(features) > _MAX_BATCH_SIZE:
            starts = range(0, len(features), _MAX_BATCH_SIZE)
            batches = (features[start : start + _MAX_BATCH_SIZE] for start in starts)
            return [score for batch in batches for score in self.predict_scores(batch)]
        scores: list[float] = features.dot(self._base_weights).tolist()
        if not self._has_residual:
            return scores
        # The residual is unreliable outside the range that it was fitted on.
        (low, high), offset = self._limits, self._offset
        hidden = np.minimum(np.maximum(features, low), high).dot(self._units)
        residuals = np.maximum(hidden, self._floors).dot(self._output_weights).tolist()
        return [score + residuals[index] + offset for index, score in enumerate(scores)]

    def _expand(self, values: FloatArray) -> FloatArray:
        """Reorder `values` as FEATURE_NAMES, with 0 for a feature that this ranker lacks."""
        expanded = np.zeros((len(FEATURE_NAMES), *values.shape[1:]), np.float32)
        expanded[self.columns] = values
        return expanded


def _find_feature_columns(names: Iterable[str]) -> list[int]:
    if unknown_names := sorted(set(names) - set(FEATURE_NAMES)):
        raise UserError(
            f"The ranker requires the features {unknown_names}, "
            f"which fmn-suggest {__version__} does not compute."
        )
    return list(map(FEATURE_NAMES.index, names))
