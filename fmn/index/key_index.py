"""A memory-mapped index from key prefixes to rows, whose lookups read a bounded number of rows.

Keys are sorted UTF-8 strings of a fixed size, so NumPy searches for many prefixes in one call.
A prefix selects a span of keys. For each span of more than MAX_ROW_COUNT keys, its lowest rows are
precomputed. A forward index lists each row's keys, to test rows against a span without reading it.
Rows may be split into partitions, whose keys are sorted separately and are searched one at a time.
"""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fmn.index.mmap_table import read_mmap_table, write_mmap_table
from fmn.typing import BoolArray, IntArray

MAX_ROW_COUNT = 2048
"""The most rows that are read from one span."""
_MAX_CONDITION_COUNT = 4
_MAX_SCANNED_KEY_COUNT = 512
_MAX_SET_SIZE = 300  # up to which a set is faster than the fixed cost of array operations
_MAX_SORTED_SET_SIZE = 37  # the same for sorting
_MAX_LOOP_SIZE = 8
_HEAD_SIZE, _MAX_HEAD_KEY_COUNT = 4, 200_000
_ALL_BYTES = bytes(range(256))
_MAX_BYTE = b"\xff"  # occurs in no UTF-8 text
_NO_ROWS = np.empty(0, np.int32)


def write_key_index(
    keys_by_row: Iterable[Collection[str]],
    key_size: int,
    directory: Path,
    name: str,
    partition_sizes: Sequence[int] = (),
) -> None:
    """Write the index `name` of `keys_by_row` to `directory`. Keys are cut to `key_size` bytes.

    `partition_sizes` are the row counts of consecutive partitions. By default there is one.
    """
    key_counts = array("i")

    def encode_keys() -> Iterator[bytes]:
        for row_keys in keys_by_row:
            key_counts.append(len(row_keys))
            yield from map(str.encode, row_keys)

    keys = np.fromiter(encode_keys(), f"S{key_size}")
    position_offsets = np.cumulative_sum(key_counts, include_initial=True).astype(np.int32)
    partition_offsets = position_offsets[np.cumsum([0, *(partition_sizes or [len(key_counts)])])]
    partitions = list(pairwise(partition_offsets.tolist()))
    order = np.concatenate(
        [start + keys[start:stop].argsort(stable=True) for start, stop in partitions]
    )
    key_bytes = keys[order].view(np.uint8)
    rows = np.repeat(np.arange(len(key_counts), dtype=np.int32), key_counts)[order]
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order)) - partition_offsets[:-1].repeat(
        np.diff(partition_offsets)
    )
    large_spans = sorted(set(_find_large_spans(key_bytes.reshape(-1, key_size), partitions)))
    top_rows = [_sort_distinct(rows[start:stop]).copy() for start, stop in large_spans]
    arrays = {
        "key_bytes": key_bytes,
        "key_size": np.array([key_size]),
        "rows": rows,
        "positions": positions,
        "position_offsets": position_offsets,
        "partition_offsets": partition_offsets,
        "large_span_ids": np.array([_get_span_id(*span) for span in large_spans], np.int64),
        "top_rows": np.concatenate([_NO_ROWS, *top_rows]),
        "top_row_offsets": np.cumsum([0, *map(len, top_rows)]),
    }
    # The arrays differ in length, so each is the list in the only row of its column.
    columns = {
        column: pa.LargeListArray.from_arrays([0, len(values)], values)
        for column, values in arrays.items()
    }
    write_mmap_table(pa.table(columns), directory, name)


class KeyIndex:
    """The index `name` that `write_key_index` wrote to `directory`.

    A prefix longer than `key_size` bytes is cut, so it may select rows that do not match it.
    """

    def __init__(self, directory: Path, name: str) -> None:
        table = read_mmap_table(directory, name)

        def load_array(column: str) -> NDArray[Any]:
            return table[column].chunk(0).values.to_numpy()

        self.key_size = int(load_array("key_size")[0])
        self._keys = load_array("key_bytes").view(f"S{self.key_size}")
        self._rows, self._top_rows = load_array("rows"), load_array("top_rows")
        self._positions = load_array("positions")
        self._position_offsets = load_array("position_offsets")
        self._large_span_ids = load_array("large_span_ids")
        self._top_row_offsets = load_array("top_row_offsets")
        self._partition_offsets, self._first_position = load_array("partition_offsets"), 0
        self._get_heads = cache(partial(_list_heads, self._keys))

    def select_partition(self, partition: int) -> Self:
        """Return a view of `partition`. An index with several is searched only through views."""
        start, stop = self._partition_offsets[partition : partition + 2].tolist()
        view = copy(self)
        view._keys, view._rows = self._keys[start:stop], self._rows[start:stop]
        view._first_position = start
        return view

    def __len__(self) -> int:
        return len(self._keys)

    def find_rows(self, prefix: str) -> IntArray:
        """Return the lowest MAX_ROW_COUNT rows that have a key that starts with `prefix`."""
        start, stop = self._find_span(prefix)
        rows = self.read_rows(start, stop) if start < stop else _NO_ROWS
        return rows if stop - start > MAX_ROW_COUNT else _sort_distinct(rows)

    def select_keys(self, prefixes: Collection[str]) -> KeySelection:
        """Select the keys that start with any of `prefixes`."""
        if len(prefixes) > _MAX_LOOP_SIZE and (heads := self._get_heads()):
            prefixes = [p for p in prefixes if p[:_HEAD_SIZE] in heads or not p.isascii()]
        if len(prefixes) <= _MAX_LOOP_SIZE:  # too few to repay the fixed cost of array operations
            spans = map(self._find_span, prefixes)
            return KeySelection(self, [(start, stop) for start, stop in spans if start < stop])
        if not len(self):
            return KeySelection(self, [])
        # With any wider dtype, `searchsorted` would copy all the keys.
        lower_bounds = np.array([*map(str.encode, prefixes)], self._keys.dtype)
        upper_bounds = np.strings.add(lower_bounds, _MAX_BYTE).astype(self._keys.dtype)
        starts = self._keys.searchsorted(lower_bounds)
        is_found = (starts < len(self)) & (self._keys.take(starts, mode="clip") <= upper_bounds)
        stops = self._keys.searchsorted(upper_bounds[is_found], "right")
        spans_found = zip(starts[is_found].tolist(), stops.tolist(), strict=True)
        return KeySelection(self, set(spans_found))

    def read_next_bytes(self, prefix: str) -> bytes:
        """Return a superset of the bytes that follow `prefix` in keys; b"" if it starts no key."""
        start, stop = self._find_span(prefix)
        offset = len(prefix.encode())
        if start < stop and (stop - start > _MAX_SCANNED_KEY_COUNT or offset >= self.key_size):
            return _ALL_BYTES
        return self._keys[start:stop].tobytes()[offset :: self.key_size]

    def read_rows(self, start: int, stop: int) -> IntArray:
        """Return the rows of a prefix's span from `start` to `stop`; of a large one, the lowest."""
        if stop - start <= MAX_ROW_COUNT:
            return self._rows[start:stop]
        span_id = _get_span_id(self._first_position + start, self._first_position + stop)
        index = self._large_span_ids.searchsorted(span_id)
        return self._top_rows[self._top_row_offsets[index] : self._top_row_offsets[index + 1]]

    def match_rows(self, rows: IntArray, spans: Collection[tuple[int, int]]) -> BoolArray:
        """Return whether each of `rows` has a key in any of `spans`."""
        ends = self._position_offsets[rows + 1]
        counts = ends - self._position_offsets[rows]
        owners = np.arange(len(rows)).repeat(counts)
        positions = self._positions[(ends - counts.cumsum())[owners] + np.arange(len(owners))]
        if len(spans) == 1:
            [(start, stop)] = spans
            is_inside = (start <= positions) & (positions < stop)
        else:
            # Spans may nest. A position is in one if more have started than stopped before it.
            starts, stops = np.sort(np.array([*spans], np.int32).reshape(-1, 2).T)
            open_counts = starts.searchsorted(positions, "right")
            is_inside = open_counts > stops.searchsorted(positions, "right")
        is_match = np.zeros(len(rows), bool)
        is_match[owners[is_inside]] = True
        return is_match

    def _find_span(self, prefix: str) -> tuple[int, int]:
        encoded = prefix.encode()
        bounds = encoded[: self.key_size], (encoded + _MAX_BYTE)[: self.key_size]
        start = int(self._keys.searchsorted(bounds[0]))
        if start == len(self._keys) or self._keys.item(start) > bounds[1]:
            return start, start
        return start, int(self._keys.searchsorted(bounds[1], "right"))


class KeySelection(NamedTuple):
    """Non-empty `spans` of the keys of `key_index`."""

    key_index: KeyIndex
    spans: Collection[tuple[int, int]]


type Condition = Sequence[KeySelection]
"""A row satisfies it if it has a key in any of the selections."""


def count_keys(condition: Condition) -> int:
    """Return the number of keys that `condition` selects."""
    return sum([stop - start for selection in condition for start, stop in selection.spans])


def intersect_conditions(*conditions: Condition) -> IntArray:
    """Return the rows that satisfy the _MAX_CONDITION_COUNT most selective `conditions`, sorted.

    Only the lowest MAX_ROW_COUNT rows of the most selective one are considered.
    """
    key_counts = list(map(count_keys, conditions))
    if not all(key_counts):
        return _NO_ROWS
    order = sorted(range(len(conditions)), key=key_counts.__getitem__)[:_MAX_CONDITION_COUNT]
    most_selective, *others = map(conditions.__getitem__, order)
    if key_counts[order[-1]] <= min(_MAX_SET_SIZE, MAX_ROW_COUNT):
        common_rows = read_row_set(most_selective).intersection(*map(read_row_set, others))
        return np.array(sorted(common_rows), np.int32) if common_rows else _NO_ROWS
    rows = merge_rows(_read_row_arrays(most_selective))
    for condition in others:
        if not len(rows):
            break
        masks = [index.match_rows(rows, spans) for index, spans in condition if spans]
        rows = rows[np.logical_or.reduce(masks)]
    return rows


def merge_rows(row_arrays: Sequence[IntArray]) -> IntArray:
    """Return the lowest MAX_ROW_COUNT distinct rows of `row_arrays`, in ascending order."""
    return _sort_distinct(np.concatenate(row_arrays)) if row_arrays else _NO_ROWS


def _read_row_arrays(condition: Condition) -> list[IntArray]:
    return [index.read_rows(*span) for index, spans in condition for span in spans]


def read_row_set(condition: Condition) -> set[int]:
    """Return the rows that satisfy `condition`; of a large span, only the lowest."""
    return {row for rows in _read_row_arrays(condition) for row in rows.tolist()}


def _sort_distinct(rows: IntArray) -> IntArray:
    """Return the lowest MAX_ROW_COUNT distinct `rows`, several times faster than `np.unique`."""
    if len(rows) < 2:
        return rows
    if len(rows) <= _MAX_SORTED_SET_SIZE:
        return np.array(sorted(set(rows.tolist()))[:MAX_ROW_COUNT], rows.dtype)
    rows = np.sort(rows)
    is_first = np.empty(len(rows), bool)
    is_first[0] = True
    np.not_equal(rows[1:], rows[:-1], out=is_first[1:])
    return rows[is_first][:MAX_ROW_COUNT]


def _list_heads(keys: NDArray[np.bytes_]) -> frozenset[str]:
    """Return every short prefix of `keys`, which rules out most of a text's edits at once.

    With many keys, or keys that are cut shorter, it would rule out too few or too many.
    """
    if len(keys) > _MAX_HEAD_KEY_COUNT or keys.itemsize < _HEAD_SIZE:
        return frozenset()
    heads = {head.decode("latin-1") for head in set(keys.astype(f"S{_HEAD_SIZE}").tolist())}
    return frozenset(head[:size] for head in heads for size in range(_HEAD_SIZE + 1))


def _get_span_id(start: int, stop: int) -> int:
    return start << 32 | stop


def _find_large_spans(
    key_bytes: NDArray[np.uint8], partitions: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yield the span of each prefix of more than MAX_ROW_COUNT `key_bytes` in `partitions`."""
    pending = [(*partition, 0) for partition in partitions]
    while pending:
        start, stop, depth = pending.pop()
        if stop - start <= MAX_ROW_COUNT:
            continue
        yield start, stop
        if depth < key_bytes.shape[1]:
            column = key_bytes[start:stop, depth]
            splits = start + 1 + np.flatnonzero(column[1:] != column[:-1])
            pending += [(*span, depth + 1) for span in pairwise([start, *splits.tolist(), stop])]
