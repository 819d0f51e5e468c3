"""Column operations that Arrow lacks: run boundaries, sorting, grouping and Python functions."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.typing import BoolArray, IntArray

ROW_COUNT: tuple[Any, str] = [], "count_all"  # for `aggregate_by`


@contextmanager
def disable_gc() -> Iterator[None]:
    """Disable garbage collection in a kernel that makes many objects and no reference cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def combine_chunks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `column` as one contiguous array, copying only if it has several chunks."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def map_distinct(
    function: Callable[[str], object], texts: pa.Array, result_type: pa.DataType
) -> pa.Array:
    """Map `function` over `texts` to an array of `result_type`, with one call per distinct text."""
    encoded = texts.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), result_type).take(
        encoded.indices
    )


def dictionary_encode(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return an integer code for each of `texts`. Codes are faster to copy and compare."""
    return combine_chunks(texts).dictionary_encode().indices


def encode_rows(rows: pa.Table) -> IntArray:
    """Return a code below 2**31 for each of `rows`, which is the same for equal rows."""
    codes, *others = (
        np.asarray(combine_chunks(column).dictionary_encode("encode").indices, np.int64)
        for column in rows.columns
    )
    for other in others:
        codes = np.asarray(dictionary_encode(pa.array(codes << 32 | other)), np.int64)
    return codes


def select_top_rows(
    rows: pa.Table, keys: Sequence[str], order: Sequence[tuple[str, str]], limit: int
) -> pa.Table:
    """Return for each value of `keys` the first `limit` of `rows`, when sorted by `order`."""
    codes = encode_rows(rows.select(keys))
    indices = np.asarray(
        pc.sort_indices(rows.append_column("code", [codes]), [("code", "ascending"), *order])
    )
    sorted_codes = codes[indices]
    return rows.take(
        indices[np.arange(len(rows)) - sorted_codes.searchsorted(sorted_codes) < limit]
    )


def argsort_rows(keys: pa.Table) -> IntArray:
    """Return the row indices that sort `keys` by all its columns, ascending."""
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    return np.asarray(order, np.int64)


def mark_run_starts(*columns: pa.Array | pa.ChunkedArray) -> BoolArray:
    """Return a mask of the first row and of rows that differ from the previous in any `columns`."""
    is_run_start = np.arange(len(columns[0])) == 0
    for column in columns:
        is_run_start[1:] |= np.asarray(pc.not_equal(column[1:], column[:-1]))
    return is_run_start


def to_microseconds(times: pa.Array | pa.ChunkedArray) -> IntArray:
    """Return the timestamps `times` as microseconds since the epoch."""
    return np.asarray(times.cast(pa.int64()))


def append_constant_column(rows: pa.Table, name: str, value: object) -> pa.Table:
    """Append the column `name` to `rows`, with `value` in every row."""
    return rows.append_column(name, pa.repeat(value, len(rows)))


def build_list_array(items: pa.Array, parent_indices: IntArray, list_count: int) -> pa.ListArray:
    """Group `items` into `list_count` lists, by their ascending `parent_indices`."""
    return pa.ListArray.from_arrays(parent_indices.searchsorted(np.arange(list_count + 1)), items)


def aggregate_by(rows: pa.Table, keys: Sequence[str], **aggregates: tuple[Any, str]) -> pa.Table:
    """Group `rows` by `keys`. Each of `aggregates` is a column and an Arrow function's name."""
    # Without threads, `first` and `last` follow the order of the rows.
    groups = rows.group_by(keys, use_threads=False).aggregate(list(aggregates.values()))
    return groups.rename_columns([*keys, *aggregates])
