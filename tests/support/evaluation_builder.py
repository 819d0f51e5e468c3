"""Builds evaluation results with known values."""

from fmn_schemas.evaluation import Defect, ListQuality, Scores, TaskResult


def build_scores(mrr, **overrides):
    """Return scores on a sufficient sample, with a margin of 0.03 around `mrr`."""
    rates = {"p_at_1": 0.1, "p_at_5": 0.4, "recall": 0.5, "coverage": 1}
    interval = (mrr - 0.03, mrr + 0.03)
    return Scores(mrr=mrr, mrr_interval=interval, **{"cases": 200, "users": 50} | rates | overrides)


def build_task_result(gain_interval=(0.08, 0.12), **overrides):
    """Return an MRR of 0.3 against a baseline's 0.2, with `overrides` applied to both scores."""
    systems = {"fmn": build_scores(0.3, **overrides), "own_history": build_scores(0.2, **overrides)}
    return TaskResult(
        systems=systems,
        best_baseline="own_history",
        gain_interval=gain_interval,
        candidate_recall=0.6,
        segments={"new users": systems},
        ablations={"without memory": build_scores(0.25)},
    )


def build_list_quality(defect_rate=0.125, coverage=0.875, cases=200, users=50):
    """Return an audit in which every defect is a fragment."""
    return ListQuality(
        cases=cases,
        users=users,
        suggestions=8 * cases,
        defect_rate=defect_rate,
        defect_rate_interval=(defect_rate - 0.01, defect_rate + 0.01),
        defects=dict.fromkeys(Defect, 0) | {Defect.FRAGMENT: defect_rate},
        valid_per_list=8 * (1 - defect_rate),
        coverage=coverage,
    )
