"""Detects the format of each file of a log, and parses all files into one DataFrame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers import scan
from fmn_pipelines.readers.base_parser import LogParser, add_time_columns
from fmn_pipelines.readers.file_sample import FileSample, read_sample
from fmn_pipelines.readers.files import LogFile, find_files
from fmn_pipelines.readers.formats import LOG_FORMATS
from fmn_pipelines.readers.tabular_parser import TabularParser


@dataclass(frozen=True)
class FileGroup:
    """The `files` that have the same log format and equal parsers."""

    log_format: str
    """The log format: a key of `LOG_FORMATS`."""
    parser: LogParser
    files: Sequence[LogFile]


def detect_log_formats(logs: Sequence[str], settings: InputSettings) -> list[FileGroup]:
    """Apply `detect_file_formats` to the files in `logs`. Raises `UserError` if all are empty."""
    if not (groups := detect_file_formats(find_files(logs), settings)):
        raise UserError(f"The log is empty: {', '.join(map(str, logs))}.")
    return groups


def detect_file_formats(files: Sequence[LogFile], settings: InputSettings) -> list[FileGroup]:
    """Group the non-empty `files` by log format and parser, which `settings` can override.

    This reads only a sample of each file, and does not start Spark.
    """
    if settings.layout and settings.layout not in LOG_FORMATS:
        raise UserError(
            f"input.layout must be one of {', '.join(LOG_FORMATS)}, not '{settings.layout}'."
        )
    grouped_files = defaultdict(list)
    for file in files:
        try:
            sample = read_sample(file, settings)
            if sample.lines:
                log_format = _select_log_format(sample, settings)
                parser = _create_parser(sample, log_format, settings)
                encoding = parser.encoding or sample.file.encoding
                grouped_files[log_format, parser].append(replace(sample.file, encoding=encoding))
        except UserError as error:
            raise UserError(f"Cannot read {file.location}: {error}") from None
    return [
        FileGroup(log_format, parser, group_files)
        for (log_format, parser), group_files in grouped_files.items()
    ]


def list_parser_notes(groups: Sequence[FileGroup]) -> list[str]:
    """Return the notes of the parsers of `groups`, each with the first file that it is about."""
    locations = {
        note: group.files[0].location for group in groups[::-1] for note in group.parser.notes
    }
    return [f"{location}: {note}" for note, location in locations.items()]


def sum_file_sizes(groups: Sequence[FileGroup]) -> int:
    """Return the total size in bytes of the files in `groups`."""
    return sum(file.size for group in groups for file in group.files)


def read_log(spark: SparkSession, groups: Sequence[FileGroup]) -> DataFrame:
    """Return one parsed row for each line of each file in `groups`."""
    frames_by_timestamp_parser = defaultdict(list)
    for group in groups:
        parser = group.parser
        rows, timestamp_parser = parser.parse_files(spark, group.files), parser.timestamp_parser
        if isinstance(parser, TabularParser):
            raw_times = rows.select("written_time")
            timestamp_parser = timestamp_parser.resolve_format(raw_times, parser.time_samples)
        frames_by_timestamp_parser[timestamp_parser].append(rows)
    return scan.union_frames(
        add_time_columns(scan.union_frames(frames), timestamp_parser)
        for timestamp_parser, frames in frames_by_timestamp_parser.items()
    )


def _select_log_format(sample: FileSample, settings: InputSettings) -> str:
    detected_format = next(name for name, module in LOG_FORMATS.items() if module.matches(sample))
    if detected_format == "events":
        return detected_format
    if detected_format == "sogou-2011" and (settings.user or settings.time or settings.query):
        detected_format = "table"
    return settings.layout or detected_format


def _create_parser(sample: FileSample, log_format: str, settings: InputSettings) -> LogParser:
    # An encoding error takes precedence, since a wrong encoding also corrupts the column names.
    try:
        parser: LogParser = LOG_FORMATS[log_format].reading(sample, settings)
    except UserError:
        if not (sample.has_wrong_encoding or sample.has_undecodable_header):
            raise
    else:
        if parser.encoding or not sample.has_wrong_encoding or settings.encoding == "utf-8":
            return parser
    raise UserError(
        f"it is not {sample.file.encoding.removesuffix('-sig')} text. Set input.encoding to its "
        "encoding: for example utf-8, gb18030 (which covers GBK), big5 or cp1252."
    )
