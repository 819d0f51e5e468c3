"""Counts what the sessions table says about given n-grams and query pairs, in one streaming scan.

Every slice and every user counts, whatever the privacy threshold. Memory grows with the requested
n-grams and pairs, and not with the table.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.evaluation.audit.tokens import MAX_NGRAM_SIZE, START, Ngram, split_padded_tokens
from fmn.evaluation.session_batches import count_users, iter_user_batches
from fmn.storage.filesystem import StoragePath
from fmn.typing import IntArray

# A query's click distribution is estimated from its first users, and truncated to its top results.
_SUFFICIENT_CLICKS, _MAX_RESULTS_PER_QUERY = 300, 20


def flatten_tokens(rows: pa.Table) -> tuple[pa.Array, IntArray]:
    """Return the padded tokens of the distinct queries in `rows`, each with its query's users."""
    queries = count_users(rows, ["query"])
    token_lists = split_padded_tokens(queries["query"].combine_chunks())
    user_counts = np.asarray(queries["users"])
    return token_lists.flatten(), user_counts[np.asarray(token_lists.value_parent_indices())]


class _CodeCounter:
    """Sums weights for the integer `codes`, and ignores all other codes."""

    def __init__(self, codes: Collection[int]) -> None:
        self._codes = pa.array(codes, pa.int64())
        self.counts = np.zeros(len(codes), np.int64)

    def add_codes(self, codes: IntArray, weights: IntArray) -> None:
        indices = _find_indices(pa.array(codes), self._codes)
        self.counts += np.bincount(indices, weights, len(self.counts) + 1)[:-1].astype(np.int64)


class NgramCounter:
    """Counts the distinct (user, query) pairs in which each of `ngrams` occurs."""

    def __init__(self, ngrams: Collection[Ngram]) -> None:
        self._ngrams = list({(START,), *ngrams})
        tokens = list({token for ngram in self._ngrams for token in ngram})
        # Ids start at 1, so that n-grams of different sizes never share a code.
        self._tokens, self._base = pa.array(tokens, pa.string()), len(tokens) + 2
        ids = {token: index + 1 for index, token in enumerate(tokens)}
        self._counter = _CodeCounter(
            [
                reduce(lambda code, token: code * self._base + ids[token], ngram, 0)
                for ngram in self._ngrams
            ]
        )

    def add_rows(self, rows: pa.Table) -> None:
        """Count the `query` column of `rows`, which hold all searches of their users."""
        tokens, weights = flatten_tokens(rows)
        codes = ids = _find_indices(tokens, self._tokens) + 1
        for size in range(1, MAX_NGRAM_SIZE + 1):
            self._counter.add_codes(codes, weights[: len(codes)])
            if size < MAX_NGRAM_SIZE:
                codes = codes[:-1] * self._base + ids[size:]

    def get_counts(self) -> Mapping[Ngram, int]:
        """Return the count of each requested n-gram. That of `(START,)` is the total."""
        return dict(zip(self._ngrams, self._counter.counts.tolist(), strict=True))


class BehaviorCounter:
    """Counts the transitions between the queries of each of `pairs`, and those queries' clicks."""

    def __init__(self, pairs: Collection[tuple[str, str]]) -> None:
        queries = sorted({query for pair in pairs for query in pair})
        self._queries = pa.array(queries, pa.string())
        self._ids = {query: index for index, query in enumerate(queries)}
        codes = {self._encode_pair(self._ids[first], self._ids[second]) for first, second in pairs}
        self._pair_indices = {int(code): index for index, code in enumerate(codes)}
        self._pair_users = _CodeCounter(list(self._pair_indices))
        # The last element of each array is for all queries that were not requested.
        self._degrees = np.zeros(len(queries) + 1, np.int64)
        self._click_totals = np.zeros(len(queries) + 1, np.int64)
        self._click_totals[-1] = _SUFFICIENT_CLICKS
        self._clicks: dict[int, Counter[str]] = defaultdict(Counter)

    def add_rows(self, rows: pa.Table) -> None:
        """Count `rows`, which hold all searches of their users."""
        query_ids = _find_indices(rows["query"], self._queries)
        rows = rows.append_column("query_id", pa.array(query_ids))
        self._add_transitions(rows.drop_columns("results").drop_null())
        self._add_clicks(rows.filter(self._click_totals[query_ids] < _SUFFICIENT_CLICKS))

    def count_transition_users(self, first: str, second: str) -> int:
        """Return how many users searched for `first` and `second` in succession, in any order."""
        code = self._encode_pair(self._ids[first], self._ids[second])
        return int(self._pair_users.counts[self._pair_indices[int(code)]])

    def estimate_chance_transitions(self, first: str, second: str) -> float:
        """Return the transitions between `first` and `second` if queries were independent."""
        degrees = self._degrees
        return float(degrees[self._ids[first]]) * degrees[self._ids[second]] / self._total_degree

    def compute_click_overlap(self, first: str, second: str) -> float:
        """Return the histogram intersection of the click distributions of `first` and `second`."""
        first_id, second_id = self._ids[first], self._ids[second]
        first_clicks, second_clicks = self._clicks[first_id], self._clicks[second_id]
        return sum(
            min(
                first_clicks[result] / self._click_totals[first_id],
                second_clicks[result] / self._click_totals[second_id],
            )
            for result in sorted(first_clicks.keys() & second_clicks.keys())
        )

    @property
    def _total_degree(self) -> int:
        return max(int(self._degrees.sum()), 1)

    def _encode_pair(self, first_id: IntArray | int, second_id: IntArray | int) -> IntArray:
        base = len(self._ids) + 1
        return np.minimum(first_id, second_id) * base + np.maximum(first_id, second_id)

    def _add_transitions(self, rows: pa.Table) -> None:
        query_ids = np.asarray(rows["query_id"])
        next_ids = _find_indices(rows["next_query"], self._queries)
        self._degrees += np.bincount(np.append(query_ids, next_ids), minlength=len(self._degrees))
        transitions = pa.table(
            {"user": rows["user"], "code": self._encode_pair(query_ids, next_ids)}
        )
        pairs = count_users(transitions, ["code"])
        self._pair_users.add_codes(np.asarray(pairs["code"]), np.asarray(pairs["users"]))

    def _add_clicks(self, rows: pa.Table) -> None:
        result_lists = rows["results"].combine_chunks()
        results = result_lists.flatten()
        clicks = rows.select(["user", "query_id"]).take(result_lists.value_parent_indices())
        clicks = clicks.append_column("result", results.field("id"))
        clicks = count_users(
            clicks.filter(results.field("clicked")).drop_null(), ["query_id", "result"]
        )
        columns = (clicks[name].to_pylist() for name in ("query_id", "result", "users"))
        for query_id, result, user_count in zip(*columns, strict=True):
            self._clicks[query_id][result] += user_count
            self._click_totals[query_id] += user_count
        for query_id in clicks["query_id"].unique().to_pylist():
            if len(counts := self._clicks[query_id]) > _MAX_RESULTS_PER_QUERY:
                self._clicks[query_id] = Counter(dict(counts.most_common(_MAX_RESULTS_PER_QUERY)))


def scan_sessions(
    sessions: StoragePath, ngrams: Collection[Ngram], pairs: Collection[tuple[str, str]]
) -> tuple[Mapping[Ngram, int], BehaviorCounter]:
    """Return the counts of `ngrams` in `sessions`, and the behavior on the query `pairs`."""
    ngram_counter, behavior = NgramCounter(ngrams), BehaviorCounter(pairs)
    for rows in iter_user_batches(sessions, ["query", "next_query", "results"]):
        ngram_counter.add_rows(rows)
        behavior.add_rows(rows)
    return ngram_counter.get_counts(), behavior


def _find_indices(values: pa.Array | pa.ChunkedArray, value_set: pa.Array) -> IntArray:
    """Return the index of each of `values` in `value_set`, or its length for an absent value."""
    return np.asarray(pc.index_in(values, value_set).fill_null(len(value_set)), np.int64)
