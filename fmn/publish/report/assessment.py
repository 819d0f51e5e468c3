"""Turns a release's measurements into advice on whether to ship it, with the reasons.

The gate compares a release with the active one. This judges it by itself, and enforces nothing.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from fmn.evaluation.verdicts import Verdict, classify_result
from fmn.publish.report.row_outcomes import list_row_outcomes
from fmn.publish.report.tasks import get_task_texts
from fmn.release.manifest import Manifest
from fmn.runner.schedule import describe_gaps, find_gaps
from fmn_schemas.evaluation import MIN_VALID_SUGGESTIONS, RELATED, SYSTEM_NAME, Evaluation

MAX_DEFECT_RATE, MIN_RELATED_COVERAGE = 0.1, 0.5


class Advice(Enum):
    """Whether to show a release to users. The values are displayed."""

    SHIP = "Ready to ship"
    REVIEW = "Review before shipping"
    UNMEASURED = "Too little data to judge"
    REJECT = "Do not ship"


class Finding(NamedTuple):
    """One reason for the advice, and the id of the report's `section` that has its evidence."""

    text: str
    section: str


class Assessment(NamedTuple):
    """The `advice` with its `summary`, the `concerns`, and the other `results` of the ranking."""

    advice: Advice
    summary: str
    concerns: list[Finding]
    results: list[Finding]


def assess_release(manifest: Manifest, gate_failures: Sequence[str] = ()) -> Assessment:
    """Assess the release of `manifest`, which the gate refused if there are `gate_failures`."""
    evaluation = manifest.evaluation
    tasks = {verdict: list[str]() for verdict in Verdict}
    for task, result in evaluation.tasks.items():
        tasks[classify_result(result)].append(task)
    concerns = [
        *(Finding(f"{failure}.", "") for failure in gate_failures),
        *(_describe_loss(evaluation, task) for task in tasks[Verdict.BEHIND]),
        *_find_list_concerns(evaluation),
        *(
            Finding(f"{diagnosis.failure}. {diagnosis.recommendation}", "diagnoses")
            for diagnosis in manifest.diagnoses
            if diagnosis.is_detected
        ),
        *_find_log_concerns(manifest),
    ]
    is_competitive = bool(tasks[Verdict.AHEAD] or tasks[Verdict.UNCLEAR])
    if gate_failures:
        advice, summary = Advice.REJECT, "The gate refused this release, so users do not get it."
    elif not is_competitive and tasks[Verdict.BEHIND]:
        advice, summary = Advice.REJECT, "A simple method ranks better wherever this was measured."
    elif not is_competitive:
        advice = Advice.UNMEASURED
        summary = "The log is too short to measure the ranking. Decide by reading the sample lists."
    elif concerns:
        advice, summary = Advice.REVIEW, "Check each concern, and read the sample lists."
    else:
        advice = Advice.SHIP
        summary = "No problem was measured. The checks miss some, so read the sample lists too."
    return Assessment(advice, summary, concerns, list(_describe_ranking(evaluation, tasks)))


def _describe_loss(evaluation: Evaluation, task: str) -> Finding:
    result, title = evaluation.tasks[task], get_task_texts(evaluation)[task].title
    shortfall = 1 - result.systems[SYSTEM_NAME].mrr / result.systems[result.best_baseline].mrr
    return Finding(
        f"{title}: ranks {shortfall:.0%} worse than a simple method ({result.best_baseline}).", task
    )


def _describe_ranking(evaluation: Evaluation, tasks: dict[Verdict, list[str]]) -> Iterator[Finding]:
    texts = get_task_texts(evaluation)
    for verdict, claim in (
        (Verdict.AHEAD, "Ranks better than every simple method"),
        (Verdict.UNCLEAR, "Not measurably different from the best simple method"),
        (Verdict.INSUFFICIENT, "Too few cases to judge the ranking"),
    ):
        if titles := [texts[task].title.lower() for task in tasks[verdict]]:
            yield Finding(f"{claim}: {', '.join(titles)}.", "quality")


def _find_list_concerns(evaluation: Evaluation) -> Iterator[Finding]:
    if not ((related := evaluation.list_quality.get(RELATED)) and related.is_sufficient):
        yield Finding("Related searches: too few lists to check their quality.", "samples")
    for task, quality in evaluation.list_quality.items():
        if not quality.is_sufficient:
            continue
        title = get_task_texts(evaluation)[task].title
        if quality.defect_rate > MAX_DEFECT_RATE:
            yield Finding(
                f"{title}: {quality.defect_rate:.0%} of the suggestions are off topic, malformed "
                "or repeated. A higher suggest.min_score gives shorter, cleaner lists.",
                "list-quality",
            )
        # A long prefix often has only one or two valid completions.
        if task == RELATED and quality.coverage < MIN_RELATED_COVERAGE:
            yield Finding(
                f"{title}: {1 - quality.coverage:.0%} of the lists have fewer than "
                f"{MIN_VALID_SUGGESTIONS} valid suggestions. A longer log gives more.",
                "list-quality",
            )


def _find_log_concerns(manifest: Manifest) -> Iterator[Finding]:
    for outcome in list_row_outcomes(manifest.log):
        if outcome.is_excessive:
            yield Finding(f"{outcome.fraction:.1%} of the log's rows were {outcome.label}.", "log")
    if gaps := find_gaps(manifest.log.days):
        yield Finding(describe_gaps(gaps), "log")
