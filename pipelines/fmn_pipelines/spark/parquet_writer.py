"""Writes Arrow chunks as Parquet inside Spark tasks, several times as fast as Spark's writer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn.storage import filesystem
from fmn.storage.filesystem import StoragePath
from fmn_pipelines.spark.arrow_batches import ArrowChunks, Batches

_MAX_OPEN_FILES = 16
_MAX_FILE_BYTES = 2**31  # S3 cannot move a file of more than 5 GB
_DICTIONARY_COLUMNS = [
    *("source", "file", "block", "reason", "user", "account_id", "voter", "vote_strength"),
    *(f"memory.list.element.{name}" for name in ("query", "action", "kind", "signal")),
]


def write_chunks(
    chunks: ArrowChunks, target: StoragePath, partition_column: str = ""
) -> Counter[str]:
    """Write `chunks` under `target`, and return the row count by value of `partition_column`.

    Spark may run a task twice, so tasks write to a temporary directory, and only the files that the
    successful attempt reports are moved to `target`.
    """
    read_chunks, temporary_path = (
        chunks.read_chunks,
        filesystem.make_absolute(target / "_temporary"),
    )

    def write_task_files(batches: Batches) -> Iterator[pa.RecordBatch]:
        writers: dict[str, tuple[str, pq.ParquetWriter]] = {}
        written_bytes = 0
        with ExitStack() as stack:
            for partition, rows in _partition_tables(read_chunks(batches), partition_column):
                if len(writers) > _MAX_OPEN_FILES or written_bytes > _MAX_FILE_BYTES:
                    stack.close()
                    writers, written_bytes = {}, 0
                written_bytes += rows.nbytes
                if partition not in writers:
                    name = uuid4().hex
                    writer = stack.enter_context(_open_writer(temporary_path / name, rows.schema))
                    writers[partition] = name, writer
                name, writer = writers[partition]
                writer.write_table(rows)
                yield pa.record_batch(
                    {"partition": [partition], "name": [name], "rows": [len(rows)]}
                )

    filesystem.create_directory(temporary_path)
    task_results = chunks.task_input.mapInArrow(
        write_task_files, "partition string, name string, rows long"
    ).collect()
    row_counts: Counter[str] = Counter()
    moves: dict[StoragePath, StoragePath] = {}
    for partition, name, row_count in task_results:
        row_counts[partition] += row_count
        directory = target / f"{partition_column}={partition}" if partition_column else target
        moves.setdefault(temporary_path / name, directory / f"part-{len(moves):05}.parquet")
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(filesystem.move_file, moves, moves.values()))
    filesystem.remove_path(temporary_path)
    return row_counts


def _partition_tables(tables: Iterable[pa.Table], column: str) -> Iterator[tuple[str, pa.Table]]:
    """Yield each value of `column` in each of `tables` with its rows, without that column."""
    for rows in filter(len, tables):
        if not column:
            yield "", rows
            continue
        for value in (values := rows[column].unique().to_pylist()):
            partition = rows.filter(pc.equal(rows[column], value)) if len(values) > 1 else rows
            yield str(value), partition.drop_columns(column)


def _open_writer(file: StoragePath, schema: pa.Schema) -> pq.ParquetWriter:
    arrow_filesystem, path = filesystem.resolve_filesystem(file)
    return pq.ParquetWriter(
        path,
        schema,
        arrow_filesystem,
        use_dictionary=_DICTIONARY_COLUMNS,
        write_statistics=["user", "time", "reason"],
        write_page_checksum=True,
        store_schema=False,  # so that a dictionary-encoded column is read as its values
    )
