"""Estimates rates with the user as the sampling unit, since a user's requests are correlated."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel

ALPHA, POWER = 0.05, 0.8
SAMPLE_RATIO_ALPHA = 0.001
# With fewer contributing users, the normal approximation gives intervals that are too narrow.
MIN_USER_COUNT = 10
_NORMAL = NormalDist()
_CRITICAL_Z = _NORMAL.inv_cdf(1 - ALPHA / 2)


class Rate(BaseModel):
    """A ratio metric's estimated `value` over a count of `users`."""

    value: float
    users: int
    contributors: int
    """The count of users whose numerator is not zero."""
    variance: float
    """The variance of one user's contribution."""
    interval: tuple[float, float] | None
    """The 95% confidence interval, or None with fewer than `MIN_USER_COUNT` contributors."""


class Difference(BaseModel):
    """An arm's rate minus the control's, with its confidence `interval`."""

    value: float
    interval: tuple[float, float]
    significant: bool


def estimate_rate(sums: Sequence[float], counts: Sequence[float]) -> Rate | None:
    """Estimate `sum(sums) / sum(counts)`, with its variance by the delta method.

    Both sequences have one term for each user. Return None if all `counts` are zero.
    """
    numerators, denominators = np.array(sums, float), np.array(counts, float)
    if not (user_count := np.count_nonzero(denominators)):
        return None
    value, contributor_count = numerators.sum() / denominators.sum(), np.count_nonzero(numerators)
    residuals = (numerators - value * denominators) * user_count / denominators.sum()
    variance = np.square(residuals).sum() / max(user_count - 1, 1)
    interval = _build_interval(value, _CRITICAL_Z * math.sqrt(variance / user_count))
    return Rate(
        value=value,
        users=user_count,
        contributors=contributor_count,
        variance=variance,
        interval=interval if contributor_count >= MIN_USER_COUNT else None,
    )


def estimate_difference(
    arm: Rate | None, control: Rate | None, comparisons: int
) -> Difference | None:
    """Estimate `arm` minus `control`, or return None if they have too few users.

    The interval has a Bonferroni correction for the count of `comparisons`, so that the family-wise
    false positive rate stays at `ALPHA`.
    """
    if not arm or not control or min(arm.users, control.users) < MIN_USER_COUNT:
        return None
    if arm.contributors + control.contributors < 2 * MIN_USER_COUNT:
        return None
    # A small arm that has no heavy user yet underestimates its variance.
    unpooled_variance = arm.variance / arm.users + control.variance / control.users
    pooled_variance = arm.variance / control.users + control.variance / arm.users
    margin = _NORMAL.inv_cdf(1 - ALPHA / 2 / comparisons) * math.sqrt(
        max(unpooled_variance, pooled_variance)
    )
    difference = arm.value - control.value
    return Difference(
        value=difference,
        interval=_build_interval(difference, margin),
        significant=abs(difference) > margin,
    )


def estimate_sample_size(
    control: Rate | None, lift: float, control_share: float, other_shares: Sequence[float]
) -> int | None:
    """Return the users needed, over all arms, to detect a relative `lift` with power `POWER`.

    `control_share` and `other_shares` are the arms' traffic fractions. Return None if `control` has
    no confidence interval or there is no other arm.
    """
    if not control or not control.interval or not other_shares:
        return None
    z_sum = _NORMAL.inv_cdf(1 - ALPHA / 2 / len(other_shares)) + _NORMAL.inv_cdf(POWER)
    scaled_variance = control.variance * (1 / control_share + 1 / min(other_shares))
    return math.ceil(scaled_variance * (z_sum / (lift * control.value)) ** 2)


def compute_sample_ratio_p_value(users: Mapping[str, int], shares: Mapping[str, float]) -> float:
    """Test for a sample ratio mismatch between the counts in `users` and the allocated `shares`.

    This is a two-sided z-test for each arm with a Bonferroni correction, which for two arms equals
    `scipy.stats.chisquare`. SciPy is not used, since `fmn experiment` runs on the serving install,
    and this would be its only caller there.
    """
    total_users = sum(users.values())
    z_scores = [
        abs(users[arm] - total_users * share) / math.sqrt(total_users * share * (1 - share))
        for arm, share in shares.items()
        if share < 1
    ]
    test_count = 1 if len(shares) == 2 else len(shares)  # the tests of two arms are identical
    return min(1, 2 * _NORMAL.cdf(-max(z_scores, default=0)) * test_count)


def _build_interval(value: float, margin: float) -> tuple[float, float]:
    return value - margin, value + margin
