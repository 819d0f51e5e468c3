"""Builds a release: indexes the pool, fits the rankers and evaluates the result."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from fmn.caches import defer_garbage_collection
from fmn.evaluation.console_report import log_evaluation
from fmn.evaluation.diagnostics import run_diagnostics
from fmn.evaluation.examples import UserSample
from fmn.evaluation.harness import create_test_runner, evaluate_sample
from fmn.evaluation.ranker_dataset import build_ranking_groups
from fmn.evaluation.replay import ReplayRunner, ReplayWorkers
from fmn.logging import log_stage
from fmn.model.metadata import Training
from fmn.publish.precomputation import precompute_values
from fmn.publish.ranker_fitting import fit_ranker
from fmn.release.artifacts import write_artifacts
from fmn.release.loader import compute_checksums
from fmn.release.manifest import MANIFEST, Manifest, RankerSummary
from fmn.release.ranker_weights import RankerWeights
from fmn.release.registry import create_release_name
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint
from fmn.settings import Settings
from fmn.storage.atomic_write import stage_locally
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.features.declaration import RANKER_NAMES
from fmn.suggest.ranking.learned import write_default_rankers
from fmn_schemas.candidates import CANDIDATE_TABLES, HELD_OUT, LATEST, OPTIONAL_TABLES
from fmn_schemas.catalogue import CATALOGUE_TABLES, CatalogueSummary
from fmn_schemas.evaluation import EVALUATION_VERSION, Diagnosis, Evaluation
from fmn_schemas.sessions import LogSummary
from fmn_schemas.table import CHECKS_FILE

logger = logging.getLogger(__name__)

_MIN_REPLAYED_FRACTION = 0.05  # the test slice, which is the smaller of the two


def compute_input_fingerprint(output_directory: OutputLayout, settings: Settings) -> str:
    """Hash the code, the `settings`, and the tables and model in `output_directory`.

    A release records its settings for the service, so all sections count except `gate` and
    `retention`, which only decide whether it is activated and when it is deleted.
    """
    recorded_settings = settings.model_dump(mode="json", exclude={"gate", "retention"})
    return compute_fingerprint(
        compute_code_fingerprint(),
        recorded_settings,
        output_directory.sessions,
        output_directory.candidates,
        output_directory.model,
        output_directory.catalogue,
    )


def build_release(output_directory: OutputLayout, settings: Settings, log: LogSummary) -> str:
    """Build an inactive release of `log` in `output_directory` with `settings`. Return its name."""
    name = create_release_name(created := datetime.now(UTC))
    inputs = compute_input_fingerprint(output_directory, settings)
    training = Training.read(output_directory.model)
    if not training.examples:  # there are no vectors to search, and no network to rank by
        index_settings = settings.index.model_copy(update={"kind": "exact"})
        suggest_settings = settings.suggest.model_copy(update={"ranking": "learned"})
        settings = settings.model_copy(
            update={"index": index_settings, "suggest": suggest_settings}
        )
    with (
        stage_locally(output_directory.releases / name) as staging_path,
        ReplayWorkers() as workers,
    ):
        if training.examples:  # they start while the index is built
            workers.start_workers(int(log.searches * _MIN_REPLAYED_FRACTION))
        with log_stage("Building the index"):
            index = write_artifacts(output_directory, LATEST, settings.index, staging_path)
            write_default_rankers(staging_path)
            if training.examples:
                write_artifacts(output_directory, HELD_OUT, settings.index, staging_path / HELD_OUT)
                write_default_rankers(staging_path / HELD_OUT)
            logger.info(
                f"{index.size:,} queries, {index.kind} search, recall@100 {index.recall:.3f}"
            )
        rankers: dict[str, RankerSummary] = {}
        diagnoses: list[Diagnosis] = []
        evaluation = Evaluation(
            version=EVALUATION_VERSION, users=0, searches=0, tasks={}, reranking={}
        )
        if training.examples:
            with log_stage("Fitting the ranker"):
                rankers = fit_rankers(output_directory, settings, log, staging_path, workers)
            with log_stage("Measuring quality"):
                runner = create_test_runner(
                    output_directory, settings, staging_path / HELD_OUT, log.test_from
                )
                log_evaluation(evaluation := evaluate_sample(runner, workers))
                diagnoses = run_diagnostics(
                    runner.create_suggester(), output_directory, evaluation, index
                )
                for diagnosis in diagnoses:
                    if diagnosis.is_detected:
                        logger.warning("%s. %s", diagnosis.failure, diagnosis.recommendation)
        workers.close()
        with log_stage("Precomputing for requests"), defer_garbage_collection():
            precompute_values(output_directory, settings, log, staging_path)
        manifest = Manifest(
            name=name,
            created=created,
            inputs=inputs,
            settings=settings.model_dump(mode="json"),
            log=log,
            catalogue=CatalogueSummary.read(output_directory.catalogue)
            if output_directory.has_catalogue
            else None,
            checks=_read_table_checks(output_directory),
            training=training,
            index=index,
            rankers=rankers,
            evaluation=evaluation,
            diagnoses=diagnoses,
            checksums=compute_checksums(staging_path),
        )
        (staging_path / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return name


def fit_rankers(
    output_directory: OutputLayout,
    settings: Settings,
    log: LogSummary,
    staging_path: Path,
    workers: ReplayWorkers | None = None,
) -> dict[str, RankerSummary]:
    """Fit the rankers in `staging_path`, on the validation slice of `log` in `output_directory`."""
    if settings.suggest.ranking != "learned":
        return {}
    max_searches, seed = settings.replay.fit_searches, settings.seed
    sample = UserSample.draw_users(
        output_directory.sessions, log.validation_from, log.test_from, max_searches, seed
    )
    runner = ReplayRunner(output_directory, settings, staging_path / HELD_OUT, sample)
    groups = runner.map_shards(partial(build_ranking_groups, sample.search_count), workers)

    def fit_named_ranker(name: str) -> RankerSummary:
        ranker_groups = [group for group in groups if group.ranker_name == name]
        weights = RankerWeights.read(staging_path, name)
        if ranker_groups:
            weights = fit_ranker(ranker_groups, weights, seed)
        for directory in (staging_path, staging_path / HELD_OUT):
            weights.write(directory, name)
        is_learned = weights.residual is not None
        outcome = "learned" if is_learned else "base weights kept"
        logger.info(f"{name}: {outcome}, from {len(ranker_groups):,} requests")
        return RankerSummary(cases=len(ranker_groups), learned=is_learned)

    # The matrices are too small to gain from BLAS threads.
    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        return dict(zip(RANKER_NAMES, pool.map(fit_named_ranker, RANKER_NAMES), strict=True))


def _read_table_checks(output_directory: OutputLayout) -> dict[str, list[str]]:
    tables = (*CANDIDATE_TABLES, *OPTIONAL_TABLES)
    pool_tables = [output_directory.candidates / table.name for table in tables]
    return {
        table.name: json.loads(file.read_bytes())
        for table in (
            output_directory.sessions,
            output_directory.vocab,
            *pool_tables,
            output_directory.triples,
            *(output_directory.catalogue / table.name for table in CATALOGUE_TABLES),
        )
        if (file := table / CHECKS_FILE).exists()
    }
