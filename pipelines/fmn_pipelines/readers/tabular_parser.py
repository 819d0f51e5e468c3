"""Parsers for logs whose rows have columns: delimited text, JSON, and lines with a pattern."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn_pipelines.readers import cell_values, scan, urls
from fmn_pipelines.readers.base_parser import (
    LogParser,
    build_json_rejection_reason,
    conform_to_schema,
    nullify_placeholder,
    nullify_rounded_id,
    parse_id,
)
from fmn_pipelines.readers.client_addresses import select_client_address
from fmn_pipelines.readers.csv_parser import CsvDialect
from fmn_pipelines.readers.files import LogFile
from fmn_pipelines.readers.role_detection import TableMapping
from fmn_pipelines.readers.timestamps import TIME_OF_DAY_PATTERN
from fmn_pipelines.rejection_reasons import MALFORMED, NOT_A_SEARCH, NOT_DATA

ID_COLUMN_BY_ROLE = {
    "user": "account_id",
    "anonymous_id": "anonymous_id",
    "session": "session_id",
    "address": "address",
}
_FAILED_STATUS_PATTERN = r"^(?:[145]\d\d|000)$"
# Taking a completion is a search, and requesting or seeing one is not.
_COMPLETION_EVENT_PATTERN = (
    r"(?i)^(?!.*(?:click|select|submit|tap)).*(?:auto.?complete|suggest|type.?ahead)"
)


class ScannedTable(NamedTuple):
    """The `lines` of some files, and the expressions that split them."""

    lines: DataFrame
    rejection_reason: Column
    get_cell: Callable[[Any], Column]
    """Maps a `CellSource.column` to its text."""


@dataclass(frozen=True, kw_only=True)
class TabularParser(LogParser):
    """A parser that extracts one string cell per role, and converts the cells to fields."""

    mapping: TableMapping

    @property
    def columns(self) -> dict[str, str]:
        return {
            role: source.name or f"column {source.label}" for role, source in self.mapping.sources
        }

    @property
    def unused_columns(self) -> Sequence[str]:
        return self.mapping.unused_columns

    @property
    def notes(self) -> Sequence[str]:
        return self.mapping.notes

    @property
    def time_samples(self) -> Sequence[str]:
        """The raw timestamps in the file's sample."""
        return self.mapping.time_samples

    @property
    def is_independent(self) -> bool:
        # An ambiguous date order is inferred from all files.
        return self.timestamp_parser.find_ambiguous_date(self.time_samples) is None

    @abstractmethod
    def scan_table(self, spark: SparkSession, files: Sequence[LogFile]) -> ScannedTable:
        """Read the lines of `files`."""

    def parse_files(self, spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
        """Parse `files` with `scan_table` and `parse_fields`."""
        lines, rejection_reason, get_cell = self.scan_table(spark, files)
        cells = {
            role: source.extract_value(get_cell(source.column), self.mapping.url_encoding)
            for role, source in self.mapping.sources
        }
        if self.mapping.proxy_count is not None:
            address_cells = [cells[role] for role in ("forwarded_for", "address") if role in cells]
            cells["address"] = select_client_address(address_cells, self.mapping.proxy_count)
        for role in self.mapping.id_roles:
            cells[role] = nullify_rounded_id(cells[role])
        # The converters refer to a cell many times, which would copy its expression in the plan.
        aliases = {role: f"cell_{index}" for index, role in enumerate(cells)}
        lines = lines.withColumns({aliases[role]: cell for role, cell in cells.items()})
        cells = {role: F.col(alias) for role, alias in aliases.items()}
        for condition in self._list_non_search_conditions(cells):
            rejection_reason = rejection_reason.when(condition, NOT_A_SEARCH)
        return conform_to_schema(lines, parse_error=rejection_reason, **self.parse_fields(cells))

    def parse_fields(self, cells: dict[str, Column]) -> dict[str, Column]:
        """Convert `cells`, keyed by role, to the fields of `conform_to_schema`."""
        mapping, query, raw_time = self.mapping, cells["query"], F.trim(cells["time"])
        if "date" in cells:
            raw_date = F.regexp_replace(F.trim(cells["date"]), "[ T]00:00:00.*", "")
            with_date = F.concat(raw_date, F.lit(" "), raw_time)
            raw_time = F.when(raw_time.rlike(TIME_OF_DAY_PATTERN), with_date).otherwise(raw_time)
        if mapping.may_be_url_encoded:
            query = urls.decode_if_encoded(query, mapping.url_encoding, mapping.has_plus_spaces)
        fields = {"written_time": raw_time, "raw_query": query}
        fields |= {
            column: parse_id(cells[role])
            for role, column in (ID_COLUMN_BY_ROLE | {"login": "erasure_id"}).items()
            if role in cells
        }
        # A column named `results` may hold either the list of results or their count.
        if count_roles := [role for role in ("result_count", "results") if role in cells]:
            fields["result_count"] = F.coalesce(
                *(cell_values.parse_count(cells[role]) for role in count_roles)
            )
        converters = {
            "request_id": nullify_placeholder,
            "agent": nullify_placeholder,
            "scope": parse_id,
            "converted": cell_values.parse_boolean,
            "suggestions": cell_values.parse_suggestions,
        }
        fields |= {
            role: convert(cells[role]) for role, convert in converters.items() if role in cells
        }
        return fields | {
            "results": cell_values.parse_results(cells, mapping.has_decimal_comma),
            "profile": cell_values.parse_profile(cells),
        }

    def _list_non_search_conditions(self, cells: dict[str, Column]) -> list[Column]:
        """Return the conditions on `cells` that each mark a row as another event or request."""
        query, query_source = cells["query"], dict(self.mapping.sources)["query"]
        conditions = []
        if query_source.keys or query_source.parameters:
            conditions.append(query.isNull())
        if self.mapping.null_markers:
            conditions.append(F.trim(query).isin(*self.mapping.null_markers))
        if "url" in cells:
            url = F.concat_ws("?", *(cells[role] for role in ("path", "url") if role in cells))
            conditions.append(url.rlike(urls.NON_SEARCH_URL_PATTERN))
        patterns = {"status": _FAILED_STATUS_PATTERN, "event": _COMPLETION_EVENT_PATTERN}
        return conditions + [
            cells[role].rlike(pattern) for role, pattern in patterns.items() if role in cells
        ]


@dataclass(frozen=True, kw_only=True)
class DelimitedParser(TabularParser):
    """Parses delimited text, and workbooks, whose rows are read as tab-separated lines."""

    dialect: CsvDialect
    header_lines: tuple[str, ...] = ()
    """The header and any title lines above it. They are skipped wherever they recur."""
    is_multiline: bool = False
    """Whether quoted cells may span lines."""

    def scan_table(self, spark: SparkSession, files: Sequence[LogFile]) -> ScannedTable:
        """Split the lines of `files`. A line with missing or extra cells is malformed."""
        dialect, line, cells = self.dialect, F.col("line"), F.col("cells")
        if self.is_multiline:
            files = [replace(file, multiline_dialect=dialect) for file in files]
        is_blank = line.rlike(f'^[\\s"{re.escape(dialect.separator)}]*$')
        min_cell_count = 1 + max(
            int(source.column) for role, source in self.mapping.sources if role in ("time", "query")
        )
        extra_text = F.trim(F.concat_ws("", F.slice(cells, dialect.column_count + 1, 100)))
        has_extra_cells = (F.size(cells) > dialect.column_count) & (extra_text != "")
        is_malformed = (
            (F.size(cells) < min_cell_count) | has_extra_cells | dialect.is_truncated(line)
        )
        is_skipped = is_blank | line.isin(*self.header_lines, "")
        rejection_reason = F.when(is_skipped, NOT_DATA).when(is_malformed, MALFORMED)
        lines = scan.read_lines(spark, files).withColumn("cells", dialect.split_cells(line))
        return ScannedTable(lines, rejection_reason, lambda index: F.get(cells, index))


@dataclass(frozen=True, kw_only=True)
class JsonParser(TabularParser):
    """Parses JSON objects, and Parquet rows, which are read as JSON lines."""

    def scan_table(self, spark: SparkSession, files: Sequence[LogFile]) -> ScannedTable:
        """Read the mapped top-level fields of the records in `files`, as strings."""
        field_types = {str(source.column): "string" for _, source in self.mapping.sources}
        lines = scan.read_records(spark, files, field_types)
        return ScannedTable(lines, build_json_rejection_reason(), F.col("fields").getField)


@dataclass(frozen=True, kw_only=True)
class PatternParser(TabularParser):
    """Parses lines whose columns are the groups of a regular expression."""

    pattern: str
    mismatch_reason: str = MALFORMED
    """The rejection reason of a line that does not match `pattern`."""

    def scan_table(self, spark: SparkSession, files: Sequence[LogFile]) -> ScannedTable:
        """Match the lines of `files`. Blank lines and comments are not data."""
        line = F.col("line")
        rejection_reason = F.when(line.rlike(r"^\s*(?:#|$)"), NOT_DATA).when(
            ~line.rlike(self.pattern), self.mismatch_reason
        )
        return ScannedTable(
            scan.read_lines(spark, files),
            rejection_reason,
            lambda index: F.regexp_extract(line, self.pattern, index + 1),
        )
