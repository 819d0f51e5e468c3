"""The stage that converts raw logs to the sessions table and the rejected table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import PurePath

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from fmn.errors import EmptyLogError, UserError
from fmn.settings import Settings
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.ingestion.cleaned_log import CleanedLog
from fmn_pipelines.ingestion.manifest import IngestionPlan, compute_parser_fingerprint, is_in_window
from fmn_pipelines.ingestion.statistics import IngestionStats, compute_ingestion_stats
from fmn_pipelines.readers.format_detection import list_parser_notes
from fmn_pipelines.spark.concurrency import open_action_pool
from fmn_pipelines.spark.parquet_writer import write_chunks
from fmn_pipelines.spark.tables import read_table, stage_table, validate_staged_table, write_table
from fmn_pipelines.transforms.joins import join_mapping
from fmn_pipelines.transforms.time_split import compute_time_split
from fmn_schemas.cleaned import SourceFile
from fmn_schemas.rejected import REJECTED
from fmn_schemas.sessions import LOG_SUMMARY, SESSIONS, LogSummary

logger = logging.getLogger(__name__)


def sessionize(
    spark: SparkSession,
    plan: IngestionPlan,
    erasures: Mapping[str, float],
    output_directory: OutputLayout,
    settings: Settings,
) -> None:
    """Apply `plan` and `erasures` to the cleaned table, and rebuild the sessions table from it.

    Sessions are recomputed over the entire window, so the arrival order of rows has no effect.
    """
    for note in list_parser_notes(plan.unread_groups):
        logger.warning(note)
    cleaned_log = CleanedLog(spark, output_directory, settings)
    manifest, start = cleaned_log.update(plan, erasures)
    if not (sources := [source for source in manifest.sources if is_in_window(source, start)]):
        raise UserError(f"The log has no row since {start:%F}, when window.days begins.")
    new_file_count = sum(len(group.files) for group in plan.unread_groups)
    logger.info(
        f"files: {new_file_count:,} new, {len(sources):,} in all"
        + (f" since {start:%F}" if start else "")
    )
    if outdated_count := sum(
        not source.version.endswith(compute_parser_fingerprint(settings.input))
        for source in sources
    ):
        logger.info(
            f"{outdated_count:,} files of other days were parsed with earlier settings or code"
        )

    lines = cleaned_log.read_lines(sources)
    if older_sources := [source for source in manifest.sources if source not in sources]:
        # Their rows are not counted, but their logins still decide what is linked.
        lines = lines.unionByName(
            cleaned_log.read_lines(older_sources).where(F.col("time").isNotNull())
        )
    stats = compute_ingestion_stats(lines, settings, cleaned_log.read_past_logins(manifest), start)
    if validation_error := stats.find_validation_error():
        raise (UserError if stats.row_count else EmptyLogError)(validation_error)
    assert stats.time_span is not None
    with stage_table(output_directory.sessions) as staging_path:
        write_chunks(stats.build_sessions(), staging_path)
        sessions = read_table(spark, SESSIONS, staging_path)
        label_counts = sessions.agg(
            F.count_distinct("scope"),
            F.count("scope"),
            F.bool_or(F.exists("results.category", F.isnotnull)),
        )
        with open_action_pool() as pool:
            pending_split = pool.submit(compute_time_split, sessions, settings)
            validate_staged_table(spark, SESSIONS, staging_path)
            [(scope_count, scoped_searches, has_categories)] = label_counts.collect()
            time_split = pending_split.result()
        if time_split.insufficient_data_error and not output_directory.has_catalogue:
            raise UserError(time_split.insufficient_data_error)
        summary = LogSummary(
            inputs=sorted(PurePath(source.location).name for source in sources),
            days=_count_rows_by_day(stats, sources),
            rows=stats.row_count,
            rejected=stats.rejected_counts,
            users=stats.user_count,
            searches=time_split.search_count,
            sessions=time_split.session_count,
            first_time=stats.time_span[0],
            last_time=time_split.last_time,
            validation_from=time_split.validation_from,
            test_from=time_split.test_from,
            min_users=time_split.min_users,
            gap_minutes=settings.sessions.gap_minutes,
            scope_count=scope_count,
            scoped_searches=scoped_searches,
            has_categories=bool(has_categories),
        )
        replace_text(staging_path / LOG_SUMMARY, summary.model_dump_json(indent=1))
        write_table(stats.build_rejected_table(), REJECTED, output_directory.rejected)
    logger.info(
        f"{summary.rows:,} rows from {summary.users:,} users make {summary.searches:,} searches "
        f"in {summary.sessions:,} sessions"
        + (f" and {scope_count:,} scopes" if scope_count else "")
    )
    if summary.rejected:
        logger.info(
            "rejected: %s",
            ", ".join(f"{count:,} {reason}" for reason, count in summary.rejected.items()),
        )


def _count_rows_by_day(stats: IngestionStats, sources: Sequence[SourceFile]) -> dict[date, int]:
    if not (days := {source.number: source.day for source in sources if source.day}):
        return {}
    dated_stats = replace(stats, lines=join_mapping(stats.lines, "source", days, "day"))
    row_counts = dated_stats.count_capped_rows(F.col("day"))
    return {day: row_counts.get(day, 0) for day in sorted(set(days.values()))}
