"""Reads and writes declared tables. A new table replaces the old one only once it is valid."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from fmn.runner.stage_cache import require_table
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text, require_replaceable, stage_beside_target
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn_pipelines.spark.concurrency import open_action_pool
from fmn_pipelines.spark.session import get_spark_session
from fmn_pipelines.spark.validation import import_great_expectations, validate_table
from fmn_schemas.table import CHECKS_FILE, Table


def get_writer_session(input_bytes: int) -> SparkSession:
    """Return the session for a job that writes and validates tables from `input_bytes` of input."""
    return get_spark_session(input_bytes, import_great_expectations)


def to_spark_schema(table: Table) -> StructType:
    """Return the Spark schema of the declared `table`."""
    return from_arrow_schema(table.arrow_schema)


def read_table(spark: SparkSession, table: Table, path: StoragePath) -> DataFrame:
    """Read the declared `table` at `path`. Raise `UserError` if it is missing or incomplete."""
    require_table(path, table.name)
    return (
        spark.read.schema(to_spark_schema(table)).parquet(to_escaped_uri(path)).select(*table.names)
    )


def write_table(
    frame: DataFrame, table: Table, path: StoragePath, sidecars: Mapping[str, str] = {}
) -> int:
    """Replace the `table` at `path` with `frame`, and return its row count.

    `sidecars` maps file names to the text to store beside the rows.
    """
    with stage_table(path) as staging_path:
        row_count = write_staged_table(frame, table, staging_path)
        for name, content in sidecars.items():
            replace_text(staging_path / name, content)
    return row_count


def write_staged_table(frame: DataFrame, table: Table, staging_path: StoragePath) -> int:
    """Write `frame` as `table` to `staging_path`, validate it, and return its row count."""
    _write_rows(frame, table, staging_path)
    return validate_staged_table(frame.sparkSession, table, staging_path)


def write_staged_tables(frames: Mapping[Table, DataFrame], directory: StoragePath) -> None:
    """Write `frames` concurrently, under their tables' names in `directory`, and validate them."""
    with open_action_pool() as pool:
        writes = {
            table: pool.submit(_write_rows, frame, table, directory / table.name)
            for table, frame in frames.items()
        }
        for table, write in writes.items():
            write.result()
            # Great Expectations has one context for the process, so it stays in this thread.
            validate_staged_table(frames[table].sparkSession, table, directory / table.name)


def _write_rows(frame: DataFrame, table: Table, path: StoragePath) -> None:
    cast_frame = frame.select(
        *(F.col(field.name).cast(field.dataType) for field in to_spark_schema(table).fields)
    )
    cast_frame.write.parquet(filesystem.to_hadoop_uri(path), "append")


def validate_staged_table(spark: SparkSession, table: Table, staging_path: StoragePath) -> int:
    """Validate the `table` at `staging_path`, record the checks, and return its row count."""
    row_count: int = open_dataset(staging_path).count_rows()
    checks = validate_table(read_table(spark, table, staging_path), table, row_count)
    replace_text(staging_path / CHECKS_FILE, json.dumps(checks, indent=1))
    return row_count


@contextmanager
def stage_table(path: StoragePath) -> Iterator[StoragePath]:
    """Yield a staging path, which replaces `path` if the block exits without an exception."""
    path = path.resolve() if isinstance(path, Path) else path
    require_replaceable(path, CHECKS_FILE)
    with stage_beside_target(path) as staging_path:
        yield staging_path


def to_escaped_uri(path: StoragePath) -> str:
    """Return the Hadoop URI for reading `path`, with its glob characters escaped."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", filesystem.to_hadoop_uri(path))
