"""Computes ranking metrics, independently of the system that produced the lists."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fmn.statistics import estimate_rate
from fmn.typing import FloatArray
from fmn_schemas.evaluation import Scores

K = 10

METRIC_DEFINITIONS = {
    "MRR@10": "the mean of 1 / the target's rank in a list of ten, with 0 for a miss.",
    "Hit@k": "the hit rate, which is the fraction of cases with the target in the top k.",
    "Non-empty": "the fraction of cases whose list has at least one suggestion.",
}
"""By report label. In `Scores`, `p_at_1`, `p_at_5` and `recall` are the hit rates at 1, 5 and 10,
and `coverage` is the fraction of non-empty lists."""


class RankOutcome(NamedTuple):
    """The result of one list that was returned to `user`."""

    user: str
    rank: float
    """The target's rank, from 1, or infinity for a miss."""
    is_non_empty: bool


def compute_outcome(
    user: str, ranking: Iterable[str], is_target: Callable[[str], bool]
) -> RankOutcome:
    """Find the first query that satisfies `is_target` in the top `K` of `ranking` for `user`."""
    top_queries = list(islice(ranking, K))
    rank = next(
        (rank for rank, query in enumerate(top_queries, start=1) if is_target(query)), math.inf
    )
    return RankOutcome(user, rank, bool(top_queries))


def summarize_outcomes(outcomes: Sequence[RankOutcome]) -> Scores:
    """Return the MRR, hit rates and non-empty fraction of `outcomes`, which must not be empty."""
    users, ranks, is_non_empty = map(np.array, zip(*outcomes, strict=True))
    mrr = float(np.mean(1 / ranks))
    margin = compute_margin(users, 1 / ranks)
    return Scores(
        cases=len(ranks),
        users=len(set(users)),
        mrr=mrr,
        mrr_interval=(max(mrr - margin, 0), min(mrr + margin, 1)),
        p_at_1=float(np.mean(ranks <= 1)),
        p_at_5=float(np.mean(ranks <= 5)),
        recall=float(np.mean(ranks <= K)),
        coverage=float(np.mean(is_non_empty)),
    )


def estimate_gain_interval(
    outcomes: Sequence[RankOutcome],
    baseline_outcomes: Sequence[RankOutcome],
    confidence: float = 0.95,
) -> tuple[float, float]:
    """Return a `confidence` interval for the MRR of `outcomes` minus the baseline's.

    `baseline_outcomes` are for the same examples, so the interval is far narrower than either
    MRR's.
    """
    gains = np.array(
        [
            1 / system.rank - 1 / baseline.rank
            for system, baseline in zip(outcomes, baseline_outcomes, strict=True)
        ]
    )
    margin = compute_margin(np.array([system.user for system in outcomes]), gains, confidence)
    return float(gains.mean()) - margin, float(gains.mean()) + margin


def compute_margin(users: np.ndarray, values: FloatArray, confidence: float = 0.95) -> float:
    """Return the margin of error of the mean of `values`, clustered by their `users`.

    It is half the width of a two-sided interval at the level `confidence`.
    """
    user_indices = np.unique(users, return_inverse=True)[1]
    rate = estimate_rate(
        np.bincount(user_indices, values).tolist(), np.bincount(user_indices).tolist()
    )
    if rate is None or rate.users < 2:
        return 1.0
    return NormalDist().inv_cdf((1 + confidence) / 2) * math.sqrt(rate.variance / rate.users)
