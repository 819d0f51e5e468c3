"""The pool: the queries that may be suggested to any user, in descending popularity."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fmn.caches import cache_text
from fmn.index.ann_index import read_vectors
from fmn.index.mmap_table import (
    ABSENT,
    build_hash_columns,
    load_row_index,
    load_strings,
    read_mmap_table,
    write_mmap_table,
)
from fmn.index.sorted_index import SortedIndex, build_postings, sort_by_first_column
from fmn.release.aliases import Alias
from fmn.text.terms import list_index_keys, list_variant_keys
from fmn.typing import FloatArray
from fmn_schemas.candidates import TREND_HALF_LIFE_DAYS

_BY_ROW, _ZERO_RESULT, _CAMPAIGN_CODES = "by-row", "zero-result", "campaign-codes"
_BY_TERM, _BY_VARIANT, _ALIASES = "by-term", "by-variant", "aliases"
_NEXT_QUERIES, _PREVIOUS_QUERIES = "next-queries", "previous-queries"
COUNT_COLUMNS = ["users", "follow_users", *TREND_HALF_LIFE_DAYS]
MAX_ROWS_PER_TERM = 200
_CACHE_SIZE, _TRANSITION_CACHE_SIZE = 10_000, 500


class PoolEntry(NamedTuple):
    """The query in one `row` of the pool."""

    row: int
    display_text: str
    words: tuple[str, ...]


def write_pool(
    pool: pa.Table,
    transitions: pa.Table,
    aliases: Mapping[str, Alias],
    zero_result_queries: pa.ChunkedArray,
    campaign_codes: pa.ChunkedArray,
    directory: Path,
) -> None:
    """Write the memory-mapped tables of `Pool` to `directory`.

    `pool` and `transitions` are in descending popularity, and hold none of the `aliases`.
    """
    queries, words = pool["query"].to_pylist(), pool["words"].to_pylist()
    texts = {"query": queries, "text": pool["text"].to_pylist(), "words": map(" ".join, words)}
    columns = {name: pa.array(values, pa.large_string()) for name, values in texts.items()}
    counts = {name: pool[name] for name in COUNT_COLUMNS}
    alias_columns = {
        "query": pa.array(aliases, pa.string()),
        "target": pa.array([alias.target for alias in aliases.values()], pa.string()),
        "is_correction": pa.array([alias.is_correction for alias in aliases.values()], pa.bool_()),
    }
    tables = {
        _BY_ROW: pa.table(columns | counts | build_hash_columns(queries)),
        _ZERO_RESULT: pa.table({"query": zero_result_queries}),
        _CAMPAIGN_CODES: pa.table({"query": campaign_codes}),
        _BY_TERM: build_postings(map(list_index_keys, words)),
        _BY_VARIANT: build_postings(set(list_variant_keys(tuple(row))) for row in words),
        _ALIASES: sort_by_first_column(pa.table(alias_columns)),
        _NEXT_QUERIES: sort_by_first_column(transitions.select(["query", "follower", "users"])),
        _PREVIOUS_QUERIES: sort_by_first_column(transitions.select(["follower", "query", "users"])),
    }
    for name, table in tables.items():
        write_mmap_table(table, directory, name)


class TransitionCounts:
    """Maps a query to its adjacent queries in `transitions` and their distinct user counts.

    An unknown query maps to an empty mapping.
    """

    def __init__(self, transitions: SortedIndex) -> None:
        self._get_counts = cache_text(_TRANSITION_CACHE_SIZE)(transitions.read_mapping)

    def __getitem__(self, query: str) -> Mapping[str, int]:
        return self._get_counts(query)


class Pool:
    """The pool's queries, vectors, counts and indexes in a release's `directory`."""

    def __init__(self, directory: Path) -> None:
        def open_index(name: str) -> SortedIndex:
            return SortedIndex(read_mmap_table(directory, name))

        table = read_mmap_table(directory, _BY_ROW)
        self.zero_result_queries, self.campaign_codes = (
            frozenset(read_mmap_table(directory, name)["query"].to_pylist())
            for name in (_ZERO_RESULT, _CAMPAIGN_CODES)
        )
        self.queries = load_strings(table["query"])
        self.rows = range(len(self.queries))
        self.query_index = query_index = load_row_index(self.queries, table)
        self.vectors = read_vectors(directory)
        # Each array has a trailing 0, so that indexing with ABSENT (-1) gives 0.
        self.counts: Mapping[str, FloatArray] = {
            name: np.append(table[name], 0).astype(np.float32) for name in COUNT_COLUMNS
        }
        self.totals = {name: max(float(column.sum()), 1) for name, column in self.counts.items()}
        self.next_queries = TransitionCounts(open_index(_NEXT_QUERIES))
        self.previous_queries = TransitionCounts(open_index(_PREVIOUS_QUERIES))

        display_texts, joined_words = load_strings(table["text"]), load_strings(table["words"])
        by_term, by_variant, aliases = map(open_index, (_BY_TERM, _BY_VARIANT, _ALIASES))
        # A slice of a memory view yields Python integers, and takes no memory of its own.
        term_rows = by_term.get_int_column("row").data
        variant_rows = by_variant.get_int_column("row").data

        def read_entry(row: int) -> PoolEntry:
            """Return the entry in `row`."""
            return PoolEntry(row, display_texts[row], tuple(joined_words[row].split()))

        @cache_text(_CACHE_SIZE)
        def get_entry(query: str) -> PoolEntry | None:
            """Return the entry of the normalized `query`, or None if it is absent."""
            return None if (row := query_index.get(query)) is None else read_entry(row)

        def get_alias(query: str) -> Alias | None:
            """Return the alias of the normalized `query`, if it was merged into another."""
            targets = aliases.read_mapping(query)
            return Alias(*next(iter(targets.items()))) if targets else None

        def find_variant_row(words: tuple[str, ...], any_order: bool) -> int | None:
            """Return the row that differs from `words` only in spacing, plurals or stop words.

            With `any_order`, the order of the words may differ too.
            """
            for key in list_variant_keys(words)[: 2 + any_order]:
                if rows := variant_rows[by_variant.find_equal(key)]:
                    return rows[0]
            return None

        @cache_text(_CACHE_SIZE)
        def get_rows_with_term(key: str) -> Sequence[int]:
            """Return the rows of the most popular queries that have the term `key`."""
            return term_rows[by_term.find_equal(key)][:MAX_ROWS_PER_TERM]

        self.read_entry, self.get_entry, self.get_alias = read_entry, get_entry, get_alias
        self.find_variant_row, self.get_rows_with_term = find_variant_row, get_rows_with_term
        self.get_query = lru_cache(_CACHE_SIZE)(self.queries.__getitem__)

    def get_user_count(self, query: str) -> int:
        """Return how many users typed the normalized `query`, or 0 if it is absent."""
        return int(self.counts["users"][self.query_index.get(query, ABSENT)])
