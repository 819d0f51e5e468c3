"""Writes tables as Parquet, as JSON Lines, or as CSV whose text a spreadsheet leaves as text."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fmn.errors import UserError
from fmn.storage.atomic_write import write_atomically

type TableWriter = Callable[[Iterable[pa.Table], pa.Schema, Path], None]
"""Writes tables with a schema to a path."""

_ROWS_PER_BATCH = 10_000
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A spreadsheet evaluates a formula, and converts a number, a date, a time or a Boolean.
_CONVERTED_CELL = re.compile(
    rf"\s*[=+\-@＝＋－＠'#]|[\t\r\n]|\s*(?:true|false)\s*$"
    rf"|(?=.*\d)(?:[\d\s.,:/%$€£¥()+\-e年月日]|[ap]m|{_MONTH}+)*+$",
    re.IGNORECASE,
)


def select_format(path: Path, name: str | None, formats: Mapping[str, str]) -> str:
    """Return the format `name`, or else the one that `formats` has for the suffix of `path`."""
    names = list(dict.fromkeys(formats.values()))
    if (name := name or formats.get(path.suffix.lower())) not in names:
        raise UserError(
            f"Cannot tell how to write {path}. End its name in one of {', '.join(formats)}, "
            f"or set the format to one of {', '.join(names)}."
        )
    return str(name)


def write_tables(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path, writer: TableWriter
) -> int:
    """Atomically replace `path` with what `writer` makes of `tables`. Return their row count."""
    if path.is_dir():
        raise UserError(f"Cannot write {path}: it is a directory.")
    row_count = 0

    def count_rows(table: pa.Table) -> pa.Table:
        nonlocal row_count
        row_count += len(table)
        return table

    with write_atomically(path) as staging_path:
        writer(map(count_rows, tables), schema, staging_path)
    return row_count


def iter_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield the rows of `table`, converting a bounded number at a time."""
    for batch in table.to_batches(_ROWS_PER_BATCH):
        yield from batch.to_pylist()


def write_json_lines(records: Iterable[object], path: Path) -> None:
    """Write each of `records` to `path` as one line of JSON."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for table in filter(len, tables):
            writer.write_table(table)


def _write_jsonl(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    write_json_lines((row for table in tables for row in iter_rows(table)), path)


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    # Without a byte-order mark, Excel does not read the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerow(schema.names)
        rows = (map(_format_cell, row.values()) for table in tables for row in iter_rows(table))
        csv.writer(file, quoting=csv.QUOTE_STRINGS).writerows(rows)


def _format_cell(value: object) -> object:
    """Return a list as JSON, and text with an apostrophe before it if it would not stay text."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False) if value else None
    return f"'{value}" if isinstance(value, str) and _CONVERTED_CELL.match(value) else value


TABLE_WRITERS: Mapping[str, TableWriter] = {
    "parquet": _write_parquet,
    "csv": _write_csv,
    "jsonl": _write_jsonl,
}
