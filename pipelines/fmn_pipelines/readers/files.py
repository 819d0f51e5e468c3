"""Finds the files of a log, and reads each as lines of text without Spark."""

import csv
import glob
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from python_calamine import CalamineError, CalamineWorkbook

from fmn.errors import UserError
from fmn.storage import filesystem
from fmn_pipelines.readers.csv_parser import CsvDialect

READ_ERRORS = (OSError, ValueError, CalamineError, pa.ArrowException)
_CODEC_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_IGNORED_FILE_PATTERN = re.compile(
    r"(^|/)([._]|~\$)|(^|/)readme[^/]*$|\.(md|pdf|png|jpg|ini|db|toml)$", re.I
)
# Spark skips or misreads hidden files, and paths with glob characters, colons or the suffix .zst.
_SPARK_READABLE_PATH_PATTERN = re.compile(r"[^:*?\[\]{}\\]*/[^._][^/:*?\[\]{}\\]*(?<!\.zst)")


@dataclass(frozen=True)
class LogFile:
    """One file of a log, and the options for reading it that format detection sets."""

    location: str
    """An absolute path, or a URI such as hdfs:// or s3a://."""
    file_format: Literal["lines", "json-array", "workbook", "parquet"] = "lines"
    encoding: str = "utf-8"
    sheet: str | None = None
    multiline_dialect: CsvDialect | None = None
    """Set if quoted cells may span lines."""
    parquet_schema: pa.Schema | None = None
    """Set for a Parquet file whose types Spark reads correctly."""
    exploded_field: str | None = None
    """Set if each element of this JSON array is a row."""

    @property
    def uri(self) -> str:
        """The location as a Hadoop URI."""
        return filesystem.to_hadoop_uri(filesystem.parse_path(self.location))

    @property
    def is_spark_readable(self) -> bool:
        """Whether Spark's native readers, which split a large file among tasks, can be used."""
        suffix = PurePosixPath(self.location).suffix
        path = re.sub(r"^\w+://[^/]*", "", self.location)
        return (
            (self.file_format == "lines" or self.parquet_schema is not None)
            and self.encoding.lower() in ("utf-8-sig", "utf-8", "utf8")
            and self.multiline_dialect is None
            and self.exploded_field is None
            and suffix == suffix.lower()  # Spark misreads an upper-case suffix
            and _SPARK_READABLE_PATH_PATTERN.fullmatch(path) is not None
        )

    @property
    def size(self) -> int:
        """The stored size in bytes."""
        return filesystem.get_file_info(filesystem.parse_path(self.location)).size

    def open_stream(self) -> Any:
        """Open the file as a binary stream, decompressed according to its suffix."""
        file_system, path = filesystem.resolve_filesystem(filesystem.parse_path(self.location))
        if codec := _CODEC_BY_SUFFIX.get(PurePosixPath(path).suffix.lower()):
            return file_system.open_input_stream(path, compression=codec)
        return file_system.open_input_file(path)

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines. Workbook rows are tab-separated, and other records are JSON lines."""
        lines = self._iter_stored_lines()
        return explode_lines(lines, self.exploded_field) if self.exploded_field else lines

    def _iter_stored_lines(self) -> Iterator[str]:
        with self.open_stream() as stream:
            if self.file_format == "workbook":
                workbook = CalamineWorkbook.from_filelike(stream)
                yield from read_sheet_lines(workbook, self.sheet or "")
            elif self.file_format == "json-array":
                yield from map(json.dumps, json.load(self.decode_stream(stream)))
            elif self.file_format == "parquet":
                for batch in pq.ParquetFile(stream).iter_batches(1000):
                    rows = batch.to_pylist(maps_as_pydicts="lossy")
                    yield from (json.dumps(row, default=str) for row in rows)
            else:
                lines = (line.rstrip("\n") for line in self.decode_stream(stream))
                dialect = self.multiline_dialect
                yield from dialect.join_multiline_records(lines) if dialect else lines

    def decode_stream(self, stream: IO[bytes]) -> IO[str]:
        """Decode `stream` with the file's encoding. Invalid bytes become U+FFFD."""
        return io.TextIOWrapper(stream, self.encoding, errors="replace")


def explode_lines(lines: Iterable[str], field_name: str) -> Iterator[str]:
    """Yield each of the JSON `lines` once for each element of its array `field_name`.

    The element replaces the array. A line without such elements is unchanged.
    """
    for line in lines:
        try:
            record = json.loads(line.removeprefix("\ufeff"))
            elements = record[field_name]
        except ValueError, LookupError, TypeError, RecursionError:
            elements = None
        if elements and isinstance(elements, list):
            yield from (json.dumps(record | {field_name: element}) for element in elements)
        else:
            yield line


def find_files(logs: Sequence[str]) -> list[LogFile]:
    """Return the distinct files in `logs` (paths, URIs, directories or globs), sorted by path."""
    locations = {location for log in logs for location in _expand_log_argument(str(log))}
    return [LogFile(location) for location in sorted(locations)]


def _expand_log_argument(log: str) -> list[str]:
    if "://" in log:
        if isinstance(uri := filesystem.parse_path(log), filesystem.RemotePath) and uri.options:
            raise UserError(
                f"Spark cannot use the options in the log URI {log}. Set AWS_ENDPOINT_URL and "
                "spark.hadoop.fs.s3a.endpoint instead."
            )
        locations = [log]
    else:
        path = Path(log).expanduser()
        matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        locations = [os.path.abspath(match) for match in matches]  # noqa: PTH100
    if not locations:
        raise UserError(f"There is no file or directory {log}.")
    if not (files := [file for location in locations for file in _list_log_files(location)]):
        raise UserError(f"There are no log files in {log}.")
    return files


def _list_log_files(location: str) -> list[str]:
    path = filesystem.parse_path(location)
    file_type = filesystem.get_file_info(path).type
    if file_type == fs.FileType.NotFound:
        raise UserError(f"There is no file or directory {location}.")
    if file_type == fs.FileType.File:
        return [location]
    if file_type != fs.FileType.Directory:
        raise UserError(f"{location} is a pipe or a device. Save the log to a file first.")
    return [
        f"{location.rstrip('/')}/{name}"
        for name in filesystem.list_files(path)
        if not _IGNORED_FILE_PATTERN.search(name)
    ]


def read_sheet_lines(
    workbook: CalamineWorkbook, sheet: str, max_rows: int | None = None
) -> list[str]:
    """Return up to `max_rows` rows of `sheet` in `workbook`, as tab-separated lines."""
    worksheet = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
    rows = worksheet.to_python(skip_empty_area=False, nrows=max_rows)
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue().split("\n")[:-1]


def _format_cell(value: object) -> str:
    # A workbook stores every number as a float, including ids and epoch times.
    is_integer = isinstance(value, float) and value.is_integer()
    return re.sub("[\r\n]+", " ", f"{value:.0f}" if is_integer else str(value))
