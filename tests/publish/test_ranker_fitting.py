"""Tests of fitting and exporting the residual ranker."""

import numpy as np
import pytest
import torch

from fmn.model.ranking_group import RankingGroup
from fmn.publish.ranker_fitting import (
    RankingDataset,
    ResidualRanker,
    compute_weight_decay,
    export_ensemble,
    fit_network_weights,
    fit_ranker,
)
from fmn.release.ranker_weights import RankerWeights
from fmn.suggest.features import FEATURE_NAMES
from fmn.suggest.ranking.learned import LearnedRanker, create_base_ranker

USERS, LENGTH, NETWORK = map(FEATURE_NAMES.index, ("users", "length", "network"))


def generate_groups(target_column, count, seed=0, user_count=40):
    """The target of each group is the candidate with the highest value in `target_column`."""
    rng, groups = np.random.default_rng(seed), []
    for index in range(count):
        features = np.zeros((3 + index % 5, len(FEATURE_NAMES)), np.float32)
        features[:, [USERS, LENGTH]] = rng.normal(3, 2, (len(features), 2))
        targets = features[:, target_column] == features[:, target_column].max()
        user = f"user-{index % user_count}"
        groups.append(RankingGroup("related", user, features, targets))
    return groups


def create_random_model(seed):
    rng = np.random.default_rng(seed)
    model = ResidualRanker(len(FEATURE_NAMES), rng)
    model.parameters[:] = rng.normal(0, 0.3, len(model.parameters))
    return model


def measure_accuracy(weights, groups):
    ranker = LearnedRanker(weights)
    return np.mean(
        [group.is_target[np.argmax(ranker.predict_scores(group.features))] for group in groups]
    )


def test_fit_ranker_learns_a_feature_that_the_base_weights_lack():
    base, held_out = create_base_ranker({"users": 0.25}), generate_groups(LENGTH, 200, seed=1)
    fitted = fit_ranker(generate_groups(LENGTH, 600), base, seed=0)
    assert measure_accuracy(base, held_out) < 0.35
    assert measure_accuracy(fitted, held_out) > 0.9
    assert fitted.base_weights.tolist() == base.base_weights.tolist()


def test_fit_ranker_keeps_base_weights_without_a_gain_or_enough_users():
    base = create_base_ranker({"users": 1e4})
    assert fit_ranker(generate_groups(USERS, 200), base, seed=0).residual is None
    base = create_base_ranker({"users": 0.25})
    assert fit_ranker(generate_groups(LENGTH, 200, user_count=3), base, seed=0).residual is None


def test_network_weight_follows_the_evidence_and_stays_near_its_prior_without_much():
    def fit_weight(target_column, count):
        groups = generate_groups(target_column, count)
        for group in groups:
            group.features[:, NETWORK] = group.features[:, LENGTH]
        base = create_base_ranker({"network": 0.2})
        return fit_network_weights(groups, base).base_weights[NETWORK]

    assert fit_weight(LENGTH, 300) > 0.8
    assert 0.2 < fit_weight(LENGTH, 5) < 0.35
    assert 0 <= fit_weight(USERS, 300) < 0.08


def test_gradient_matches_autograd():
    rng = np.random.default_rng(0)
    groups = [
        group._replace(
            features=rng.normal(size=group.features.shape).astype(np.float32),
            is_target=rng.random(len(group.is_target)) < 0.25,
        )
        for group in generate_groups(LENGTH, 30)
    ]
    dataset, model = (
        RankingDataset(groups, create_base_ranker({"users": 1})),
        create_random_model(0),
    )
    requests = rng.permutation(30)[:20]
    weights = [
        torch.tensor(values, requires_grad=True)
        for values in (model.hidden, model.bias, model.output, model.linear)
    ]
    hidden, bias, output, linear = weights
    features, null_score = torch.tensor(dataset.features), torch.tensor(dataset.null_score)
    residuals = features @ linear + (features @ hidden + bias).relu() @ output
    all_scores = (torch.tensor(dataset.base_scores) + residuals).split(dataset.sizes.tolist())
    expected = []
    for request in requests:
        scores, group = all_scores[request], groups[request]
        target_mass = scores[group.is_target].logsumexp(0) if group.is_target.any() else null_score
        expected.append(scores.logsumexp(0).logaddexp(null_score) - target_mass)
    torch.stack(expected).mean().backward()

    losses, gradient = dataset.compute_losses(model, requests)
    assert losses == pytest.approx([loss.item() for loss in expected], abs=1e-3)
    expected_gradient = torch.cat([values.grad.flatten() for values in weights])
    assert gradient == pytest.approx(expected_gradient.numpy(), abs=1e-4)


@pytest.mark.parametrize("group_count", [100, 1500])
def test_fitted_scores_predict_how_often_a_candidate_is_the_target(group_count):
    """With few groups only the null score is fitted."""
    rng = np.random.default_rng(0)
    groups = [
        group._replace(is_target=group.is_target & (rng.random() < 0.3))
        for group in generate_groups(LENGTH, group_count)
    ]
    weights = fit_ranker(groups, create_base_ranker({"length": 1}), seed=0)
    assert (weights.residual is None) == (group_count == 100)
    scores = (LearnedRanker(weights).predict_scores(group.features) for group in groups)
    masses = np.array([np.logaddexp.reduce(group_scores) for group_scores in scores])
    predicted_rate = np.exp(masses - np.logaddexp(masses, weights.null_score)).mean()
    observed_rate = np.mean([group.is_target.any() for group in groups])
    assert predicted_rate == pytest.approx(observed_rate, abs=0.03)


def test_weight_decay_rises_when_few_queries_are_most_targets():
    assert compute_weight_decay(list(map(str, range(100)))) == 1e-3
    assert compute_weight_decay(["a"] * 10 + list(map(str, range(90)))) == pytest.approx(
        1e-3 + 2 * 90 / 100**2
    )


def test_stored_ranker_matches_the_mean_of_the_models(tmp_path):
    groups, base = generate_groups(LENGTH, 50), create_base_ranker({"users": 0.5, "length": -2})
    dataset = RankingDataset(groups, base)
    models = [create_random_model(seed) for seed in range(3)]
    features = np.concatenate([group.features for group in groups])
    residuals = np.mean([model.compute_scores(dataset.features)[0] for model in models], axis=0)
    expected = 0.5 * features[:, USERS] - 2 * features[:, LENGTH] + residuals

    residual = export_ensemble(models, dataset)
    RankerWeights(FEATURE_NAMES, base.base_weights, residual).write(tmp_path, "related")
    actual = LearnedRanker(RankerWeights.read(tmp_path, "related")).predict_scores(features)
    assert actual == pytest.approx(expected, abs=1e-4)
