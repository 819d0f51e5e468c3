"""Answers a file of queries, as the service would for a user without a history."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from fmn.console import create_progress_bar
from fmn.errors import UserError
from fmn.events.scope import normalize_scope
from fmn.suggest.suggester import Suggester
from fmn_schemas.export import BATCH

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_ROWS_PER_TABLE = 50_000


class BatchInput(NamedTuple):
    """A `query` or prefix, to be answered in `scope`."""

    query: str
    scope: str | None = None


def read_batch_inputs(path: Path, encoding: str = "utf-8") -> list[BatchInput]:
    """Read the queries at `path`, which is text in `encoding` unless it is a Parquet file.

    A CSV, TSV or Parquet file has a column `query`, and may have `scope`. Any other file has one
    query per line. Blank queries are skipped.
    """
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            inputs = _select_inputs(pq.read_table(path))
        else:
            content = path.read_text(encoding).removeprefix("\ufeff")
            if suffix in _DELIMITERS:
                inputs = _select_inputs(_parse_table(content, _DELIMITERS[suffix]))
            else:
                inputs = list(map(BatchInput, content.split("\n")))
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding} text. Name its encoding with --encoding."
        ) from None
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
    return [item for item in inputs if item.query.strip()]


def answer_batch(
    suggester: Suggester,
    inputs: Sequence[BatchInput],
    k: int = 10,
    complete: bool = False,
    at: datetime | None = None,
) -> Iterator[pa.Table]:
    """Yield the `BATCH` rows of `inputs` in their order, with a progress bar on a terminal.

    Each gets at most `k` related searches from `suggester` at the time `at`, or with `complete`,
    completions. An unknown scope raises before any input is answered.
    """
    for scope in {item.scope for item in inputs}:
        suggester.request_builder.build_completion("", scope=scope)
    get_list = suggester.complete if complete else suggester.suggest

    def generate_rows() -> Iterator[dict[str, Any]]:
        with create_progress_bar() as bar:
            for query, scope in bar.track(inputs, description="  suggesting"):
                suggestions = get_list(query, at=at, k=k, scope=scope)
                fields = {"query": query, "scope": scope, "correction": suggestions.correction}
                for rank, suggestion in enumerate(suggestions, 1):
                    yield vars(suggestion) | fields | {"rank": rank}

    for rows in batched(generate_rows(), _ROWS_PER_TABLE, strict=False):
        yield pa.Table.from_pylist(list(rows), BATCH.arrow_schema)


def _parse_table(content: str, delimiter: str) -> pa.Table:
    """Parse `content` with every cell as text, so that `007` and `null` stay queries."""
    quote_char = '"' if delimiter == "," else False
    options = pa_csv.ParseOptions(
        delimiter=delimiter, quote_char=quote_char, newlines_in_values=True
    )
    buffer = pa.py_buffer(f"{content}\n".encode())
    names = pa_csv.open_csv(buffer, parse_options=options).schema.names
    conversion = pa_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pa_csv.read_csv(buffer, parse_options=options, convert_options=conversion)


def _select_inputs(table: pa.Table) -> list[BatchInput]:
    columns = {name.strip().lower(): table.column(i) for i, name in enumerate(table.column_names)}
    if "query" not in columns:
        raise ValueError(f"there is no column 'query' among {table.column_names}")
    queries = columns["query"].cast(pa.string()).fill_null("").to_pylist()
    scopes = columns.get("scope", pa.nulls(len(table))).cast(pa.string()).to_pylist()
    return list(map(BatchInput, queries, map(normalize_scope, scopes), strict=True))
