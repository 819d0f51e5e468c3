"""Aggregates an experiment's outcomes by user, and compares its arms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import BaseModel

from fmn import statistics
from fmn.errors import UserError
from fmn.experiment.attribution import Outcome
from fmn.statistics import Difference, Rate
from fmn.typing import FloatArray

ALL_USERS, CLICK_THROUGH = "all", "click_through"
# Each metric is a ratio of per-user totals: (numerator, denominator) in `_get_outcome_values`.
_METRIC_COLUMNS = {
    CLICK_THROUGH: (1, 0),
    "dwell_s": (2, 3),
    "conversion": (4, 0),
    "latency_ms": (5, 0),
}


class ArmSummary(BaseModel):
    """The counts of `users` and displayed `lists` in one arm, and its `rates` by metric."""

    users: int
    lists: int
    rates: dict[str, Rate | None]
    differences: dict[str, Difference | None] = {}
    """The difference of each rate from the control arm's."""


class Comparison(BaseModel):
    """The summaries of all `arms` for one `task` and `segment`."""

    task: str
    segment: str
    arms: dict[str, ArmSummary]
    users_still_needed: int | None
    """Across all arms, to detect the lift in click-through. None if there are too few clicks."""


class Analysis(BaseModel):
    """An experiment's report. `split_p_value` tests `users` against the allocated `shares`."""

    experiment: str
    control: str
    lift: float
    users: dict[str, int]
    shares: dict[str, float]
    split_p_value: float
    warnings: list[str]
    comparisons: list[Comparison]


def analyze_experiment(
    experiment: str, outcomes: Iterable[Outcome], control: str | None, lift: float
) -> Analysis:
    """Compare each arm of `experiment` with the arm `control`, using `outcomes`.

    `control` defaults to the arm named "control", or else the first by name. `lift` is the relative
    change in click-through for which the required sample size is estimated.
    """
    # (task, segment) -> arm -> user key -> the sum of `_get_outcome_values`
    totals: dict[tuple[str, str], dict[str, dict[str, FloatArray]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    users_by_arm: dict[str, set[str]] = defaultdict(set)
    allocations: set[tuple[str, float]] = set()
    for outcome in outcomes:
        exposure, values = outcome.exposure, _get_outcome_values(outcome)
        users_by_arm[exposure.arm].add(exposure.user)
        allocations.add((exposure.arm, exposure.share))
        for segment in (ALL_USERS, *exposure.segments):
            totals_by_user = totals[exposure.task, segment][exposure.arm]
            totals_by_user[exposure.user] = totals_by_user.get(exposure.user, 0) + values
    shares = dict(sorted(allocations))
    if not shares:
        raise UserError(
            f"No list has been shown in the experiment '{experiment}': it has no exposures."
        )
    control = control or ("control" if "control" in shares else min(shares))
    if control not in shares:
        raise UserError(f"There is no arm '{control}'. Choose from: {', '.join(shares)}.")

    users = {arm: len(users_by_arm[arm]) for arm in shares}
    p_value = statistics.compute_sample_ratio_p_value(users, shares)
    warning_conditions = {
        "Sample ratio mismatch: the arms' user counts do not fit their shares, so some users are "
        "lost or misassigned. Find the cause before you trust any difference.": p_value
        < statistics.SAMPLE_RATIO_ALPHA,
        "The arms or their weights changed under one name. Start a new experiment.": (
            len(allocations) > len(shares)
            or sum(users.values()) > len(set().union(*users_by_arm.values()))
        ),
    }
    return Analysis(
        experiment=experiment,
        control=control,
        lift=lift,
        users=users,
        shares=shares,
        split_p_value=p_value,
        warnings=[warning for warning, applies in warning_conditions.items() if applies],
        comparisons=[
            _compare_arms(*group, totals[group], shares, control, lift) for group in sorted(totals)
        ],
    )


def _get_outcome_values(outcome: Outcome) -> FloatArray:
    """Return [1, clicked, dwell seconds, has dwell time, converted, latency in ms]."""
    dwell = outcome.dwell_seconds or 0, outcome.dwell_seconds is not None
    return np.array([1, outcome.clicked, *dwell, outcome.converted, outcome.exposure.latency_ms])


def _compare_arms(
    task: str,
    segment: str,
    totals: Mapping[str, Mapping[str, FloatArray]],
    shares: Mapping[str, float],
    control: str,
    lift: float,
) -> Comparison:
    arms = {}
    for name in sorted(totals, key=lambda name: (name != control, name)):
        columns = np.array(list(totals[name].values())).T  # [6, user_count]
        rates = {
            metric: statistics.estimate_rate(columns[numerator], columns[denominator])
            for metric, (numerator, denominator) in _METRIC_COLUMNS.items()
        }
        arms[name] = ArmSummary(users=len(totals[name]), lists=int(columns[0].sum()), rates=rates)
    control_rates, comparison_count = (
        arms[control].rates if control in arms else {},
        max(len(arms) - 1, 1),
    )
    for name in arms.keys() - {control}:
        arms[name].differences = {
            metric: statistics.estimate_difference(
                rate, control_rates.get(metric), comparison_count
            )
            for metric, rate in arms[name].rates.items()
        }
    treatment_shares = [share for name, share in shares.items() if name != control]
    required_user_count = statistics.estimate_sample_size(
        control_rates.get(CLICK_THROUGH), lift, shares[control], treatment_shares
    )
    missing_user_count = required_user_count and max(
        0, required_user_count - sum(arm.users for arm in arms.values())
    )
    return Comparison(task=task, segment=segment, arms=arms, users_still_needed=missing_user_count)
