"""An n-gram language model of the log's queries. Each n-gram passes the privacy threshold."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Struct

from fmn import text
from fmn.caches import cache_text
from fmn.index.key_index import KeyIndex, write_key_index
from fmn.index.mmap_table import (
    build_hash_columns,
    load_row_index,
    load_strings,
    read_mmap_table,
    write_mmap_table,
)
from fmn.index.sorted_index import SortedIndex, build_postings
from fmn.release.table_paths import get_table_path
from fmn.text.phrases import BREAK, Tokens, normalize_tokens
from fmn.text.terms import list_index_keys
from fmn_schemas.candidates import PHRASES

_BY_ROW, _BY_START, _BY_TERM = "phrases-by-row", "phrases-by-start", "phrases-by-term"
_COUNT_COLUMNS = ("users", "start_users", "end_users")
# The probability that an unknown token starts or ends a query, and its weight as a count of users.
BOUNDARY_PRIOR, _PRIOR_WEIGHT = 0.35, 1.5
_MAX_CONTEXT_TOKENS = 3
_MIN_SUFFIX_FRACTION = 0.08
_MIN_STANDALONE_FRACTION = 0.25
_MAX_ROWS_PER_TERM = 40
_KEY_BYTES = 32
_CACHE_SIZE, _LIST_CACHE_SIZE = 10_000, 2000


class PhraseCounts(Struct, frozen=True, gc=False):
    """How many distinct users typed a phrase, and how many started or ended a query with it."""

    users: int = 0
    start_users: int = 0
    end_users: int = 0


_NO_COUNTS = PhraseCounts()


def write_language_model(directory: Path) -> None:
    """Write the memory-mapped indexes of the phrase table in `directory`."""
    phrases = pq.read_table(get_table_path(directory, PHRASES.name))
    phrases = phrases.sort_by([("users", "descending"), ("phrase", "ascending")])
    keys = pa.array(map(text.normalize_query, phrases["phrase"].to_pylist()), pa.large_string())
    aggregates = [("phrase", "first")]
    aggregates += [(name, "sum") for name in _COUNT_COLUMNS]
    phrases = (
        phrases.append_column("key", keys)
        .group_by("key", use_threads=False)
        .aggregate(aggregates)
        .rename_columns(["key", *(name for name, _ in aggregates)])
        .sort_by([("end_users", "descending"), ("users", "descending"), ("key", "ascending")])
    )
    keys = phrases["key"].to_pylist()
    phrases = phrases.set_column(1, "phrase", pc.cast(phrases["phrase"], pa.large_string()))
    for name, values in build_hash_columns(keys).items():
        phrases = phrases.append_column(name, pa.array(values, pa.int64()))
    write_mmap_table(phrases, directory, _BY_ROW)

    users, start_users, end_users = (np.asarray(phrases[name]) for name in _COUNT_COLUMNS)
    can_end = end_users >= _MIN_SUFFIX_FRACTION * users
    starts = (
        [f"{key} "] * is_indexed for key, is_indexed in zip(keys, can_end.tolist(), strict=True)
    )
    write_key_index(starts, _KEY_BYTES, directory, _BY_START)
    can_stand_alone = np.minimum(start_users, end_users) >= _MIN_STANDALONE_FRACTION * users
    terms = (
        list_index_keys(
            text.normalize_query(phrase).split() if phrase.isascii() else phrase.split()
        )
        if is_indexed and " " in phrase
        else ()
        for phrase, is_indexed in zip(phrases["phrase"].to_pylist(), can_stand_alone, strict=True)
    )
    write_mmap_table(build_postings(terms), directory, _BY_TERM)


class LanguageModel:
    """The phrases in a release's `directory`, in descending order of `end_users`."""

    def __init__(self, directory: Path) -> None:
        table = read_mmap_table(directory, _BY_ROW)
        row_index = load_row_index(keys := load_strings(table["key"]), table)
        users, start_users, end_users = (np.asarray(table[name]).data for name in _COUNT_COLUMNS)
        texts = load_strings(table["phrase"])
        start_index = KeyIndex(directory, _BY_START)
        term_index = SortedIndex(read_mmap_table(directory, _BY_TERM))
        term_rows = term_index.get_int_column("row")

        def read_phrases(rows: Sequence[int]) -> list[Tokens]:
            return [tuple(texts[row].split()) for row in rows]

        @cache_text(_CACHE_SIZE)
        def get_counts(tokens: Tokens) -> PhraseCounts:
            """Return the counts of the phrase `tokens`, which are 0 below the threshold."""
            if (row := row_index.get(normalize_tokens(tokens))) is None:
                return _NO_COUNTS
            return PhraseCounts(users[row], start_users[row], end_users[row])

        def get_spelling(word: str) -> str | None:
            """Return the normalized `word` as most users type it, or None below the threshold."""
            row = row_index.get(word)
            return None if row is None else text.join_words(texts[row].split())

        @cache_text(_LIST_CACHE_SIZE)
        def find_by_prefix(prefix: str, limit: int) -> list[Tokens]:
            """Return the `limit` phrases that start with `prefix` and end the most queries."""
            rows = start_index.find_rows(prefix)[:limit].tolist()
            return read_phrases([row for row in rows if f"{keys[row]} ".startswith(prefix)])

        @cache_text(_LIST_CACHE_SIZE)
        def find_by_term(key: str) -> list[Tokens]:
            """Return the phrases with the term `key` that often both start and end a query."""
            return read_phrases(term_rows[term_index.find_equal(key)][:_MAX_ROWS_PER_TERM].tolist())

        self._total_users = int(np.sum(users)) + 1
        self.get_counts, self.get_spelling = get_counts, get_spelling
        self.find_by_prefix, self.find_by_term = find_by_prefix, find_by_term

    def estimate_start_probability(self, tokens: Tokens) -> float:
        """Estimate the probability that a query starts where the sequence `tokens` does."""
        probability = BOUNDARY_PRIOR
        for length in range(1, min(len(tokens), _MAX_CONTEXT_TOKENS) + 1):
            if (
                tokens[length - 1] == BREAK
                or not (counts := self.get_counts(tokens[:length])).users
            ):
                break
            probability = _smooth_fraction(counts.start_users, counts.users, probability)
        return probability

    def estimate_end_probability(self, tokens: Tokens) -> float:
        """Estimate the probability that a query ends where the sequence `tokens` does."""
        probability = BOUNDARY_PRIOR
        for length in range(1, min(len(tokens), _MAX_CONTEXT_TOKENS) + 1):
            if tokens[-length] == BREAK or not (counts := self.get_counts(tokens[-length:])).users:
                break
            probability = _smooth_fraction(counts.end_users, counts.users, probability)
        return probability

    def estimate_log_probability(self, tokens: Tokens, first_index: int) -> float:
        """Estimate the log probability of `tokens` from `first_index` on, given those before."""
        log_probability = 0.0
        for index in range(first_index, len(tokens)):
            probability = (self.get_counts(tokens[index : index + 1]).users + 1) / self._total_users
            for start in reversed(range(max(index - _MAX_CONTEXT_TOKENS, 0), index)):
                if not (context_users := self.get_counts(tokens[start:index]).users):
                    break
                users = self.get_counts(tokens[start : index + 1]).users
                # Continuations below the threshold are missing, so backing off keeps much mass.
                probability = (users + probability * (2 + context_users / 2)) / (context_users + 2)
            log_probability += math.log(min(probability, 1))
        return log_probability


def _smooth_fraction(count: int, total: int, prior: float) -> float:
    return (count + _PRIOR_WEIGHT * prior) / (total + _PRIOR_WEIGHT)
