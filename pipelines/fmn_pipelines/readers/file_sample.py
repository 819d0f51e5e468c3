"""Samples the start of a log file, for format detection."""

import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.column_mapping import score_header
from fmn_pipelines.readers.csv_parser import split_line
from fmn_pipelines.readers.files import READ_ERRORS, LogFile, explode_lines, read_sheet_lines

_MAX_SAMPLE_BYTES = 2**20
_MAX_SAMPLE_RECORDS = 1000
_REPLACEMENT_CHARACTER = "\ufffd"
_PARQUET_SIGNATURE = b"PAR1"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class FileSample:
    """The start of `file`, which carries the detected file format and encoding."""

    file: LogFile
    lines: list[str] = field(default_factory=list)
    """The non-blank lines."""
    raw_bytes: bytes = b""
    """The decompressed bytes of `lines`, for plain text files only."""

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The parsed JSON objects. Empty unless at least half of the lines are JSON objects."""
        lines, records = self.lines[:_MAX_SAMPLE_RECORDS], []
        for line in lines:
            with suppress(ValueError, RecursionError):
                records += [json.loads(line)] if line.lstrip().startswith("{") else []
        return records if 2 * len(records) >= len(lines) else []

    @property
    def has_wrong_encoding(self) -> bool:
        """Whether decoding errors are too frequent to come from a few corrupt rows."""
        undecodable_count = sum(_REPLACEMENT_CHARACTER in line for line in self.lines)
        non_ascii_count = sum(not line.isascii() for line in self.lines)
        return undecodable_count > max(1, non_ascii_count / 2, len(self.lines) / 100)

    @property
    def has_undecodable_header(self) -> bool:
        """Whether any of the first three lines has a decoding error."""
        return any(_REPLACEMENT_CHARACTER in line for line in self.lines[:3])

    def matches_most_lines(self, pattern: str) -> bool:
        """Test whether the regular expression `pattern` matches most of the first 100 lines."""
        lines = self.lines[:100]
        return 2 * sum(re.match(pattern, line) is not None for line in lines) > len(lines)


def read_sample(file: LogFile, settings: InputSettings) -> FileSample:
    """Sample `file`, detecting its file format, and its encoding unless `settings` give one."""
    sample, field_name = _sample_file(file, settings), settings.explode
    if not field_name or not any(field_name in record for record in sample.records):
        return sample
    lines = list(explode_lines(sample.lines, field_name))
    return FileSample(replace(sample.file, exploded_field=field_name), lines)


def _sample_file(file: LogFile, settings: InputSettings) -> FileSample:
    try:
        with file.open_stream() as stream:
            raw_bytes = stream.read(_MAX_SAMPLE_BYTES)
        if raw_bytes.startswith(_PARQUET_SIGNATURE):
            return _sample_parquet(file, settings)
        if raw_bytes.startswith(_WORKBOOK_SIGNATURES):
            return _sample_workbook(file, settings)
        # `json.detect_encoding` interprets the byte-order mark: UTF-8, UTF-16 or UTF-32.
        encoding = settings.encoding or json.detect_encoding(raw_bytes)
        return _sample_text(replace(file, encoding=encoding), raw_bytes)
    except READ_ERRORS as error:
        raise UserError(f"it is corrupt or in an unsupported format: {error}") from None


def _sample_text(file: LogFile, raw_bytes: bytes) -> FileSample:
    text = file.decode_stream(io.BytesIO(raw_bytes)).read().removeprefix("\ufeff")
    if "\0" in text[:200] and _REPLACEMENT_CHARACTER in text[:200]:
        raise UserError("it is not text. A compressed log's name must end in .gz, .bz2 or .zst.")
    if re.match(r"\s*\[\s*[{\]]", text):
        return _sample_records(replace(file, file_format="json-array"))
    lines = text.split("\n")
    is_truncated = len(raw_bytes) == _MAX_SAMPLE_BYTES and len(lines) > 1
    complete_lines = lines[:-1] if is_truncated else lines
    return FileSample(file, [line for line in complete_lines if line.strip()], raw_bytes)


def _sample_records(file: LogFile) -> FileSample:
    return FileSample(file, list(islice(file.iter_lines(), _MAX_SAMPLE_RECORDS)))


def _sample_parquet(file: LogFile, settings: InputSettings) -> FileSample:
    with file.open_stream() as stream:
        schema = pq.read_schema(stream).remove_metadata()
    # Spark reads the naive nanosecond timestamps that pandas writes as epoch times, which are UTC.
    needs_python_reader = settings.timezone != "UTC" and pa.timestamp("ns") in schema.types
    parquet_schema = None if needs_python_reader else schema
    return _sample_records(replace(file, file_format="parquet", parquet_schema=parquet_schema))


def _sample_workbook(file: LogFile, settings: InputSettings) -> FileSample:
    with file.open_stream() as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
    lines_by_sheet = {
        sheet: [
            line for line in read_sheet_lines(workbook, sheet, _MAX_SAMPLE_RECORDS) if line.strip()
        ]
        for sheet in workbook.sheet_names
    }
    non_empty_sheets = [sheet for sheet, lines in lines_by_sheet.items() if lines]
    available_sheets = non_empty_sheets or list(lines_by_sheet)[:1]
    sheets_with_header = [
        sheet
        for sheet in available_sheets
        if any(score_header(split_line(line, "\t"), settings) for line in lines_by_sheet[sheet])
    ]
    sheets = [settings.sheet] if settings.sheet else sheets_with_header or available_sheets
    if len(sheets) != 1 or sheets[0] not in lines_by_sheet:
        raise UserError(f"set input.sheet to one of its sheets: {', '.join(available_sheets)}.")
    (sheet,) = sheets
    return FileSample(replace(file, file_format="workbook", sheet=sheet), lines_by_sheet[sheet])
