"""The baselines of the evaluation, which get the same history and policy as the full system.

They read the pool's counts and the sessions, and use no serving retriever, so a change to the
product never moves them. Two resemble values of `suggest.ranking`, but those have limits that would
understate a baseline:

- Co-occurrence uses raw transition counts. The serving strategy has only the pairs that pass the
  privacy threshold.
- Most popular ranks the entire pool, whatever the user's history. The serving strategy retrieves no
  related search that the user has made, and caps such completions by `suggest.history_share`.
"""

import math
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn import text
from fmn.evaluation.audit.tokens import FUNCTION_WORDS
from fmn.evaluation.metrics import K
from fmn.evaluation.session_batches import count_users, iter_user_batches
from fmn.storage.filesystem import StoragePath
from fmn.suggest.request import Request
from fmn.suggest.suggester import Suggester

_MAX_MATCHES = 20 * K  # enough to leave a full list after policy filtering
_MAX_INDEXED_QUERIES = 200_000
_MAX_SUFFIX_WORDS, _MAX_SUFFIX_ROWS = 4, 1_000_000


class Baseline(StrEnum):
    """A reference system. The values are stored in manifests."""

    MOST_POPULAR = "most popular"
    TRENDING = "trending"
    COOCCURRENCE = "co-occurrence"
    COOCCURRENCE_AND_SHARED_WORDS = "co-occurrence + shared words"
    DROP_WORD_FIRST = "drop a word first"
    USER_HISTORY_FIRST = "own history first"
    USER_HISTORY_WITH_SHARED_WORDS = "own history with shared words"
    USER_HISTORY_TRENDING_AND_SUFFIXES = "own history, trending, suffixes"


def count_transitions(
    sessions: StoragePath, queries: Collection[str], before: datetime
) -> dict[str, Counter[str]]:
    """Count the next queries of each of `queries` in `sessions`, up to the time `before`.

    These are raw counts, without the privacy threshold that applies to a release's pairs.
    """
    is_requested = pc.field("query").isin(pa.array(sorted(queries), pa.string()))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    columns = ["query", "next_query"]
    for rows in iter_user_batches(sessions, [*columns, "next_time"]):
        transitions = rows.filter(is_requested & (pc.field("next_time") < before))
        for pair in transitions.group_by(columns).aggregate([([], "count_all")]).to_pylist():
            counts[pair["query"]][pair["next_query"]] += pair["count_all"]
    return counts


def count_suffixes(sessions: StoragePath, before: datetime, min_users: int) -> dict[str, int]:
    """Count the users of each run of words that ends a query in `sessions`, before `before`.

    Only suffixes with `min_users` are returned. A large table is sampled by its first rows.
    """
    counts = Counter[str]()
    for batch in iter_user_batches(sessions, ["query", "time"], _MAX_SUFFIX_ROWS):
        rows = batch.filter(pc.field("time") < before)
        for word_count in range(1, _MAX_SUFFIX_WORDS + 1):
            pattern = f"(?:^| )(?P<suffix>[^ ]+(?: [^ ]+){{{word_count - 1}}})$"
            suffixes = pc.struct_field(pc.extract_regex(rows["query"], pattern), "suffix")
            user_counts = count_users(
                rows.append_column("suffix", suffixes).drop_null(), ["suffix"]
            )
            counts.update(dict(zip(*user_counts.to_pydict().values(), strict=True)))
    return {suffix: count for suffix, count in counts.items() if count >= min_users}


class Baselines:
    """Ranks normalized queries for each `Baseline`, with the pool and policy of `suggester`.

    `transition_counts` and `suffix_counts` are from `count_transitions` and `count_suffixes`.
    """

    def __init__(
        self,
        suggester: Suggester,
        transition_counts: Mapping[str, Counter[str]],
        suffix_counts: Mapping[str, int],
    ) -> None:
        self._site_rules, self._pool = suggester.site_rules, suggester.artifacts.pool
        self._split_words = suggester.artifacts.segmenter.split_words
        self._transition_counts = transition_counts
        queries = list(self._pool.queries)
        self._popular, self._trending = (
            _RankedTexts(queries, self._pool.counts[name][:-1]) for name in ("users", "trend_slow")
        )
        suffixes = sorted(suffix_counts)
        self._suffixes = _RankedTexts(suffixes, np.array([suffix_counts[s] for s in suffixes]))
        self._queries_by_word: dict[str, list[str]] = defaultdict(list)
        for query in self._popular.texts[:_MAX_INDEXED_QUERIES]:
            for word in set(self._split_words(query)):
                self._queries_by_word[word].append(query)

    def rank_next_queries(self, query: str) -> list[str]:
        """Return the queries that followed `query`, by descending transition count."""
        counts = self._transition_counts.get(query, Counter())
        return sorted(counts, key=lambda next_query: (-counts[next_query], next_query))

    def rank_related(self, request: Request) -> dict[str, Iterable[str]]:
        """Return each baseline's next queries for `request`, padded with popular queries."""
        next_queries = [
            query
            for query in self.rank_next_queries(request.normalized_query)
            if query in self._pool.query_index
        ]
        words = request.query_words
        content_words = set(words) - FUNCTION_WORDS
        similar_queries = next_queries + self._rank_by_shared_words(content_words)
        truncations = [words[:end] for end in range(len(words) - 1, 0, -1)]
        deletions = [words[:index] + words[index + 1 :] for index in range(len(words) - 1)]
        reductions = list(map(text.join_words, truncations + deletions))
        lists: dict[str, Iterable[str]] = {
            Baseline.MOST_POPULAR: [],
            Baseline.TRENDING: self._trending.texts,
            Baseline.COOCCURRENCE: next_queries,
            Baseline.COOCCURRENCE_AND_SHARED_WORDS: similar_queries,
            Baseline.DROP_WORD_FIRST: reductions + similar_queries,
        }
        if not request.novel:
            history = _rank_history(request)
            similar_history = (
                query for query in history if not content_words.isdisjoint(self._split_words(query))
            )
            lists[Baseline.USER_HISTORY_FIRST] = history + next_queries
            lists[Baseline.USER_HISTORY_WITH_SHARED_WORDS] = chain(similar_history, similar_queries)
        excluded_queries = (
            request.history.query_index if request.novel else {request.normalized_query}
        )
        return {
            baseline: self._apply_policy(
                request, chain(queries, self._popular.texts), excluded_queries
            )
            for baseline, queries in lists.items()
        }

    def rank_completions(self, request: Request, input_text: str) -> dict[str, Iterable[str]]:
        """Return each baseline's completions of the typed `input_text` for `request`."""
        prefix = text.normalize_query(input_text)
        if input_text[-1:].isspace() and not text.has_chinese(prefix[-1:]):
            prefix += " "
        history_matches = [
            query for query in _rank_history(request) if f"{query} ".startswith(prefix)
        ]
        trending_matches = self._trending.find_by_prefix(prefix)
        lists: dict[str, Iterable[str]] = {
            Baseline.MOST_POPULAR: self._popular.find_by_prefix(prefix),
            Baseline.TRENDING: trending_matches,
            Baseline.USER_HISTORY_FIRST: chain(history_matches, trending_matches),
            Baseline.USER_HISTORY_TRENDING_AND_SUFFIXES: chain(
                history_matches, trending_matches, self._complete_with_suffixes(prefix)
            ),
        }
        return {
            baseline: self._apply_policy(request, queries) for baseline, queries in lists.items()
        }

    def _rank_by_shared_words(self, words: Collection[str]) -> list[str]:
        """Rank the pool's queries by the IDF of their `words`, and shorter queries higher."""
        scores: dict[str, float] = defaultdict(float)
        for word in sorted(words):
            queries = self._queries_by_word.get(word, [])
            idf = math.log1p(len(self._popular.texts) / (len(queries) + 1))
            for query in queries[:_MAX_MATCHES]:
                scores[query] += idf / math.sqrt(len(self._split_words(query)))
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def _complete_with_suffixes(self, prefix: str) -> Iterator[str]:
        """Replace the last words of `prefix` with frequent suffixes, the longest overlap first."""
        for start in range(len(prefix)):
            if start == 0 or prefix[start - 1] == " ":
                suffixes = self._suffixes.find_by_prefix(prefix[start:])
                yield from (prefix[:start] + suffix for suffix in suffixes)

    def _apply_policy(
        self, request: Request, queries: Iterable[str], excluded_queries: Container[str] = ()
    ) -> Iterator[str]:
        """Prepend the pins to `queries`, and drop the blocked, excluded and repeated ones.

        Without the policy, a baseline would win every example whose target the policy forbids.
        """
        pins = map(text.normalize_query, self._site_rules.get_pins(request))
        allowed_queries = (
            query
            for query in queries
            if not self._site_rules.check_policy(
                query, query in request.history.query_index, request.rules
            )
        )
        return _deduplicate_queries(chain(pins, allowed_queries), excluded_queries)


class _RankedTexts:
    """The `texts`, in descending order of their `scores`."""

    def __init__(self, texts: Sequence[str], scores: np.ndarray) -> None:
        self.texts = [texts[index] for index in np.argsort(-scores, kind="stable")]
        self._ranks = np.array(sorted(range(len(texts)), key=self.texts.__getitem__), np.int64)
        self.find_by_prefix = cache(self._find_by_prefix)

    def _find_by_prefix(self, prefix: str) -> list[str]:
        """Return the best texts that start with `prefix`, whose trailing space ends a word."""
        start, end = (
            bisect_left(self._ranks, bound, key=lambda rank: f"{self.texts[rank]} ")
            for bound in (prefix, f"{prefix}{chr(sys.maxunicode)}")
        )
        return [self.texts[rank] for rank in np.sort(self._ranks[start:end])[:_MAX_MATCHES]]


def _rank_history(request: Request) -> list[str]:
    """Return the user's distinct queries, by descending frecency."""
    history = request.history
    return [history.queries[row] for row in np.argsort(-history.frecency[:-1], kind="stable")]


def _deduplicate_queries(queries: Iterable[str], excluded_queries: Container[str]) -> Iterator[str]:
    seen_queries = set()
    for query in queries:
        if query not in seen_queries and query not in excluded_queries:
            seen_queries.add(query)
            yield query
