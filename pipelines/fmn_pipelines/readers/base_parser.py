"""The interface of log parsers, the schema of parsed rows, and shared column expressions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from fmn.events.scope import MAX_SCOPE_LENGTH
from fmn_pipelines.readers.files import LogFile
from fmn_pipelines.readers.timestamps import TIME_OF_DAY_PATTERN, TimestampParser
from fmn_pipelines.rejection_reasons import MALFORMED, NOT_DATA
from fmn_pipelines.spark.id_columns import (
    STORED_ID_COLUMNS,
    is_placeholder,
    normalize_id_column,
    strip_whitespace,
)
from fmn_schemas.sessions import RESULT, SHOWN_SUGGESTION


def to_spark_type(arrow_type: pa.DataType) -> str:
    """Return the Spark DDL string for `arrow_type`."""
    return from_arrow_type(arrow_type).simpleString()


RESULTS_TYPE = to_spark_type(pa.list_(RESULT))
PROFILE_TYPE = "map<string, string>"
# An epoch time, or a timestamp that ends with a UTC offset.
_ABSOLUTE_TIME_PATTERN = r"^(?:1\d{9}(?:\d{3})*(?:\.\d+)?$|.*+(?<=Z|[+-]\d\d:?\d\d))"
NULL_MARKERS = (
    *(r"\N", "NULL", "(null)", "<null>", "<NA>", "#N/A", "NaN", "[object Object]"),
    *("(not set)", "(not provided)", "(other)"),
)
"""What databases, spreadsheets and analytics tools write for a missing query, in exact case."""
ROUNDED_ID_PATTERN = r"^\d(?:[.,]\d{1,9})?[Ee]\+[1-9]\d+$"
"""A long id as a spreadsheet saves it, such as `1.23457E+15`. Many ids give the same value."""
_FIELD_TYPES = {
    "parse_error": "string",  # the parser's rejection reason
    **dict.fromkeys(STORED_ID_COLUMNS, "string"),
    "written_time": "string",
    "raw_query": "string",
    "results": RESULTS_TYPE,
    "rank": "int",  # orders the results in logs with one result per row
    "result_count": "long",
    "converted": "boolean",
    "suggestions": to_spark_type(pa.list_(SHOWN_SUGGESTION)),
    "profile": PROFILE_TYPE,
    "request_id": "string",
    "scope": "string",
    "agent": "string",
}


@dataclass(frozen=True, kw_only=True)
class LogParser(ABC):
    """The parser of a log file. Files whose parsers are equal are read in one scan."""

    timestamp_parser: TimestampParser
    encoding: str | None = None
    """Overrides both the detected encoding and `input.encoding`, if the format determines it."""

    @property
    @abstractmethod
    def columns(self) -> dict[str, str]:
        """For display: the source of each role, such as `user`, `time` and `query`."""

    @property
    def unused_columns(self) -> Sequence[str]:
        """For display: the sampled columns that have no role."""
        return ()

    @property
    def notes(self) -> Sequence[str]:
        """The defects that the sample shows, which lose data but do not stop a run."""
        return ()

    @property
    def is_independent(self) -> bool:
        """Whether a file's rows are independent of the log's other files."""
        return True

    @abstractmethod
    def parse_files(self, spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
        """Return one row for each line of `files`, built with `conform_to_schema`."""


def conform_to_schema(lines: DataFrame, **fields: Column) -> DataFrame:
    """Project the scanned `lines` to the parsed schema. Columns not in `fields` are null."""
    unknown_fields = fields.keys() - _FIELD_TYPES.keys()
    assert not unknown_fields, f"Unknown fields: {sorted(unknown_fields)}"
    rows = lines.select(
        "file",
        "block",
        "index",
        "line",
        *(
            fields.get(name, F.lit(None)).cast(spark_type).alias(name)
            for name, spark_type in _FIELD_TYPES.items()
        ),
    )
    malformed_line = F.when(F.col("parse_error") == MALFORMED, F.col("line"))
    ids = {name: normalize_id_column(F.col(name)) for name in STORED_ID_COLUMNS}
    scope = parse_label(F.col("scope"))
    return rows.withColumns({"record": malformed_line, "scope": scope, **ids}).drop("line")


def add_time_columns(rows: DataFrame, timestamp_parser: TimestampParser) -> DataFrame:
    """Add `time`, `dateless` and `zoneless` to `rows`, applying `timestamp_parser`."""
    raw_time = F.col("written_time")
    lacks_date = (F.octet_length(raw_time) < 19) & raw_time.rlike(TIME_OF_DAY_PATTERN)
    is_utc = timestamp_parser.timezone == "UTC"
    lacks_timezone = ~raw_time.rlike(_ABSOLUTE_TIME_PATTERN) if is_utc else F.lit(False)
    timestamp = timestamp_parser.parse_column(raw_time)
    return rows.withColumns({"time": timestamp, "dateless": lacks_date, "zoneless": lacks_timezone})


def build_json_rejection_reason() -> Column:
    """Return the rejection reason for rows of `scan.read_records`. Callers can chain `when`."""
    is_blank_or_comment = F.col("line").rlike(r"^\s*(?:$|#|//)")
    return F.when(is_blank_or_comment, NOT_DATA).when(F.col("is_corrupt"), MALFORMED)


def build_struct(struct_type: pa.StructType, **values: Column) -> Column:
    """Build a `struct_type` from `values` by field name. A missing or invalid value is null."""
    unknown_fields = values.keys() - set(struct_type.names)
    assert not unknown_fields, f"Unknown fields: {sorted(unknown_fields)}"
    return F.struct(
        *(
            values.get(field.name, F.lit(None))
            .try_cast(from_arrow_type(field.type))
            .alias(field.name)
            for field in struct_type
        )
    )


def build_result(**values: Column) -> Column:
    """Build a `RESULT` struct from `values` by field name. Empty strings become null."""
    non_empty_strings = {
        field.name: F.nullif(values[field.name].cast("string"), F.lit(""))
        for field in RESULT
        if field.name in values and pa.types.is_string(field.type)
    }
    if "category" in values:
        non_empty_strings["category"] = parse_label(values["category"])
    return build_struct(RESULT, **values | non_empty_strings)


def parse_label(value: Column) -> Column:
    """Strip the scope or category `value`. It is null if blank, a database's null, or too long.

    Unlike an id, it may be `0` or `NA`: a store's number or a region.
    """
    label = strip_whitespace(value)
    is_null = F.lower(label).isin("", "-", "null", "\\n")
    return F.when(~is_null & (F.length(label) <= MAX_SCOPE_LENGTH), label)


def nullify_placeholder(value: Column) -> Column:
    """Strip `value`, and replace a placeholder such as `null` or `-` with null.

    Do not apply this to queries, since `null` is a valid query.
    """
    stripped_value = strip_whitespace(value)
    return F.when(~is_placeholder(stripped_value), stripped_value)


def parse_id(cell: Column) -> Column:
    """Strip `cell`, and expand `1.2345678E7`, as Spark prints a large id of type double."""
    is_scientific = cell.contains("E") & cell.rlike(r"^[1-9]\.\d+E(?:[7-9]|1[0-5])$")
    integer_id = cell.try_cast("decimal(16, 0)").cast("string")
    return F.when(is_scientific, integer_id).otherwise(strip_whitespace(cell))


def nullify_rounded_id(cell: Column) -> Column:
    """Replace an id in `cell` that a spreadsheet has rounded with null."""
    return F.when(~(cell.contains("+") & cell.rlike(ROUNDED_ID_PATTERN)), cell)


def map_id_fields(user_setting: str | None, device_field: str) -> tuple[tuple[str, str], ...]:
    """Return `(id column, field name)` pairs for a format with `user_id` and `device_field`.

    `device_field` holds anonymous ids, unless `user_setting` (`input.user`) names it.
    """
    if user_setting == device_field:
        return ("account_id", device_field), ("erasure_id", "user_id")
    return ("account_id", "user_id"), ("anonymous_id", device_field)


def describe_id_fields(id_fields: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Return `id_fields`, from `map_id_fields`, keyed by setting name for `LogParser.columns`."""
    return {"user" if column == "account_id" else column: field for column, field in id_fields}
