"""What belongs to each scope of a release: its pool, and the phrases that it may compose from.

All scopes share one set of memory-mapped tables, whose rows are sorted by scope and then by
descending popularity. A `ScopePool` is a view of a range of them, and owns no data.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from rapidfuzz import fuzz, process

from fmn import text
from fmn.caches import cache_text
from fmn.errors import UnknownScopeError
from fmn.index.mmap_table import ABSENT, load_strings, read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, build_postings, sort_by_first_column
from fmn.release.completion_index import CompletionIndex, write_completion_index
from fmn.release.pool import COUNT_COLUMNS, MAX_ROWS_PER_TERM, Pool, PoolEntry
from fmn.text.phrases import Tokens, split_tokens
from fmn.text.terms import list_index_keys
from fmn.typing import FloatArray, IntArray

MIN_LOCAL_SPELLING_USERS = 10
"""The users in a scope from which a text that the site corrects may be that scope's spelling."""

_PREFIX = "scope-"
_NAMES, _BY_ROW, _BY_POOL_ROW, _BY_TERM, _ZERO_RESULT, _PHRASES = (
    _PREFIX + name
    for name in ("names", "by-row", "by-pool-row", "by-term", "zero-result", "phrases")
)
_CACHE_SIZE, _MAX_CACHED_SCOPES = 50_000, 10_000
_MIN_NAME_SIMILARITY = 75


def write_scope_index(
    names: pa.Array, entries: pa.Table, zero_results: pa.Table, phrases: pa.Table, directory: Path
) -> None:
    """Write the tables of `ScopeIndex` to `directory`.

    The `scope_id` of `entries`, `zero_results` and `phrases` is an index into `names`. `entries`
    are sorted by it, and then by descending popularity.
    """

    def build_key_table(rows: pa.Table, column: str) -> pa.Table:
        keys = map(_build_key, rows["scope_id"].to_pylist(), rows[column].to_pylist(), strict=True)
        return sort_by_first_column(pa.table({"key": pa.array(keys, pa.large_string())}))

    scope_ids, words = np.asarray(entries["scope_id"], np.int64), entries["words"].to_pylist()
    sizes = np.bincount(scope_ids, minlength=len(names))
    pool_keys = scope_ids << 32 | np.asarray(entries["pool_row"], np.int64)
    columns = {name: entries[name].cast(pa.large_string()) for name in ("query", "text")}
    columns["words"] = pa.array(map(" ".join, words), pa.large_string())
    columns |= {name: entries[name] for name in ("pool_row", "user_count", *COUNT_COLUMNS)}
    tables = {
        _NAMES: pa.table({"name": names, "size": sizes}),
        _BY_ROW: pa.table(columns),
        _BY_POOL_ROW: pa.table({"key": np.sort(pool_keys), "row": pool_keys.argsort()}),
        _BY_TERM: build_postings(
            map(partial(_build_key, scope_id), list_index_keys(row_words))
            for scope_id, row_words in zip(scope_ids.tolist(), words, strict=True)
        ),
        _ZERO_RESULT: build_key_table(zero_results, "query"),
        _PHRASES: build_key_table(phrases, "phrase"),
    }
    for name, table in tables.items():
        write_mmap_table(table, directory, name)
    # The last partition is empty. It is that of a scope without data.
    write_completion_index(entries, directory, _PREFIX, [*sizes.tolist(), 0])


class ScopeIndex:
    """The scopes in a release's `directory`, whose queries are rows of the site's `pool`.

    `segmenter` is the release's.
    """

    def __init__(self, directory: Path, pool: Pool, segmenter: text.Segmenter) -> None:
        tables = _ScopeTables(directory, pool, segmenter)
        self.names: Sequence[str] = tables.names
        """In ascending order."""
        self._ids = {name: scope_id for scope_id, name in enumerate(self.names)}
        self._open_pool = lru_cache(_MAX_CACHED_SCOPES)(partial(ScopePool, tables))

    def get_pool(self, name: str, extra_names: Sequence[str] = ()) -> ScopePool:
        """Return the pool of the scope `name`, which is empty if only `extra_names` has the name.

        Raises `UnknownScopeError` for any other name.
        """
        if name in self._ids or name in extra_names:
            return self._open_pool(self._ids.get(name, len(self.names)))
        if not self.names:
            advice = "This release has no scopes: name the log's column with input.scope."
        elif match := process.extractOne(
            name,
            self.names,
            scorer=fuzz.ratio,
            processor=str.casefold,
            score_cutoff=_MIN_NAME_SIMILARITY,
        ):
            advice = f"Did you mean {match[0]!r}?"
        else:
            advice = f"`fmn scopes` lists the {len(self.names):,} of this release."
        raise UnknownScopeError(
            f"Unknown scope {name!r}. {advice} "
            "To serve a scope that has no data yet, add it to suggest.extra_scopes."
        )


class _ScopeTables:
    """The tables that `write_scope_index` wrote to `directory`, with caches for all scopes."""

    def __init__(self, directory: Path, pool: Pool, segmenter: text.Segmenter) -> None:
        names, rows, by_pool_row = (
            read_mmap_table(directory, name) for name in (_NAMES, _BY_ROW, _BY_POOL_ROW)
        )
        by_term, zero_results, phrases = (
            SortedIndex(read_mmap_table(directory, name))
            for name in (_BY_TERM, _ZERO_RESULT, _PHRASES)
        )
        self.pool, self.segmenter = pool, segmenter
        self.names = tuple(names["name"].to_pylist())
        self.offsets = np.cumulative_sum([*names["size"].to_pylist(), 0], include_initial=True)
        self.queries, self.texts, self.words = (
            load_strings(rows[name]) for name in ("query", "text", "words")
        )
        self.columns = {
            name: np.asarray(rows[name]) for name in ("pool_row", "user_count", *COUNT_COLUMNS)
        }
        self.pool_keys, self.pool_key_rows = map(np.asarray, by_pool_row.columns)
        self.completion_index = CompletionIndex(directory, _PREFIX)
        self.has_zero_results = cache_text(_CACHE_SIZE)(zero_results.contains_text)
        self.has_phrase = cache_text(_CACHE_SIZE)(phrases.contains_text)
        self.find_row = cache_text(_CACHE_SIZE)(
            partial(_find_row, pool, self.pool_keys, self.pool_key_rows)
        )
        term_rows = by_term.get_int_column("row")
        self.get_rows_with_term: Callable[[str], list[int]] = cache_text(_CACHE_SIZE)(
            lambda key: term_rows[by_term.find_equal(key)][:MAX_ROWS_PER_TERM].tolist()
        )


class ScopePool:
    """The queries that pass the privacy threshold inside the scope `scope_id` of `tables`.

    Each is a row of the site's pool, in the spelling of this scope's users. A `pool_row` or an
    entry's `row` refers to the site's pool; any other `row` refers to the scope tables.
    """

    def __init__(self, tables: _ScopeTables, scope_id: int) -> None:
        self._tables, self._id = tables, scope_id
        self._span = span = slice(*tables.offsets[scope_id : scope_id + 2].tolist())
        self.rows = range(span.start, span.stop)
        """In descending popularity, like `pool_rows`."""
        self.pool_rows: IntArray = tables.columns["pool_row"][span]

    @cached_property
    def completion_index(self) -> CompletionIndex:
        """Finds this scope's rows only."""
        return self._tables.completion_index.select_partition(self._id)

    def get_query(self, row: int) -> str:
        """Return the normalized query of `row`."""
        return self._tables.queries[row]

    def get_entry(self, query: str) -> PoolEntry | None:
        """Return the entry of the normalized `query`, or None if it is not one of this scope's."""
        if (row := self._find_exact_row(query)) == ABSENT:
            return None
        tables = self._tables
        pool_row = tables.columns["pool_row"].item(row)
        return PoolEntry(pool_row, tables.texts[row], tuple(tables.words[row].split()))

    def localize_query(self, query: str) -> str:
        """Return this scope's spelling of the normalized `query`, or `query` if it has none."""
        row = self._tables.find_row(self._id, query)
        return query if row == ABSENT else self._tables.queries[row]

    def select_pool_rows(self, pool_rows: Iterable[int]) -> list[int]:
        """Return those of `pool_rows` that belong to this scope, in their order."""
        rows, keys = np.fromiter(pool_rows, np.int64), self._tables.pool_keys[self._span]
        if not len(keys):
            return []
        row_keys = self._id << 32 | rows
        return list(rows[keys.take(keys.searchsorted(row_keys), mode="clip") == row_keys].tolist())

    def get_rows_with_term(self, key: str) -> list[int]:
        """Return the rows of this scope's most popular queries that have the term `key`."""
        return self._tables.get_rows_with_term(_build_key(self._id, key))

    def get_user_count(self, query: str) -> int:
        """Return how many users typed the normalized `query` here, or 0 if it is no entry."""
        row = self._find_exact_row(query)
        return 0 if row == ABSENT else int(self._tables.columns["user_count"][row])

    def get_scaled_counts(self, queries: Sequence[str]) -> dict[str, FloatArray]:
        """Return each of COUNT_COLUMNS for the normalized `queries`, scaled to the site's total."""
        rows = np.fromiter(map(self._find_exact_row, queries), np.int64)
        is_found, counts = rows != ABSENT, np.zeros((len(COUNT_COLUMNS), len(rows)), np.float32)
        for values, name in zip(counts, COUNT_COLUMNS, strict=True):
            values[is_found] = self._tables.columns[name][rows[is_found]]
        return dict(zip(COUNT_COLUMNS, counts, strict=True))

    def has_zero_results(self, query: str) -> bool:
        """Return whether the normalized `query` finds nothing here, or else on the whole site."""
        if query in self._tables.pool.zero_result_queries:
            return self._find_exact_row(query) == ABSENT
        return self._tables.has_zero_results(_build_key(self._id, query))

    def has_phrase(self, tokens: Tokens) -> bool:
        """Return whether `tokens`, as they are spelled, pass the threshold inside this scope."""
        return self._tables.has_phrase(_build_key(self._id, " ".join(tokens)))

    def is_local_spelling(self, display_text: str, correction: str) -> bool:
        """Return whether this scope's users mean `display_text`, not the site's `correction`."""
        query = text.normalize_query(display_text)
        if self.get_user_count(query) < MIN_LOCAL_SPELLING_USERS:
            return False
        if self.localize_query(text.normalize_query(correction)) == query:
            return True
        typed_tokens, tokens = (
            split_tokens(item, self._tables.segmenter) for item in (display_text, correction)
        )
        return not all(self.has_phrase((token,)) for token in tokens if token not in typed_tokens)

    def _find_exact_row(self, query: str) -> int:
        row = self._tables.find_row(self._id, query)
        return row if row != ABSENT and self._tables.queries[row] == query else ABSENT


def _find_row(pool: Pool, keys: IntArray, rows: IntArray, scope_id: int, query: str) -> int:
    """Return the row of `scope_id` that spells the same query of `pool` as `query`, or ABSENT."""
    if (pool_row := pool.query_index.get(query)) is None:
        if (alias := pool.get_alias(query)) is None:
            return ABSENT
        pool_row = pool.query_index[alias.target]
    index = keys.searchsorted(key := scope_id << 32 | pool_row)
    return int(rows[index]) if index < len(keys) and keys[index] == key else ABSENT


def _build_key(scope_id: int, value: str) -> str:
    return f"{scope_id} {value}"
