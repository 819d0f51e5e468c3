"""Binary search in a table that is sorted by its first column, a string."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fmn.index.mmap_table import ABSENT, MappedStrings, load_strings
from fmn.typing import IntArray

_SAMPLE_STEP = 128
_NO_ROWS = slice(0, 0)


def sort_by_first_column(table: pa.Table) -> pa.Table:
    """Sort `table` stably by its first column, as `SortedIndex` requires."""
    name = table.column_names[0]
    return table.set_column(0, name, table[name].cast(pa.large_string())).sort_by(name)


def build_postings(terms_by_row: Iterable[Iterable[str]]) -> pa.Table:
    """Return a table for `SortedIndex` with each term as `form`, and its `row`."""
    terms = pa.array(map(list, terms_by_row), pa.list_(pa.large_string()))
    rows = terms.value_parent_indices().cast("int32")
    return sort_by_first_column(pa.table({"form": terms.flatten(), "row": rows}))


class SortedIndex:
    """Finds spans of rows in `table`, which comes from `sort_by_first_column`."""

    def __init__(self, table: pa.Table) -> None:
        self.table, self._texts = table, load_strings(table.column(0))
        self._row_count = len(table)
        if isinstance(self._texts, MappedStrings):
            # A mapped text is slow to read, so a search starts among a sample that is in memory.
            sample_rows = range(0, len(table), _SAMPLE_STEP)
            self._sample = tuple(map(self._texts.__getitem__, sample_rows))
        else:
            self._distinct_texts = frozenset(self._texts)  # most searches find nothing

    def get_int_column(self, column: str) -> IntArray:
        """Return the integer `column` as an array."""
        return np.asarray(self.table[column])

    def find_equal(self, text: str) -> slice:
        """Return the span of rows whose first column equals `text`."""
        texts, row_count = self._texts, self._row_count
        if not isinstance(texts, MappedStrings):
            if text not in self._distinct_texts:
                return _NO_ROWS
            return slice(start := bisect_left(texts, text), bisect_right(texts, text, start))
        block_end = bisect_left(self._sample, text) * _SAMPLE_STEP
        block = max(block_end - _SAMPLE_STEP, 0), min(block_end + 1, row_count)
        if (start := texts.find_row(text, *block)) == ABSENT:
            return _NO_ROWS
        if start + 1 == row_count or texts[start + 1] != text:
            return slice(start, start + 1)
        end = min(bisect_right(self._sample, text) * _SAMPLE_STEP, row_count)
        return slice(start, bisect_right(texts, text, max(end - _SAMPLE_STEP, start), end))

    def contains_text(self, text: str) -> bool:
        """Return whether the first column has `text`."""
        span = self.find_equal(text)
        return bool(span.start < span.stop)

    def read_mapping(self, text: str) -> dict[Any, Any]:
        """Map the second column to the third, in the rows whose first column equals `text`."""
        if (span := self.find_equal(text)).start == span.stop:
            return {}
        rows, (keys, values) = range(span.start, span.stop), self._mapped_columns
        return {keys[row]: values[row] for row in rows}

    @cached_property
    def _mapped_columns(self) -> list[Sequence[Any]]:
        return list(map(_map_column, self.table.columns[1:]))


def _map_column(column: pa.ChunkedArray) -> Sequence[Any]:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return MappedStrings(column) if is_text else np.asarray(column).data
