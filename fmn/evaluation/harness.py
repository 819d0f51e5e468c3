"""Evaluates a release on the test slice, against the baselines or another release."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fmn.errors import UserError
from fmn.evaluation.audit import ListAudit
from fmn.evaluation.examples import UserSample
from fmn.evaluation.list_quality import AuditOutcome, compare_audits, summarize_audit
from fmn.evaluation.metrics import RankOutcome, estimate_gain_interval, summarize_outcomes
from fmn.evaluation.replay import ReplayRunner, ReplayWorkers
from fmn.evaluation.scoring import (
    COMPLETION_TASKS,
    RERANKING,
    EvaluationRecord,
    score_all_systems,
    score_release,
)
from fmn.release.loader import Release
from fmn.runner.stage_cache import require_table
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.evaluation import (
    AUDITED_TASKS,
    EVALUATION_VERSION,
    RELATED,
    SYSTEM_NAME,
    TASKS,
    Comparison,
    Evaluation,
    Scores,
    TaskResult,
)
from fmn_schemas.sessions import SESSIONS, LogSummary


def evaluate_sample(runner: ReplayRunner, workers: ReplayWorkers | None = None) -> Evaluation:
    """Evaluate all systems on the sample of `runner`, whose artifacts must predate that sample."""
    (replay,) = _audit_replays(runner, runner.map_shards(score_all_systems, workers))
    records = replay.records
    return Evaluation(
        version=EVALUATION_VERSION,
        users=len(runner.sample.search_counts),
        searches=runner.sample.search_count,
        tasks={task: _summarize_task(records[task]) for task in TASKS if task in records},
        list_quality={
            task: summarize_audit(replay.audits[task])
            for task in AUDITED_TASKS
            if task in replay.audits
        },
        reranking=_summarize_systems(records.get(RERANKING, [])),
    )


def evaluate_release(release: Release, settings: Settings) -> Evaluation:
    """Evaluate the held-out artifacts of `release` on its test slice, with `settings`.

    Raise `UserError` if the sessions have changed since the release was built.
    """
    output_directory, log = release.output_directory, release.manifest.log
    if not release.manifest.is_trained:
        raise UserError(f"Release {release.name} has too few searches to measure its quality.")
    require_table(output_directory.sessions, SESSIONS.name)
    if LogSummary.read(output_directory.sessions) != log:
        raise UserError(
            f"The sessions have changed since release {release.name}. "
            "Finish the run, and evaluate the release that it publishes."
        )
    return evaluate_sample(
        create_test_runner(output_directory, settings, release.fetch_held_out(), log.test_from)
    )


def create_test_runner(
    output_directory: OutputLayout, settings: Settings, artifacts_directory: Path, start: datetime
) -> ReplayRunner:
    """Return a runner for `artifacts_directory` on the searches from `start` onwards.

    They are sampled from the sessions in `output_directory`, as `settings.replay` specifies.
    """
    max_searches = settings.replay.test_searches
    sample = UserSample.draw_users(
        output_directory.sessions, start, None, max_searches, settings.seed
    )
    return ReplayRunner(output_directory, settings, artifacts_directory, sample)


def compare_releases(
    candidate: Release, baseline: Release, settings: Settings
) -> dict[str, Comparison]:
    """Compare `candidate` with `baseline` by task, on requests that neither was trained on.

    A published network is trained on its entire log, so each release's held-out artifacts are used.
    Each keeps its own `suggest` and `index` sections, and takes the rest from `settings`.
    """
    output_directory, releases = candidate.output_directory, (candidate, baseline)
    require_table(output_directory.sessions, SESSIONS.name)
    logs = (
        LogSummary.read(output_directory.sessions),
        *(release.manifest.log for release in releases),
    )
    runner = create_test_runner(
        output_directory, settings, candidate.fetch_held_out(), max(log.test_from for log in logs)
    )

    def replay_release(release: Release) -> list[EvaluationRecord]:
        release_settings = settings.model_copy(
            update=release.get_settings_sections("suggest", "index")
        )
        return ReplayRunner(
            output_directory, release_settings, release.fetch_held_out(), runner.sample
        ).map_shards(score_release)

    replay, baseline_replay = _audit_replays(runner, *map(replay_release, releases))
    comparisons, confidence = {}, 2 * settings.gate.confidence - 1
    for task in filter(replay.records.__contains__, TASKS):
        outcomes = _compute_outcomes(replay.records[task], SYSTEM_NAME)
        baseline_outcomes = _compute_outcomes(baseline_replay.records[task], SYSTEM_NAME)
        comparisons[task] = Comparison(
            candidate=summarize_outcomes(outcomes),
            baseline=summarize_outcomes(baseline_outcomes),
            gain_interval=estimate_gain_interval(outcomes, baseline_outcomes, confidence),
        )
        if task in AUDITED_TASKS:
            comparisons[task].list_quality = compare_audits(
                replay.audits[task], baseline_replay.audits[task], confidence
            )
    return comparisons


class _AuditedReplay(NamedTuple):
    """By task, the `records` that count towards MRR, and the `audits` of all of its lists."""

    records: dict[str, list[EvaluationRecord]]
    audits: dict[str, list[AuditOutcome]]


def _audit_replays(
    runner: ReplayRunner, *replays: Sequence[EvaluationRecord]
) -> Iterator[_AuditedReplay]:
    """Judge the lists and the targets of each of `replays`, with one scan of the sessions."""
    audit = ListAudit(
        runner.output_directory.sessions,
        [
            record.system_list
            if record.task in AUDITED_TASKS
            else record.system_list._replace(queries=())
            for record in chain(*replays)
        ],
    )
    for records in replays:
        replay = _AuditedReplay({}, {})
        for record in records:
            task, entry = record.task, record.system_list
            if task in AUDITED_TASKS:
                outcome = AuditOutcome(record.user, audit.find_defects(entry))
                replay.audits.setdefault(task, []).append(outcome)
            if task in COMPLETION_TASKS and (correction := audit.find_correction(entry.target)):
                record.hits.add(correction)
                record.is_target_retrieved |= correction in entry.queries
            if task != RELATED or (entry.target and audit.is_on_topic(entry.target, entry.context)):
                replay.records.setdefault(task, []).append(record)
        yield replay


def _summarize_task(records: Sequence[EvaluationRecord]) -> TaskResult:
    systems = _summarize_systems(records)
    best_baseline = max(
        (name for name in systems if name != SYSTEM_NAME), key=lambda name: systems[name].mrr
    )
    outcomes = {name: _compute_outcomes(records, name) for name in (SYSTEM_NAME, best_baseline)}

    def summarize_segment(segment: str) -> dict[str, Scores]:
        is_in_segment = [segment in record.segments for record in records]
        return {
            name: summarize_outcomes(list(compress(system_outcomes, is_in_segment)))
            for name, system_outcomes in outcomes.items()
        }

    def summarize_ablation(name: str) -> Scores:
        return summarize_outcomes(
            [
                record.compute_outcome(record.ablations[name])
                if name in record.ablations
                else system_outcome
                for record, system_outcome in zip(records, outcomes[SYSTEM_NAME], strict=True)
            ]
        )

    segments = sorted({segment for record in records for segment in record.segments})
    ablations = sorted({name for record in records for name in record.ablations})
    return TaskResult(
        systems=systems,
        best_baseline=best_baseline,
        gain_interval=estimate_gain_interval(outcomes[SYSTEM_NAME], outcomes[best_baseline]),
        candidate_recall=float(np.mean([record.is_target_retrieved for record in records])),
        segments={segment: summarize_segment(segment) for segment in segments},
        ablations={name: summarize_ablation(name) for name in ablations},
    )


def _summarize_systems(records: Sequence[EvaluationRecord]) -> dict[str, Scores]:
    names = records[0].systems if records else ()
    return {name: summarize_outcomes(_compute_outcomes(records, name)) for name in names}


def _compute_outcomes(records: Sequence[EvaluationRecord], system: str) -> list[RankOutcome]:
    return [record.compute_outcome(record.systems[system]) for record in records]
