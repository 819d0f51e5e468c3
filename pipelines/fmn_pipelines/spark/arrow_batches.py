"""Runs Arrow kernels on chunks of lines, or of complete users, inside Spark tasks.

Spark distributes the tasks and aggregates across users. Within a user, Arrow kernels are several
times as fast as Spark window functions, and need no further shuffle.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from fmn.events.session_reader import has_outdated_keys, migrate_search_keys
from fmn.runner.stage_cache import require_table
from fmn.storage import filesystem
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset, stream_parquet_file
from fmn_pipelines.spark.migration_v1 import migrate_sessions
from fmn_schemas.sessions import SESSIONS

CHUNK_BYTES = 32 * 2**20
_MAX_BATCH_ROWS = 8192
_ESTIMATED_ROW_BYTES = 256
_KEY_COLUMNS = ("query", "text", "next_query", "next_time")
Batches = Iterable[pa.RecordBatch]


@dataclass(frozen=True)
class ArrowChunks:
    """A lazy data set that each Spark task processes as Arrow tables (chunks) of bounded size."""

    task_input: DataFrame
    read_chunks: Callable[[Batches], Iterable[pa.Table]]
    """Converts one partition of `task_input` to chunks."""

    def map(self, function: Callable[[pa.Table], pa.Table]) -> ArrowChunks:
        """Apply `function` to each chunk."""
        read_chunks = self.read_chunks
        return replace(self, read_chunks=lambda batches: map(function, read_chunks(batches)))

    def to_dataframe(self, columns: Mapping[str, pa.DataType] | pa.Schema) -> DataFrame:
        """Return the `columns` of all chunks as a DataFrame, cast to the given types."""
        read_chunks, schema = self.read_chunks, pa.schema(columns)

        def convert_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
            for table in read_chunks(batches):
                yield from table.select(schema.names).cast(schema).to_batches(_MAX_BATCH_ROWS)

        return self.task_input.mapInArrow(convert_batches, from_arrow_schema(schema))


def chunk_lines(lines: DataFrame) -> ArrowChunks:
    """Split `lines` at any row, for kernels that process each line independently."""
    return ArrowChunks(lines, lambda batches: _split_into_chunks(batches, "index", CHUNK_BYTES))


def chunk_by_key(rows: DataFrame, key_column: str) -> ArrowChunks:
    """Shuffle `rows` so that all rows with one value of `key_column` are in one chunk."""
    sorted_rows = rows.repartition(key_column).sortWithinPartitions(key_column)
    return ArrowChunks(
        sorted_rows, lambda batches: _split_into_chunks(batches, key_column, CHUNK_BYTES)
    )


def read_file_chunks(
    spark: SparkSession, directory: StoragePath, columns: Sequence[str]
) -> ArrowChunks:
    """Read `columns` of the small Parquet files in `directory`, each as one task and chunk."""
    absolute_path = filesystem.make_absolute(directory)
    files = open_dataset(absolute_path).files

    def read_chunks(task_batches: Batches) -> Iterator[pa.Table]:
        arrow_filesystem, _ = filesystem.resolve_filesystem(absolute_path)
        for file_index in (index for batch in task_batches for index in batch["id"].to_pylist()):
            with stream_parquet_file(files[file_index], arrow_filesystem) as file:
                yield file.read(columns)

    return ArrowChunks(spark.range(len(files), numPartitions=len(files)), read_chunks)


def read_search_chunks(
    spark: SparkSession,
    sessions_path: StoragePath,
    columns: Sequence[str],
    chunk_bytes: int = CHUNK_BYTES,
) -> ArrowChunks:
    """Read the table at `sessions_path` with one task per file, in chunks of about `chunk_bytes`.

    The chunks have `user`, `voter` and `vote_strength` besides `columns`. A voter is in only one
    chunk provided that its rows are contiguous in one file, as sessionize writes them. Call
    `require_contiguous_voters` before summing the chunks' counts of voters.
    """
    require_table(sessions_path, SESSIONS.name)
    absolute_path = filesystem.make_absolute(sessions_path)
    files = open_dataset(absolute_path).files
    needs_migration = has_outdated_keys(sessions_path) and not {*columns}.isdisjoint(_KEY_COLUMNS)
    stored_columns = list(dict.fromkeys([*columns, *_KEY_COLUMNS])) if needs_migration else columns

    def read_chunks(task_batches: Batches) -> Iterator[pa.Table]:
        arrow_filesystem, _ = filesystem.resolve_filesystem(absolute_path)
        for file_index in (index for batch in task_batches for index in batch["id"].to_pylist()):
            with stream_parquet_file(files[file_index], arrow_filesystem) as file:
                is_version_1 = "voter" not in file.schema_arrow.names
                vote_columns = [] if is_version_1 else ["voter", "vote_strength"]
                batches = file.iter_batches(
                    min(_MAX_BATCH_ROWS, chunk_bytes // _ESTIMATED_ROW_BYTES),
                    columns=["user", *vote_columns, *stored_columns],
                )
                batches = map(migrate_sessions, batches) if is_version_1 else batches
                yield from _split_into_chunks(batches, "voter", chunk_bytes)

    chunks = ArrowChunks(spark.range(len(files), numPartitions=len(files)), read_chunks)
    if not needs_migration:
        return chunks
    unrequested_columns = stored_columns[len(columns) :]
    return chunks.map(lambda rows: migrate_search_keys(rows).drop_columns(unrequested_columns))


def _split_into_chunks(batches: Batches, key_column: str, chunk_bytes: int) -> Iterator[pa.Table]:
    """Regroup `batches` into tables of about `chunk_bytes`, split where `key_column` changes."""
    buffered_batches: list[pa.RecordBatch] = []
    buffered_bytes = 0
    for batch in filter(len, batches):
        buffered_bytes += batch.nbytes
        if buffered_bytes >= chunk_bytes and (
            split_index := pc.index(batch[key_column], batch[key_column][-1]).as_py()
        ):
            yield pa.Table.from_batches([*buffered_batches, batch[:split_index]]).combine_chunks()
            buffered_batches, buffered_bytes, batch = [], 0, batch[split_index:]
        buffered_batches.append(batch)
    if buffered_batches:
        yield pa.Table.from_batches(buffered_batches).combine_chunks()
