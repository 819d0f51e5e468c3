"""Splits a catalogue file into records, whether it is delimited text, JSON, Parquet or XML."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any
from xml.etree.ElementTree import iterparse

from fmn.errors import UserError
from fmn.settings.catalogue import CatalogueSettings
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.catalogue.columns import count_known_columns, map_columns
from fmn_pipelines.readers.cell_source import flatten_record
from fmn_pipelines.readers.csv_parser import CsvDialect, split_line
from fmn_pipelines.readers.file_sample import FileSample, read_sample
from fmn_pipelines.readers.files import LogFile

type Cells = Mapping[str, str]
type _Records = Iterator[tuple[str, Cells | None]]

_SEPARATORS = "\t,;|~^，"
_MAX_HEADER_LINES, _MAX_SAMPLE_RECORDS = 30, 1000
_FEED_ITEM_TAGS = ("item", "entry")


def iter_records(
    file: LogFile, settings: CatalogueSettings, required_roles: Sequence[str]
) -> _Records:
    """Yield the position of each record of `file`, and its cells by role, or None if malformed.

    `settings` and `required_roles` are passed to `map_columns`.
    """
    try:
        sample = read_sample(file, InputSettings(encoding=settings.encoding, sheet=settings.sheet))
    except UserError as error:
        raise UserError(str(error).replace("input.", "catalogue.")) from None
    if not sample.lines:
        return iter(())
    if sample.lines[0].lstrip().startswith("<"):
        return _map_objects(
            _iter_feed_items(sample.file, settings), "item", settings, required_roles
        )
    if settings.encoding != "utf-8" and (
        sample.has_wrong_encoding or sample.has_undecodable_header
    ):
        raise UserError(
            f"it is not {sample.file.encoding.removesuffix('-sig')} text. Set catalogue.encoding "
            "to its encoding: for example gb18030 (which covers GBK), big5 or cp1252."
        )
    if sample.records:
        return _map_objects(_iter_json_objects(sample.file), "record", settings, required_roles)
    if "title" in required_roles and _is_title_list(sample, settings):
        lines = enumerate(sample.file.iter_lines(), 1)
        return ((f"line {number}", {"title": line}) for number, line in lines if line.strip())
    return _iter_delimited_records(sample, settings, required_roles)


def _is_title_list(sample: FileSample, settings: CatalogueSettings) -> bool:
    """Return whether `sample` is a .txt file without a header, as `catalogue.txt` is."""
    return sample.file.location.endswith(".txt") and not any(
        count_known_columns(split_line(sample.lines[0], separator), settings)
        or "\t" in sample.lines[0]
        for separator in _SEPARATORS
    )


def _iter_delimited_records(
    sample: FileSample, settings: CatalogueSettings, required_roles: Sequence[str]
) -> _Records:
    separators = (
        "\t" if sample.file.file_format == "workbook" else settings.separator or _SEPARATORS
    )

    def score_header(option: tuple[str, str]) -> tuple[int, int]:
        names = split_line(*option)
        known_count = count_known_columns(names, settings)
        return known_count, len(names) if known_count else len(names) > 1

    header, separator = max(
        (
            (line, separator)
            for line in sample.lines[:_MAX_HEADER_LINES]
            for separator in separators
        ),
        key=score_header,
    )
    names = split_line(header, separator)
    indices, dialect = (
        map_columns(names, settings, required_roles),
        CsvDialect(separator, len(names)),
    )
    lines = enumerate(replace(sample.file, multiline_dialect=dialect).iter_lines(), 1)
    has_seen_header = False
    for line_number, raw_line in lines:
        if (line := raw_line.removeprefix("\ufeff")) == header:
            has_seen_header = True
        elif has_seen_header and any(cells := _split_record(line, dialect)):
            is_malformed = any(cells[len(names) :])
            cells += [""] * (len(names) - len(cells))
            record = None if is_malformed else {role: cells[i] for role, i in indices.items()}
            yield f"line {line_number}", record


def _split_record(line: str, dialect: CsvDialect) -> list[str]:
    """Split `line` as CSV, unless its quotes turn out to be text, as in an unquoted feed."""
    raw_cells = line.split(dialect.separator)
    if '"' not in line:
        return [cell.strip() for cell in raw_cells]
    for escaped_line in dict.fromkeys((line, line.replace('\\"', '""'))):
        if len(cells := split_line(escaped_line, dialect.separator)) == dialect.column_count:
            return cells
    return raw_cells if len(raw_cells) == dialect.column_count else cells


def _iter_json_objects(file: LogFile) -> Iterator[dict[str, Any] | None]:
    """Yield each line of `file` by dotted key path: empty if blank, and None if malformed."""
    for line in file.iter_lines():
        try:
            record = json.loads(line.removeprefix("\ufeff")) if line.strip() else {}
            yield {".".join(path): value for path, value in flatten_record(record).items()}
        except ValueError, AttributeError, RecursionError:
            yield None


def _iter_feed_items(file: LogFile, settings: CatalogueSettings) -> Iterator[dict[str, Any]]:
    """Yield the fields of each item of the RSS or Atom feed in `file`, without their namespaces."""
    with file.open_stream() as stream:
        for _, element in iterparse(file.decode_stream(stream) if settings.encoding else stream):
            if element.tag.rpartition("}")[2] in _FEED_ITEM_TAGS:
                # A repeated field keeps its first value, which Google also takes as the main one.
                yield {
                    field.tag.rpartition("}")[2]: field.text or field.get("href")
                    for field in reversed(element)
                }
                element.clear()


def _map_objects(
    objects: Iterator[dict[str, Any] | None],
    unit: str,
    settings: CatalogueSettings,
    required_roles: Sequence[str],
) -> _Records:
    """Yield the cells of `objects`, whose positions are counted in `unit`."""
    first_objects = list(islice(objects, _MAX_SAMPLE_RECORDS))
    names_by_role: dict[str, str] = {}
    known_names: dict[str, None] = {}

    def add_names(new_objects: Iterable[dict[str, Any] | None]) -> None:
        known_names.update(dict.fromkeys(name for item in new_objects for name in item or ()))
        names = list(known_names)
        for role, index in map_columns(names, settings, required_roles).items():
            names_by_role.setdefault(role, names[index])

    if first_objects:
        add_names(first_objects)
    for number, item in enumerate(chain(first_objects, objects), 1):
        if item is None:
            yield f"{unit} {number}", None
        elif item:
            # An optional field may first appear after the sample.
            if len(known_names) < _MAX_SAMPLE_RECORDS and not item.keys() <= known_names.keys():
                add_names([item])
            cells = {role: _format_value(item.get(name)) for role, name in names_by_role.items()}
            yield f"{unit} {number}", cells


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return " > ".join(map(_format_value, value))
    if isinstance(value, dict):
        return _format_value(value.get("name"))
    return "" if value is None else str(value)
