"""The entry points of the Spark stages. A stage that is up to date does not start Spark."""

from collections.abc import Sequence
from datetime import date

from fmn.history.erasures import read_erasures
from fmn.runner import stage_cache
from fmn.settings import Settings
from fmn.storage import filesystem
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.ingestion.manifest import compute_file_versions, plan_ingestion
from fmn_pipelines.readers.files import find_files
from fmn_pipelines.spark.error_translation import translate_spark_errors
from fmn_pipelines.spark.tables import get_writer_session
from fmn_pipelines.stages.build_candidates import build_candidates
from fmn_pipelines.stages.build_triples import build_triples
from fmn_pipelines.stages.build_vocab import build_vocab
from fmn_pipelines.stages.sessionize import sessionize
from fmn_schemas.catalogue import CatalogueSummary

TABLE_JOBS = {
    stage_cache.BUILD_VOCAB: build_vocab,
    stage_cache.BUILD_CANDIDATES: build_candidates,
    stage_cache.BUILD_TRIPLES: build_triples,
}


def run_sessionize(
    logs: Sequence[str], output_directory: OutputLayout, settings: Settings, day: date | None = None
) -> None:
    """Run sessionize on `logs` into `output_directory`, unless its output is up to date.

    With `day`, the files replace only that day's rows.
    """
    files = find_files(logs)
    versions = compute_file_versions(files, settings.input)
    erasures = read_erasures(output_directory, settings.memory)

    def run_stage() -> None:
        # Planning detects most input errors before Spark's slow startup.
        plan = plan_ingestion(files, versions, day, output_directory, settings.input)
        input_bytes = sum(file.size for file in files) + (
            _get_table_bytes(output_directory.cleaned) if day else 0
        )
        sessionize(get_writer_session(input_bytes), plan, erasures, output_directory, settings)

    with translate_spark_errors():
        stage_cache.SESSIONIZE.run_if_stale(
            output_directory, settings, run_stage, (versions, day, erasures)
        )


def run_table_job(
    stage: stage_cache.Stage, output_directory: OutputLayout, settings: Settings
) -> None:
    """Run `stage`, a key of `TABLE_JOBS`, in `output_directory`, unless it is up to date."""
    for name in stage.input_tables:
        stage_cache.require_table(output_directory.root / name, name)

    # Only a catalogue's titles and categories are read, so a change of stock causes no training.
    titles_hash = None
    if stage is not stage_cache.BUILD_VOCAB and output_directory.has_catalogue:
        titles_hash = CatalogueSummary.read(output_directory.catalogue).titles_hash

    def run_stage() -> None:
        TABLE_JOBS[stage](
            get_writer_session(_get_table_bytes(output_directory.sessions)),
            output_directory,
            settings,
        )

    with translate_spark_errors():
        stage.run_if_stale(output_directory, settings, run_stage, titles_hash)


def _get_table_bytes(table: filesystem.StoragePath) -> int:
    return sum(file.size for file in filesystem.list_files(table).values())
