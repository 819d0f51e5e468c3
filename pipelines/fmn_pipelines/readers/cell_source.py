"""Locates a value in a row: a column, a JSON field nested in it, or a URL parameter of either."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn_pipelines.readers import urls

# The fields of these objects are not those of the search.
_OPAQUE_KEY_PATTERN = re.compile("(?i)profile|completions")


@dataclass(frozen=True)
class CellSource:
    """The value at `keys`, and then in the URL `parameters`, of a row's `column`."""

    name: str
    """As a setting spells it: `request.uri?q`. Empty for a column that has no header."""
    column: int | str
    """An index, or a top-level JSON key."""
    keys: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    """Alternative names of one parameter."""
    is_list: bool = False
    """Whether the value may be a JSON array of strings, which are joined with spaces."""

    @property
    def label(self) -> str:
        """The name, or the 1-based number of a column that has none."""
        return self.name or (str(self.column + 1) if isinstance(self.column, int) else "")

    def select_keys(self, keys: tuple[str, ...]) -> Self:
        """Return the source of the field at the path `keys` within this one."""
        return replace(self, name=".".join([self.label, *keys]), keys=self.keys + keys)

    def select_parameters(self, *parameters: str) -> Self:
        """Return the source of the URL parameter, named one of `parameters`, of this one."""
        return replace(self, name=f"{self.label}?{'|'.join(parameters)}", parameters=parameters)

    def extract_value(self, cell: Column, url_encoding: str) -> Column:
        """Return the value in `cell`, the text of `column`. URLs are decoded as `url_encoding`."""
        if self.keys:
            cell = F.get_json_object(cell, "$" + "".join(f"['{key}']" for key in self.keys))
        if self.is_list:
            cell = F.coalesce(F.array_join(F.from_json(cell, "array<string>"), " "), cell)
        if not self.parameters:
            return cell
        if "cookie" in self.name.rpartition("?")[0].lower():
            cell = F.regexp_replace(cell, r";(?:[ +]|%20)*", "&")
        return urls.decode_parameter(urls.extract_parameter(cell, self.parameters), url_encoding)


type SampledColumns = Mapping[CellSource, Mapping[int, str]]
"""The non-empty values of each column of a sample, by row index."""


def collect_columns(
    rows: Iterable[Mapping[CellSource, Any]], header: Iterable[CellSource] = ()
) -> SampledColumns:
    """Return the columns of `header`, and then the other columns and nested fields of `rows`."""
    columns: dict[CellSource, dict[int, str]] = {source: {} for source in header}
    for row_index, row in enumerate(rows):
        for source, value in row.items():
            for field_source, field_value in _list_fields(source, value):
                values = columns.setdefault(field_source, {})
                if cell := _format_value(field_value):
                    values[row_index] = cell
    return columns


def flatten_record(
    record: dict[str, Any], parent_path: tuple[str, ...] = ()
) -> dict[tuple[str, ...], Any]:
    """Return the leaves of `record` by key path, after `parent_path`."""
    values: dict[tuple[str, ...], Any] = {}
    for key, value in record.items():
        path = (*parent_path, key)
        is_nested = isinstance(value, dict) and not _OPAQUE_KEY_PATTERN.fullmatch(key)
        values |= flatten_record(value, path) if is_nested else {path: value}
    return values


def _list_fields(source: CellSource, value: Any) -> list[tuple[CellSource, Any]]:
    """Return the leaves of the object `value`, or else `value` and those of any JSON in it."""
    if _OPAQUE_KEY_PATTERN.fullmatch(source.name):
        return [(source, value)]
    fields = [] if isinstance(value, dict) else [(source, value)]
    with suppress(ValueError, RecursionError):
        record = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
        leaves = flatten_record(record) if isinstance(record, dict) else {}
        fields += [(source.select_keys(keys), leaf) for keys, leaf in leaves.items()]
    return fields


def _format_value(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).strip()
