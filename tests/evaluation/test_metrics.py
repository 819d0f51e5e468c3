"""Tests the ranking metrics. A ranking is a string of one-character queries, with target `*`."""

import math
import statistics

import pytest

from fmn.evaluation.metrics import compute_outcome, estimate_gain_interval, summarize_outcomes


def build_outcome(user, ranking):
    return compute_outcome(user, ranking, "*".__eq__)


def test_summarize_outcomes_counts_empty_lists_and_ranks_beyond_ten_as_misses():
    rankings = ["*", "1234*", "123456789*", "1234567890*", ""]
    scores = summarize_outcomes([build_outcome("ann", ranking) for ranking in rankings])
    assert scores.cases == 5
    assert scores.mrr == pytest.approx((1 + 1 / 5 + 1 / 10) / 5)
    assert (scores.p_at_1, scores.p_at_5, scores.recall, scores.coverage) == (0.2, 0.4, 0.6, 0.8)


def test_mrr_interval_is_clustered_by_user():
    outcomes = [build_outcome(str(user), "*" if user % 2 else "") for user in range(100)]
    margin = 1.959964 * math.sqrt(0.25 / 99)
    assert summarize_outcomes(outcomes).mrr_interval == pytest.approx((0.5 - margin, 0.5 + margin))
    assert summarize_outcomes(outcomes * 50).mrr_interval == pytest.approx(
        summarize_outcomes(outcomes).mrr_interval
    )
    assert summarize_outcomes(outcomes[1:2] * 50).mrr_interval == (0, 1)


def test_estimate_gain_interval_pairs_outcomes_by_example():
    outcomes = [build_outcome("ann", "*"), build_outcome("bob", "1*"), build_outcome("cy", "123*")]
    baseline_outcomes = [
        build_outcome("ann", "1*"),
        build_outcome("bob", ""),
        build_outcome("cy", "123*"),
    ]
    margin = 1.959964 * statistics.stdev([0.5, 0.5, 0]) / math.sqrt(3)
    assert estimate_gain_interval(outcomes, baseline_outcomes) == pytest.approx(
        (1 / 3 - margin, 1 / 3 + margin)
    )
