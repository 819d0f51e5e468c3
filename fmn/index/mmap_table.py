"""Memory-mapped Arrow tables, with string columns and hash lookups.

Workers share their pages, loading is instant, and a million rows create no Python objects. Small
tables are materialized, because Python's strings and dicts are several times as fast.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from fmn.typing import IntArray

ABSENT = -1
MAX_MATERIALIZED_ROWS = 200_000


def lookup_rows(texts: Iterable[str], row_index: Mapping[str, int]) -> IntArray:
    """Return the row of each of `texts` in `row_index`, or ABSENT where it has none."""
    return np.fromiter(map(row_index.get, texts, repeat(ABSENT)), np.int64)


def write_mmap_table(table: pa.Table, directory: Path, name: str) -> None:
    """Write `table` to `directory` as the single-chunk Arrow file `name`."""
    with pa.ipc.new_file(directory / f"{name}.arrow", table.schema) as file:
        file.write_table(table.combine_chunks())


def read_mmap_table(directory: Path, name: str) -> pa.Table:
    """Memory-map the Arrow file `name` in `directory`."""
    return pa.ipc.open_file(pa.memory_map(str(directory / f"{name}.arrow"))).read_all()


def load_strings(column: pa.ChunkedArray) -> Sequence[str]:
    """Return `column` as a sequence, materialized up to MAX_MATERIALIZED_ROWS rows."""
    # The garbage collector stops visiting a tuple of strings, but never a list.
    return (
        tuple(column.to_pylist()) if len(column) <= MAX_MATERIALIZED_ROWS else MappedStrings(column)
    )


def build_hash_columns(keys: Sequence[str]) -> dict[str, list[int]]:
    """Return a chained hash table of `keys`: each bucket's first row, and each row's next."""
    bucket_heads, next_rows = [ABSENT] * len(keys), []
    for row, key in enumerate(keys):
        bucket = crc32(key.encode()) % len(keys)  # Python's hash differs from process to process
        next_rows.append(bucket_heads[bucket])
        bucket_heads[bucket] = row
    return {"first": bucket_heads, "following": next_rows}


def load_row_index(keys: Sequence[str], table: pa.Table) -> Mapping[str, int]:
    """Map `keys` to their rows. `table` has the columns from `build_hash_columns(keys)`."""
    return (
        _MappedRowIndex(keys, table)
        if isinstance(keys, MappedStrings)
        else dict(zip(keys, count()))
    )


class MappedBytes(Sequence[Any]):
    """Reads single rows of a binary `column`, several times faster than Arrow's scalars do."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        column = column.cast(pa.large_binary())
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        _, offsets, content = array.buffers()
        self.offsets = memoryview(offsets).cast("B").cast("q")[array.offset :][: len(array) + 1]
        self.content = memoryview(content or b"").cast("B")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: Any) -> Any:
        return self.content[self.offsets[row] : self.offsets[row + 1]]


class MappedStrings(MappedBytes):
    """The same for a string column."""

    def __getitem__(self, row: Any) -> Any:
        return str(self.content[self.offsets[row] : self.offsets[row + 1]], "utf-8")

    def find_row(self, text: str, start: int, stop: int) -> int:
        """Return the first row from `start` up to `stop` that equals `text`, or ABSENT."""
        offsets, encoded = self.offsets, text.encode()
        base = offsets[start]
        block = self.content[base : offsets[stop]].tobytes()
        while start < stop and (position := block.find(encoded, offsets[start] - base)) >= 0:
            row = bisect_left(offsets, base + position, start, stop)
            if row < stop and self.content[offsets[row] : offsets[row + 1]] == encoded:
                return row
            start = row + 1
        return ABSENT


class _MappedRowIndex(Mapping[str, int]):
    def __init__(self, keys: MappedStrings, table: pa.Table) -> None:
        self._keys, self._size = keys, len(keys)
        self._bucket_heads, self._next_rows = (
            np.asarray(table[name]).data for name in ("first", "following")
        )

    def get(self, key: str, default: Any = None) -> Any:
        content, offsets, encoded_key = self._keys.content, self._keys.offsets, key.encode()
        row = self._bucket_heads[crc32(encoded_key) % self._size]
        while row != ABSENT:
            if content[offsets[row] : offsets[row + 1]] == encoded_key:
                return row
            row = self._next_rows[row]
        return default

    def __getitem__(self, key: str) -> int:
        if (row := self.get(key)) is None:
            raise KeyError(key)
        return row

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
