"""Values that publishing computes in advance, and that a request would otherwise compute itself.

They are a cache, and no stored format: code with another fingerprint ignores them.
"""

from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from fmn.index.mmap_table import MappedBytes, read_mmap_table, write_mmap_table
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint

_BATCH_SIZE = 10_000


class DerivedValues[T]:
    """The values of `value_type` that `name` holds in a release's `directory`, by row.

    There are none unless they were written with this code and the same `variant`.
    """

    def __init__(self, directory: Path, name: str, value_type: Any, variant: str = "") -> None:
        fingerprint = compute_fingerprint(compute_code_fingerprint(), variant)
        self._directory, self._name = directory, f"{name}-{fingerprint[:16]}"
        self._decode, self.row_count = msgspec.msgpack.Decoder(value_type).decode, 0
        try:
            self._rows = MappedBytes(read_mmap_table(directory, self._name)["value"])
        except FileNotFoundError:
            return
        self.row_count = len(self._rows)

    def read_value(self, row: int) -> T | None:
        """Return a new copy of the value in `row`, or None if there is no such row."""
        return self._decode(self._rows[row]) if 0 <= row < self.row_count else None

    def write_values(self, values: Iterable[T]) -> None:
        """Store `values`, for the instances that are created later."""
        batches = batched(map(msgspec.msgpack.encode, values), _BATCH_SIZE, strict=False)
        arrays = [pa.array(batch, pa.large_binary()) for batch in batches]
        column = pa.chunked_array(arrays, pa.large_binary())
        write_mmap_table(pa.table({"value": column}), self._directory, self._name)
