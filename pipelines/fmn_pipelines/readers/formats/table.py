"""The fallback format: any table whose columns have common names or are given in the settings."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.base_parser import LogParser
from fmn_pipelines.readers.cell_source import CellSource, collect_columns
from fmn_pipelines.readers.column_mapping import score_header
from fmn_pipelines.readers.csv_parser import CsvDialect, split_line
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.role_detection import detect_mapping
from fmn_pipelines.readers.tabular_parser import DelimitedParser, JsonParser
from fmn_pipelines.readers.timestamps import TimestampParser

_SEPARATORS = "\t,;|\x01\x1f^~，"
_MAX_HEADER_LINES = 30
_MAX_SAMPLE_ROWS = 500
_OPTIONAL_EVENT_ROLES = ("results", "suggestions", "result_count", "converted", "profile", "scope")


def matches(sample: FileSample) -> bool:
    """Accept every `sample`, since this format is tried last."""
    return True


def reading(sample: FileSample, settings: InputSettings) -> LogParser:
    """Create a JSON or delimited parser for `sample`. `settings` override what is detected."""
    timestamp_parser = TimestampParser(settings.timezone, settings.time_format, settings.date_order)
    create_parser = _create_json_parser if sample.records else _create_delimited_parser
    return create_parser(sample, settings, timestamp_parser)


def _create_json_parser(
    sample: FileSample, settings: InputSettings, timestamp_parser: TimestampParser
) -> JsonParser:
    columns = collect_columns(
        {CellSource(key, key): value for key, value in record.items()} for record in sample.records
    )
    mapping = detect_mapping(columns, settings, sample.file.encoding)
    # An event's optional fields may first appear after the sample.
    unsampled_sources = [
        (role, CellSource(role, role))
        for role in _OPTIONAL_EVENT_ROLES
        if role not in dict(mapping.sources) and CellSource(role, role) not in columns
    ]
    mapping = replace(mapping, sources=(*mapping.sources, *unsampled_sources))
    return JsonParser(timestamp_parser=timestamp_parser, mapping=mapping)


def _create_delimited_parser(
    sample: FileSample, settings: InputSettings, timestamp_parser: TimestampParser
) -> DelimitedParser:
    is_workbook = sample.file.file_format == "workbook"
    separators = "\t" if is_workbook else settings.separator or _SEPARATORS
    named_header = _find_header_by_names(sample, separators, settings)
    separator, data_start = named_header or _find_data_by_time_column(sample, separators, settings)
    header = sample.lines[data_start - 1] if data_start else ""
    column_names = split_line(header, separator) if separator in header else []
    data_lines = sample.lines[data_start:]
    column_count = len(column_names) or _infer_column_count(data_lines, separator)
    dialect = CsvDialect(separator, column_count)
    sources = [
        CellSource(name, index) for index, name in enumerate(column_names or [""] * column_count)
    ]
    records = islice(dialect.join_multiline_records(data_lines), _MAX_SAMPLE_ROWS)
    rows = (dict(zip(sources, split_line(line, separator), strict=False)) for line in records)
    return DelimitedParser(
        timestamp_parser=timestamp_parser,
        dialect=dialect,
        mapping=detect_mapping(collect_columns(rows, sources), settings, sample.file.encoding),
        header_lines=tuple(sample.lines[:data_start]),
        # The sample has no blank lines, so an empty one is the continuation of a joined record.
        is_multiline=settings.multiline or "" in dialect.join_multiline_records(data_lines),
    )


def _infer_column_count(lines: list[str], separator: str) -> int:
    """Return the largest frequent cell count in `lines`, since a row may omit trailing cells."""
    frequencies = Counter(len(split_line(line, separator)) for line in lines[:_MAX_SAMPLE_ROWS])
    return max(
        cell_count
        for cell_count, frequency in frequencies.items()
        if 10 * frequency >= max(frequencies.values())
    )


def _find_header_by_names(
    sample: FileSample, separators: str, settings: InputSettings
) -> tuple[str, int] | None:
    """Return the separator and the index of the first data line, or None if no header matches."""
    scores = {
        (separator, line_number): score_header(split_line(line, separator), settings)
        for line_number, line in enumerate(sample.lines[:_MAX_HEADER_LINES], 1)
        for separator in separators
        if separator in line
    }
    return max(scores, key=scores.__getitem__) if any(scores.values()) else None


def _find_data_by_time_column(
    sample: FileSample, separators: str, settings: InputSettings
) -> tuple[str, int]:
    """Return the separator and the index of the first line with a time in column `input.time`."""
    if not (settings.time and settings.time.isdecimal()):
        raise UserError(
            "no header names its user, time and query columns. Set input.user, input.time and "
            "input.query to their names or 1-based numbers. If the separator is not a tab, comma, "
            "semicolon or vertical bar, set input.separator. "
            f"The first line is {sample.lines[0][:100]!r}"
        )
    separator = separators if len(separators) == 1 else _sniff_separator(sample, separators)
    time_index = int(settings.time) - 1
    for line_index, line in enumerate(sample.lines[:_MAX_HEADER_LINES]):
        time_cell = "".join(split_line(line, separator)[time_index : time_index + 1])
        if re.search(r"\d\D*\d", time_cell):
            return separator, line_index
    raise UserError(f"input.time is {settings.time}, but that column contains no timestamps.")


def _sniff_separator(sample: FileSample, separators: str) -> str:
    # Quoted text is removed, since a single stray quote would mislead the sniffer.
    unquoted_text = "\n".join(
        re.sub('"[^"]*"|["\']', "", line) for line in sample.lines[:_MAX_SAMPLE_ROWS]
    )
    sniffer = csv.Sniffer()
    sniffer.preferred = list(separators)
    try:
        return sniffer.sniff(unquoted_text, separators).delimiter
    except csv.Error:
        raise UserError("its separator cannot be detected. Set input.separator.") from None
