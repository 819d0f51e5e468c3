"""Tests the estimators on simulated users, who vary widely in search count and click rate."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from fmn import statistics
from fmn.errors import UserError
from fmn.experiment.exposure import assign_arm
from fmn.settings import load_settings
from fmn.settings.service import ExperimentSettings


def simulate_click_rate(rng, user_count, lift=0.0):
    list_counts = 1 + rng.negative_binomial(0.7, 0.08, user_count)
    click_counts = rng.binomial(list_counts, rng.beta(1, 8, user_count) * (1 + lift) * 0.8)
    return statistics.estimate_rate(click_counts, list_counts)


def measure_rejection_rate(user_count, lift, run_count, control_user_count=None):
    rng = np.random.default_rng(0)
    pairs = (
        (
            simulate_click_rate(rng, user_count, lift),
            simulate_click_rate(rng, control_user_count or user_count),
        )
        for _ in range(run_count)
    )
    return np.mean(
        [statistics.estimate_difference(*pair, comparisons=1).significant for pair in pairs]
    )


def test_estimate_rate_matches_delta_method_formula():
    rate = statistics.estimate_rate([1] * 10 + [0] * 10, [1] * 10 + [3] * 10)
    assert rate.value == 10 / 40
    standard_error = math.sqrt(20 * 0.75**2 * 20 / 19) / 40
    assert rate.interval[1] == pytest.approx(0.25 + 1.96 * standard_error, abs=1e-4)
    assert statistics.estimate_rate([9, 0], [9, 9]).interval is None
    assert statistics.estimate_rate([0], [0]) is None


def test_estimate_difference_has_five_percent_false_positive_rate():
    assert 0.04 < measure_rejection_rate(user_count=1000, lift=0, run_count=3000) < 0.06
    assert (
        0.02
        < measure_rejection_rate(user_count=100, control_user_count=900, lift=0, run_count=3000)
        < 0.06
    )


def test_estimate_difference_detects_arm_without_clicks():
    arm, control = (
        statistics.estimate_rate([index < clicker_count for index in range(1000)], [1] * 1000)
        for clicker_count in (0, 300)
    )
    assert statistics.estimate_difference(arm, control, comparisons=1).interval[1] < -0.25
    assert statistics.estimate_difference(arm, arm, comparisons=1) is None


def test_estimate_sample_size_achieves_stated_power():
    pilot = simulate_click_rate(np.random.default_rng(1), 50_000)
    for share in (0.5, 0.2):
        user_count = statistics.estimate_sample_size(pilot, 0.1, share, [1 - share])
        power = measure_rejection_rate(
            int(user_count * (1 - share)), 0.1, 300, control_user_count=int(user_count * share)
        )
        assert 0.7 < power < 0.87


def test_sample_ratio_p_value_detects_mismatch():
    even_shares = {"a": 0.5, "b": 0.5}
    assert statistics.compute_sample_ratio_p_value(
        {"a": 5098, "b": 4902}, even_shares
    ) == pytest.approx(0.05, abs=1e-4)
    assert statistics.compute_sample_ratio_p_value(
        {"a": 900, "b": 100}, {"a": 0.9, "b": 0.1}
    ) == pytest.approx(1)
    assert (
        statistics.compute_sample_ratio_p_value({"a": 5200, "b": 4800}, even_shares)
        < statistics.SAMPLE_RATIO_ALPHA
    )


@pytest.mark.parametrize(("first_count", "share"), [(480, 0.5), (130, 0.1), (900, 0.9)])
def test_split_p_value_of_two_arms_equals_chi_square_test(first_count, share):
    counts, shares = {"a": first_count, "b": 1000 - first_count}, {"a": share, "b": 1 - share}
    expected = stats.chisquare([*counts.values()], [1000 * share, 1000 * (1 - share)]).pvalue
    assert statistics.compute_sample_ratio_p_value(counts, shares) == pytest.approx(expected)


def test_assign_arm_follows_weights_independently_per_experiment():
    def assign_users(name, arms):
        settings = ExperimentSettings(name=name, arms=dict.fromkeys(arms, ""), weights={"b": 3})
        return [assign_arm(str(user), settings) for user in range(8000)]

    assert assign_users("march", "ab") == assign_users("march", "ba")
    pairs = Counter(zip(assign_users("march", "ab"), assign_users("april", "ab"), strict=True))
    assert [
        pairs[first_arm, second_arm] for first_arm in "ab" for second_arm in "ab"
    ] == pytest.approx([500, 1500, 1500, 4500], rel=0.1)


def test_experiment_settings_reject_single_arm_and_weight_of_unknown_arm():
    with pytest.raises(UserError, match="at least two arms"):
        load_settings(None, ["experiment.arms.a=current"])
    with pytest.raises(UserError, match="no arm for c"):
        load_settings(None, ["experiment.weights.c=2"])
