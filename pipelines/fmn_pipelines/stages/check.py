"""Parses a log as sessionize would, and reports on it without writing anything."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from pydantic import BaseModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn.safety.query_validation import BROKEN_ENCODING
from fmn.settings import Settings
from fmn_pipelines import rejection_reasons
from fmn_pipelines.ingestion.statistics import (
    IngestionStats,
    compute_ingestion_stats,
    format_rejected_row,
)
from fmn_pipelines.readers.format_detection import (
    detect_log_formats,
    list_parser_notes,
    read_log,
    sum_file_sizes,
)
from fmn_pipelines.readers.timestamps import FIXED_DATE
from fmn_pipelines.spark.concurrency import open_action_pool
from fmn_pipelines.spark.error_translation import translate_spark_errors
from fmn_pipelines.spark.session import SMALL_INPUT_BYTES, get_spark_session
from fmn_pipelines.transforms.cleaning import clean_rows
from fmn_pipelines.transforms.time_split import TimeSplit, compute_time_split
from fmn_schemas.cleaned import CLEANED
from fmn_schemas.sessions import SESSIONS

_EXAMPLES_PER_REASON = 3
_FIRST_QUERY_COUNT = 10


class DetectedFormat(BaseModel):
    """A detected log format, its column mapping, and the files that have it."""

    layout: str
    columns: dict[str, str]
    unused_columns: list[str]
    files: list[str]


class LogCheck(BaseModel):
    """The report of `fmn check`. The field names are the keys of its JSON output."""

    layouts: list[DetectedFormat]
    rows: int
    kept: int
    rejected: dict[str, int]
    examples: dict[str, list[str]]
    users: int
    first_time: datetime | None
    last_time: datetime | None
    first_queries: list[str]
    """The first searches that were kept, in time order, as decoded."""
    searches: int
    sessions: int
    notes: list[str]
    enough: bool
    objection: str | None
    """Why `fmn run` would stop."""


def check_log(logs: Sequence[str], settings: Settings) -> LogCheck:
    """Report on the files, directories or patterns `logs`, parsed with `settings`.

    Raises `UserError` if the log is empty, or if at least half of its rows are unreadable.
    """
    groups = detect_log_formats(logs, settings.input)
    log_bytes = sum_file_sizes(groups)
    spark, is_small = get_spark_session(log_bytes), log_bytes < SMALL_INPUT_BYTES
    # The lines are stored, so that a growing log gives consistent counts.
    with (
        translate_spark_errors(),
        _materialize(
            clean_rows(read_log(spark, groups)).to_dataframe(CLEANED.arrow_schema), is_small
        ) as lines,
    ):
        stats = compute_ingestion_stats(lines, settings)
        validation_error = stats.find_validation_error()
        # With no rows, or with most rows unreadable, the counts would be misleading.
        if validation_error and 2 * stats.unreadable_count >= stats.row_count:
            raise UserError(validation_error)
        with open_action_pool() as pool:
            pending_examples = pool.submit(_collect_examples, stats)
            time_split, first_queries = (
                _inspect_sessions(stats, is_small) if stats.accepted_count else (None, [])
            )
            examples = pending_examples.result()
        validation_error = validation_error or (
            time_split.insufficient_data_error if time_split else None
        )
        first_time, last_time = stats.time_span or (None, None)
        return LogCheck(
            layouts=[
                DetectedFormat(
                    layout=group.log_format,
                    columns=group.parser.columns,
                    unused_columns=list(group.parser.unused_columns),
                    files=[file.location for file in group.files],
                )
                for group in groups
            ],
            rows=stats.row_count,
            kept=stats.accepted_count,
            rejected=stats.rejected_counts,
            examples=examples,
            users=stats.user_count,
            first_time=first_time,
            last_time=last_time,
            first_queries=first_queries,
            searches=time_split.search_count if time_split else 0,
            sessions=time_split.session_count if time_split else 0,
            notes=[*list_parser_notes(groups), *_build_notes(stats)],
            enough=validation_error is None,
            objection=validation_error,
        )


@contextmanager
def _materialize(frame: DataFrame, is_small: bool) -> Iterator[DataFrame]:
    """Yield `frame`, computed once and stored until the block exits.

    If `is_small`, it is a checkpoint. That takes more memory than a cache, but converts no rows,
    and drops the long plan that produced them, which every later query would analyze again.
    """
    stored_frame = frame.localCheckpoint(eager=False) if is_small else frame.persist()
    try:
        yield stored_frame
    finally:
        (stored_frame._jdf.logicalPlan().rdd() if is_small else stored_frame).unpersist(False)


def _inspect_sessions(stats: IngestionStats, is_small: bool) -> tuple[TimeSplit, list[str]]:
    """Return the time split of the searches in `stats`, and the texts of the first ones."""
    sort_columns = "time", "voter", "session", "position", "text"
    columns = *sort_columns, "vote_strength", "query", "next_query"
    types = {name: SESSIONS.arrow_schema.field(name).type for name in columns}
    with _materialize(stats.build_sessions().to_dataframe(types), is_small) as sessions:
        time_split = compute_time_split(sessions, stats.settings)
        first_searches = sessions.select(*sort_columns).sort(*sort_columns).take(_FIRST_QUERY_COUNT)
        return time_split, [search.text for search in first_searches]


def _collect_examples(stats: IngestionStats) -> dict[str, list[str]]:
    if not stats.rejected_counts:
        return {}
    rank = F.row_number().over(Window.partitionBy("reason").orderBy("file", "line"))
    first_rows = (
        stats.build_rejected_table()
        .withColumn("rank", rank)
        .where(F.col("rank") <= _EXAMPLES_PER_REASON)
        .collect()
    )
    return {
        reason: [format_rejected_row(row) for row in first_rows if row.reason == reason]
        for reason in stats.rejected_counts
    }


def _build_notes(stats: IngestionStats) -> list[str]:
    notes = []
    if dateless_count := stats.count_accepted_rows("dateless"):
        notes.append(f"{dateless_count:,} rows have no date, and get the fixed date {FIXED_DATE}.")
    if no_account_count := stats.count_accepted_rows("no_account"):
        notes.append(
            f"{no_account_count:,} rows belong to no account. A query needs more of their ids "
            "before it is shared. If a column holds account ids, name it with input.user."
        )
    if stats.settings.window.days:
        notes.append("The whole log is counted here. A run keeps only its last window.days.")
    if rejection_reasons.BOT in stats.rejected_counts:
        notes.append(
            "sessions.max_per_minute, max_per_hour, max_per_day and max_rows say what a bot is."
        )
    if BROKEN_ENCODING in stats.rejected_counts:
        notes.append("If the log is not UTF-8, name its encoding with input.encoding.")
    return notes
