"""Fits the residual that a ranker adds to its base weights.

The model is so small that its gradient is written in NumPy: importing torch takes longer than
the fit. R requests have N candidates in all, with F features. The model has H hidden units.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from fmn.model.ranking_group import RankingGroup
from fmn.release.ranker_weights import RankerWeights, ResidualWeights
from fmn.typing import BoolArray, FloatArray, IntArray

FOLD_COUNT, HIDDEN_SIZE = 4, 48
BATCH_SIZE, EPOCH_COUNT = 128, 10
LEARNING_RATE, MIN_WEIGHT_DECAY, PRIOR_STRENGTH = 7e-3, 1e-3, 2.0
MIN_GAIN_STANDARD_ERRORS = 1.0
"""How much better than the base weights the residual must be, on held-out users."""
MIN_TARGET_COUNT = 200
"""With fewer targets among the candidates, a gain is too often chance."""
NETWORK_FEATURES, NETWORK_WEIGHT_DEVIATION = ("network", "decoder"), 0.1
"""The features whose base weights are fitted, and the standard deviation of their prior."""
_MASKED_SCORE, _MIN_EXPONENT, _MIN_WEIGHT = -1e4, -30, 1e-12
_ADAM_DECAYS, _ADAM_EPSILON = (0.9, 0.999), 1e-8


class ResidualRanker:
    """A linear term and one hidden layer over `feature_count` features, initialized by `rng`.

    It starts at zero. All weights are views of the vector `parameters`.
    """

    def __init__(self, feature_count: int, rng: Generator) -> None:
        sizes = [feature_count * HIDDEN_SIZE, HIDDEN_SIZE, HIDDEN_SIZE, feature_count]
        self.parameters = np.zeros(sum(sizes), np.float32)
        hidden, self.bias, self.output, self.linear = np.split(
            self.parameters, np.cumsum(sizes[:-1])
        )
        for weights in (hidden, self.bias):
            weights[:] = rng.uniform(-1, 1, len(weights)) / math.sqrt(feature_count)
        self.hidden = hidden.reshape(feature_count, HIDDEN_SIZE)

    def compute_scores(self, features: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the residual scores [N] of `features` [N, F], and the activations [N, H]."""
        activations = features @ self.hidden
        activations += self.bias
        np.maximum(activations, 0, out=activations)
        return features @ self.linear + activations @ self.output, activations

    def compute_gradient(
        self, features: FloatArray, activations: FloatArray, score_gradients: FloatArray
    ) -> FloatArray:
        """Backpropagate `score_gradients` [N] through `compute_scores`, to `parameters`."""
        unit_gradients = (activations > 0) * score_gradients[:, None]  # [N, H]
        return np.concatenate(
            [
                (features.T @ unit_gradients * self.output).ravel(),
                np.ones_like(score_gradients) @ unit_gradients * self.output,
                score_gradients @ activations,
                score_gradients @ features,
            ]
        )


class RankingDataset:
    """The `groups` as arrays, with standardized features and the scores that `base` gives."""

    def __init__(self, groups: Sequence[RankingGroup], base: RankerWeights) -> None:
        self.user_indices = np.unique([group.user for group in groups], return_inverse=True)[1]
        values = np.concatenate([group.features for group in groups], dtype=np.float32)  # [N, F]
        self.sizes = np.array([len(group.is_target) for group in groups])  # [R]
        self.offsets = self.sizes.cumsum() - self.sizes  # [R]
        self.is_target = np.concatenate([group.is_target for group in groups])
        self.base_scores = values @ base.base_weights  # [N]
        self.null_score = fit_null_score(
            [np.logaddexp.reduce(group.features @ base.base_weights) for group in groups],
            [bool(group.is_target.any()) for group in groups],
        )
        self.weight_decay = compute_weight_decay([group.target for group in groups])
        self.feature_min, self.feature_max = values.min(axis=0), values.max(axis=0)
        self.feature_mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.feature_scale = values.std(axis=0) + 0.1
        values -= self.feature_mean
        values /= self.feature_scale
        self.features = np.ascontiguousarray(values)  # or each `take` would copy all of them

    def compute_losses(
        self, model: ResidualRanker, requests: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the loss of each of `requests` [R], and the gradient of their mean for `model`.

        A loss is the negative log probability of the targets. Where no candidate is a target, the
        null outcome is.
        """
        sizes = self.sizes[requests]
        offsets = sizes.cumsum() - sizes
        rows = np.arange(sizes.sum()) + (self.offsets[requests] - offsets).repeat(sizes)  # [N]
        features = self.features.take(rows, axis=0)
        residuals, activations = model.compute_scores(features)
        scores = self.base_scores[rows] + residuals
        targets = self.is_target[rows]
        has_target = np.logical_or.reduceat(targets, offsets)

        candidate_mass, probabilities = _compute_softmax(scores, sizes)
        target_mass, target_probabilities = _compute_softmax(scores, sizes, targets)
        target_mass = np.where(has_target, target_mass, self.null_score)
        total_mass = np.logaddexp(candidate_mass, self.null_score)
        losses = total_mass - target_mass
        score_gradients = (
            probabilities * np.exp(candidate_mass - total_mass).repeat(sizes) - target_probabilities
        ).astype(np.float32)
        return losses, model.compute_gradient(features, activations, score_gradients / len(sizes))


def fit_ranker(groups: Sequence[RankingGroup], base: RankerWeights, seed: int) -> RankerWeights:
    """Return `base` with its null score fitted to `groups`, and a residual if that is a clear gain.

    The residual is the mean of one model for each fold of users.
    """
    rng = np.random.default_rng(seed)
    base = fit_network_weights(groups, base)
    dataset = RankingDataset(groups, base)
    base = replace(base, null_score=dataset.null_score)
    folds = dataset.user_indices % FOLD_COUNT
    if len(np.unique(folds)) < FOLD_COUNT or int(dataset.is_target.sum()) < MIN_TARGET_COUNT:
        return base
    models, fold_gains = [], []
    for fold in range(FOLD_COUNT):
        held_out, training = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        model = ResidualRanker(len(base.feature_names), rng)
        base_losses = _evaluate_losses(dataset, model, held_out)
        _train_model(dataset, model, training, rng)
        fold_gains.append(base_losses - _evaluate_losses(dataset, model, held_out))
        models.append(model)
    gains = np.concatenate(fold_gains)
    if not gains.mean() > MIN_GAIN_STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains)):
        return base
    return replace(base, residual=export_ensemble(models, dataset))


def fit_network_weights(groups: Sequence[RankingGroup], base: RankerWeights) -> RankerWeights:
    """Return `base` with its nonzero weights for the network's scores fitted to `groups`.

    How far to trust the network differs most between logs, and so few weights need few targets.
    """
    weights = base.base_weights.copy()
    columns = np.flatnonzero(np.isin(base.feature_names, NETWORK_FEATURES) & (weights != 0))
    if not (groups := [group for group in groups if group.is_target.any()]) or not len(columns):
        return base
    sizes = np.array([len(group.is_target) for group in groups])
    is_target = np.concatenate([group.is_target for group in groups])
    values = np.concatenate([group.features for group in groups], dtype=np.float64)
    base_scores, network_scores = values @ weights, values[:, columns]

    def compute_loss(changes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss after `changes` to the weights, and its gradient."""
        scores = base_scores + network_scores @ changes
        masses, probabilities = _compute_softmax(scores, sizes)
        target_masses, target_probabilities = _compute_softmax(scores, sizes, is_target)
        prior_gradient = changes / NETWORK_WEIGHT_DEVIATION**2
        loss = (masses - target_masses).sum() + changes @ prior_gradient / 2
        return loss, (probabilities - target_probabilities) @ network_scores + prior_gradient

    bounds = [(-weight, None) for weight in weights[columns]]
    weights[columns] += minimize(compute_loss, np.zeros(len(columns)), jac=True, bounds=bounds).x
    return replace(base, base_weights=weights)


def compute_weight_decay(targets: Sequence[str]) -> float:
    """Return a weight decay that rises as the effective number of distinct `targets` falls.

    Where a few queries are most requests, the residual would otherwise memorize their order in the
    validation slice, which is out of date by the time it is served.
    """
    counts = np.array([count for target, count in Counter(targets).items() if target], float)
    collision_probability = (counts * (counts - 1)).sum() / len(targets) ** 2
    return MIN_WEIGHT_DECAY + PRIOR_STRENGTH * float(collision_probability)


def fit_null_score(log_masses: Sequence[float], has_target: Sequence[bool]) -> float:
    """Return the null score at which requests are predicted to have a target as often as they do.

    `log_masses` holds the log-sum-exp of each request's scores. The observed rate is smoothed.
    """
    masses = np.array(log_masses, float)
    observed_rate = (sum(has_target) + 1) / (len(masses) + 2)
    low, high = masses.min() - 30, masses.max() + 30
    for _ in range(50):
        middle = (low + high) / 2
        predicted_rate = np.exp(masses - np.logaddexp(masses, middle)).mean()
        low, high = (middle, high) if predicted_rate > observed_rate else (low, middle)
    return float(middle)


def export_ensemble(models: Sequence[ResidualRanker], dataset: RankingDataset) -> ResidualWeights:
    """Return the mean of `models` as one wider layer, with the feature scaling of `dataset`."""
    return ResidualWeights(
        feature_min=dataset.feature_min,
        feature_max=dataset.feature_max,
        feature_mean=dataset.feature_mean,
        feature_scale=dataset.feature_scale,
        linear_weights=np.mean([model.linear for model in models], axis=0),
        hidden_weights=np.hstack([model.hidden for model in models]),
        hidden_bias=np.concatenate([model.bias for model in models]),
        output_weights=np.concatenate([model.output for model in models]) / len(models),
    )


def _compute_softmax(
    scores: np.ndarray, sizes: IntArray, mask: BoolArray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-sum-exp [R] and the softmax [N] of each request's `scores` within `mask`.

    The requests have `sizes` candidates. The softmax is 0 outside `mask`.
    """
    offsets, scores = sizes.cumsum() - sizes, np.where(mask, scores, _MASKED_SCORE)
    maxima = np.maximum.reduceat(scores, offsets)
    # Smaller terms would be subnormal numbers, which slow the matrix products many times.
    terms = np.exp(np.maximum(scores - maxima.repeat(sizes), _MIN_EXPONENT))
    sums = np.add.reduceat(terms, offsets)
    return maxima + np.log(sums), terms * mask / sums.repeat(sizes)


def _split_batches(requests: IntArray) -> list[IntArray]:
    return np.split(requests, range(BATCH_SIZE, len(requests), BATCH_SIZE))


def _train_model(
    dataset: RankingDataset, model: ResidualRanker, requests: IntArray, rng: Generator
) -> None:
    """Fit `model` to `requests` by Adam with an L2 penalty, at a rate that falls linearly to 0."""
    batches = [
        batch for _ in range(EPOCH_COUNT) for batch in _split_batches(rng.permutation(requests))
    ]
    (mean, mean_square), (mean_decay, square_decay) = (
        np.zeros((2, len(model.parameters))),
        _ADAM_DECAYS,
    )
    for step, batch in enumerate(batches, 1):
        gradient = dataset.compute_losses(model, batch)[1] + dataset.weight_decay * model.parameters
        mean += (1 - mean_decay) * (gradient - mean)
        mean_square += (1 - square_decay) * (gradient**2 - mean_square)
        rate = LEARNING_RATE * (1 - (step - 1) / len(batches)) / (1 - mean_decay**step)
        scale = np.sqrt(mean_square / (1 - square_decay**step)) + _ADAM_EPSILON
        model.parameters -= rate * mean / scale
        # The penalty shrinks unused weights towards subnormal numbers.
        model.parameters[abs(model.parameters) < _MIN_WEIGHT] = 0


def _evaluate_losses(
    dataset: RankingDataset, model: ResidualRanker, requests: IntArray
) -> FloatArray:
    return np.concatenate(
        [dataset.compute_losses(model, batch)[0] for batch in _split_batches(requests)]
    )
