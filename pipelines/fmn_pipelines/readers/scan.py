"""Reads files into DataFrames of lines or JSON records, located by `file`, `block` and `index`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn_pipelines.readers.files import READ_ERRORS, LogFile

_LINES_PER_BATCH = 10_000
_MAX_TASKS = 256
_MICROSECOND_FORMAT_OPTIONS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def union_frames(frames: Iterable[DataFrame]) -> DataFrame:
    """Concatenate one or more `frames`, matching their columns by name."""
    return reduce(DataFrame.unionByName, frames)


def read_lines(spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
    """Return one row for each `line` of `files`, including blank lines."""
    frames = []
    if native_uris := [file.uri for file in files if file.is_spark_readable]:
        text_rows = spark.read.text(native_uris)
        frames.append(_select_with_position(text_rows, F.make_valid_utf8("value")))
    if fallback_files := [file for file in files if not file.is_spark_readable]:
        frames.append(_read_in_python(spark, fallback_files))
    # Concatenated files have byte-order marks after the first line.
    line = F.col("line")
    without_bom = F.when(line.startswith("\ufeff"), F.substr(line, F.lit(2))).otherwise(line)
    return union_frames(frames).withColumn("line", without_bom)


def read_records(
    spark: SparkSession, files: Sequence[LogFile], field_types: Mapping[str, str]
) -> DataFrame:
    """Return the lines of `files`, parsed as JSON into `fields`, with the flag `is_corrupt`.

    `field_types` maps each field to read to its Spark type. Any value can be read as a string.
    """
    frames = []
    parquet_files, text_files = list[LogFile](), list[LogFile]()
    for file in files:
        is_native_parquet = file.file_format == "parquet" and file.is_spark_readable
        (parquet_files if is_native_parquet else text_files).append(file)
    if text_files:
        frames.append(read_lines(spark, text_files))
    # One column may have different types in different files, which Spark does not merge.
    for schema in dict.fromkeys(file.parquet_schema for file in parquet_files):
        uris = [file.uri for file in parquet_files if file.parquet_schema == schema]
        table = spark.read.parquet(*uris)
        columns = [_quote_identifier(name) for name in table.columns if name in field_types]
        json_line = F.to_json(F.struct(*columns), _MICROSECOND_FORMAT_OPTIONS)
        frames.append(_select_with_position(table, json_line))
    json_schema = ", ".join(
        f"{_quote_identifier(name)} {spark_type}"
        for name, spark_type in [*field_types.items(), ("_corrupt_record", "string")]
    )
    options = {"columnNameOfCorruptRecord": "_corrupt_record", "allowUnquotedControlChars": "true"}
    records = union_frames(frames).withColumn("fields", F.from_json("line", json_schema, options))
    return records.withColumn("is_corrupt", F.col("fields._corrupt_record").isNotNull())


def _quote_identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _select_with_position(file_scan: DataFrame, line: Column) -> DataFrame:
    return file_scan.select(
        F.col("_metadata.file_path").alias("file"),
        F.col("_metadata.file_block_start").alias("block"),
        F.monotonically_increasing_id().alias("index"),
        line.alias("line"),
    )


def _read_in_python(spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
    """Read each of `files` sequentially in a Python worker, as a single block."""

    def read_files(index_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for file in (files[index] for batch in index_batches for index in batch["id"].to_pylist()):
            try:
                remaining_lines = file.iter_lines()
                while lines := list(islice(remaining_lines, _LINES_PER_BATCH)):
                    yield pa.record_batch({"file": [file.location] * len(lines), "line": lines})
            except READ_ERRORS as error:
                raise UserError(f"Cannot read {file.location}: {error}") from None

    file_indices = spark.range(len(files), numPartitions=min(len(files), _MAX_TASKS))
    return file_indices.mapInArrow(read_files, "file string, line string").withColumns(
        {"block": F.lit(0).cast("long"), "index": F.monotonically_increasing_id()}
    )
