"""Decides what an evaluation may claim, for the report, the console, the log and the gate."""

from enum import Enum

from fmn_schemas.evaluation import SYSTEM_NAME, Scores, TaskResult

# With fewer, the normal approximation gives intervals that are too narrow.
_MIN_HIT_COUNT = 10


class Verdict(Enum):
    """How the system compares with the best baseline. The values are displayed."""

    AHEAD = "ahead of every baseline"
    BEHIND = "behind the best baseline"
    UNCLEAR = "no clear difference from the best baseline"
    INSUFFICIENT = "too few cases or hits to judge"


def is_comparable(scores: Scores, baseline_scores: Scores) -> bool:
    """Return whether `scores` and `baseline_scores`, on the same examples, support a claim."""
    hit_count = round(scores.cases * max(scores.recall, baseline_scores.recall))
    return scores.is_sufficient and hit_count >= _MIN_HIT_COUNT


def classify_result(result: TaskResult) -> Verdict:
    """Return the claim that `result` supports."""
    if not is_comparable(result.systems[SYSTEM_NAME], result.systems[result.best_baseline]):
        return Verdict.INSUFFICIENT
    low, high = result.gain_interval
    return Verdict.AHEAD if low > 0 else Verdict.BEHIND if high < 0 else Verdict.UNCLEAR
