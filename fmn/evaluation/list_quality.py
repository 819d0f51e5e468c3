"""Aggregates the audit's verdicts into list quality metrics, which hold no query."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fmn.evaluation.metrics import compute_margin
from fmn.typing import FloatArray
from fmn_schemas.evaluation import MIN_VALID_SUGGESTIONS, Defect, ListQuality, ListQualityComparison

_DEFECT_LABELS = {
    Defect.OFF_TOPIC: "Off topic",
    Defect.FRAGMENT: "Fragment",
    Defect.MISSPELLED: "Misspelled",
    Defect.UNATTESTED: "Unattested",
    Defect.NEAR_DUPLICATE: "Near-duplicate",
}
LIST_METRIC_DEFINITIONS = {
    "Defect rate": (
        "the fraction of suggestions that are off the session's topic, a fragment, misspelled, "
        "a word sequence that no user typed (unattested), or a near-duplicate."
    ),
    "Valid per list": "the mean number of suggestions without a defect.",
    "Coverage": f"the fraction of lists with at least {MIN_VALID_SUGGESTIONS} valid suggestions.",
}


class AuditOutcome(NamedTuple):
    """The defect, or None, of each suggestion in one list that was returned to `user`."""

    user: str
    defects: Sequence[Defect | None]


def summarize_audit(outcomes: Sequence[AuditOutcome]) -> ListQuality:
    """Return the list quality of `outcomes`, which must not be empty."""
    counts = Counter(defect for outcome in outcomes for defect in outcome.defects)
    users = _get_users(outcomes)
    defect_rate, residuals = _linearize_defect_rate(outcomes)
    margin = compute_margin(users, residuals)
    return ListQuality(
        cases=len(outcomes),
        users=len(set(users)),
        suggestions=counts.total(),
        defect_rate=defect_rate,
        defect_rate_interval=(max(defect_rate - margin, 0), min(defect_rate + margin, 1)),
        defects={defect: counts[defect] / max(counts.total(), 1) for defect in Defect},
        valid_per_list=counts[None] / len(outcomes),
        coverage=float(_mark_covered_lists(outcomes).mean()),
    )


def compare_audits(
    outcomes: Sequence[AuditOutcome], baseline_outcomes: Sequence[AuditOutcome], confidence: float
) -> ListQualityComparison:
    """Compare `outcomes` with `baseline_outcomes`, which are for the same requests.

    The intervals are paired, clustered by user, and two-sided at the level `confidence`.
    """

    def estimate_interval(differences: FloatArray) -> tuple[float, float]:
        margin = compute_margin(_get_users(outcomes), differences, confidence)
        return float(differences.mean()) - margin, float(differences.mean()) + margin

    (rate, residuals), (baseline_rate, baseline_residuals) = map(
        _linearize_defect_rate, (outcomes, baseline_outcomes)
    )
    return ListQualityComparison(
        candidate=summarize_audit(outcomes),
        baseline=summarize_audit(baseline_outcomes),
        defect_rate_interval=estimate_interval(
            rate + residuals - baseline_rate - baseline_residuals
        ),
        coverage_interval=estimate_interval(
            _mark_covered_lists(outcomes) - _mark_covered_lists(baseline_outcomes)
        ),
    )


def format_list_quality(quality: ListQuality) -> dict[str, str]:
    """Return each metric of `quality` as text, by its label in reports."""
    return {
        "Lists": f"{quality.cases:,}" + ("" if quality.is_sufficient else " (too few)"),
        "Defect rate": f"{quality.defect_rate:.1%}",
        "95% interval": "{:.1%}–{:.1%}".format(*quality.defect_rate_interval),
        **{_DEFECT_LABELS[defect]: f"{rate:.1%}" for defect, rate in quality.defects.items()},
        "Valid per list": f"{quality.valid_per_list:.2f}",
        "Coverage": f"{quality.coverage:.1%}",
    }


def _linearize_defect_rate(outcomes: Sequence[AuditOutcome]) -> tuple[float, FloatArray]:
    """Return the defect rate, and a residual for each list, whose mean has the rate's variance.

    This is the delta method, since the rate is a ratio of two sums over lists.
    """
    lengths = np.array([len(outcome.defects) for outcome in outcomes])
    defect_counts = lengths - [outcome.defects.count(None) for outcome in outcomes]
    suggestion_count = max(int(lengths.sum()), 1)
    rate = float(defect_counts.sum() / suggestion_count)
    return rate, (defect_counts - rate * lengths) * len(outcomes) / suggestion_count


def _mark_covered_lists(outcomes: Sequence[AuditOutcome]) -> FloatArray:
    return np.array(
        [outcome.defects.count(None) >= MIN_VALID_SUGGESTIONS for outcome in outcomes], float
    )


def _get_users(outcomes: Sequence[AuditOutcome]) -> np.ndarray:
    return np.array([outcome.user for outcome in outcomes])
