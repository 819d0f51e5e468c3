"""Retrievers over the pool: the queries that enough users searched for."""

from collections.abc import Iterable
from itertools import chain, filterfalse, islice

from fmn.caches import cache_text
from fmn.index.mmap_table import ABSENT
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.pool import Pool
from fmn.release.scopes import ScopePool
from fmn.suggest.request import Request, Task
from fmn.suggest.request.topic import Topic
from fmn.suggest.weighted_terms import TopicTerms

_MIN_COVERAGE = 0.3
_MAX_SCANNED_ROWS = 2048


class NetworkRetriever:
    """Proposes the nearest queries in the FAISS index, and the memory's pointer targets.

    With `requires_topic`, a related search must share a term, clicks or sessions with the query.
    Other retrievers list those, so the index is searched only if there are too many to list.
    """

    name = "network"

    def __init__(self, artifacts: ReleaseArtifacts, requires_topic: bool) -> None:
        self._pool, self._index = artifacts.pool, artifacts.index
        self._requires_topic = requires_topic

    def recall(self, request: Request) -> Iterable[str]:
        if request.task is Task.COMPLETION:
            return ()
        is_restricted = request.task is Task.RELATED and self._requires_topic
        if is_restricted and _count_neighbors(self._pool, request.topic) <= request.recall_size:
            return ()
        if not (encoding := request.network.encoding).vector.any():  # zero if untrained
            return ()
        rows = self._index.search(encoding.vector, request.recall_size)
        if scope := request.scope_pool:
            # Few of the site's nearest queries may be in the scope, so scan its most popular.
            scanned_rows = scope.pool_rows[:_MAX_SCANNED_ROWS]
            scores = self._pool.vectors[scanned_rows] @ encoding.vector
            nearest_rows = scanned_rows[(-scores).argsort()[: request.recall_size]].tolist()
            rows = [*scope.select_pool_rows(rows), *nearest_rows]
        proposals = dict(zip(map(self._pool.get_query, rows), rows, strict=True))
        for query in filter(request.history.query_index.__contains__, encoding.pointer_weights):
            proposals[query] = self._pool.query_index.get(query, ABSENT)
        if is_restricted:
            return [
                query for query, row in proposals.items() if request.may_be_on_topic(query, row)
            ]
        return proposals


class CooccurrenceRetriever:
    """Proposes what other users searched for right after the current query, or right before."""

    name = "cooccurrence"

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._pool = artifacts.pool

    def recall(self, request: Request) -> Iterable[str]:
        pool, topic, limit = self._pool, request.topic, request.recall_size
        if not topic.pool_query:
            return ()
        next_rows = map(pool.query_index.__getitem__, pool.next_queries[topic.pool_query])
        rows = (_limit_rows(request, rows, limit) for rows in (next_rows, topic.associations))
        queries = map(pool.get_query, chain.from_iterable(rows))
        if request.task is Task.COMPLETION:
            return filter(request.prefix.is_start_of, queries)
        return queries


class ClickRetriever:
    """Proposes the queries that lead to the same results as the current one, or a name in it."""

    name = "clicks"

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._pool = artifacts.pool

    def recall(self, request: Request) -> Iterable[str]:
        if request.task is not Task.RELATED:
            return ()
        overlaps = [(topic.click_overlaps, limit) for topic, limit in request.list_topic_limits()]
        overlaps += [(name_overlaps, request.k) for name_overlaps in request.topic.names.values()]
        rows = (_limit_rows(request, rows, limit) for rows, limit in overlaps)
        return map(self._pool.get_query, chain.from_iterable(rows))


class SharedWordsRetriever:
    """Proposes the queries that have the most of the current query's term weight."""

    name = "shared_words"

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._pool = artifacts.pool
        self._find_rows = cache_text(500)(_find_rows)

    def recall(self, request: Request) -> Iterable[str]:
        if request.task is not Task.COMPLETION:
            pool = request.scope_pool or self._pool
            for topic, limit in request.list_topic_limits():
                yield from map(pool.get_query, self._find_rows(pool, topic.terms, limit))


def _count_neighbors(pool: Pool, topic: Topic) -> int:
    """Return the most queries that one retriever may find for `topic`."""
    term_count = sum(len(pool.get_rows_with_term(key)) for key in topic.terms.keys)
    return max(term_count, len(topic.click_overlaps), len(topic.associations))


def _limit_rows(request: Request, rows: Iterable[int], limit: int) -> Iterable[int]:
    """Return the first `limit` of the pool's `rows` that are in the scope of `request`."""
    return islice(request.scope_pool.select_pool_rows(rows) if request.scope_pool else rows, limit)


def _find_rows(pool: Pool | ScopePool, terms: TopicTerms, limit: int) -> list[int]:
    coverages: dict[int, float] = {}
    for term in terms.terms:
        sums = dict.fromkeys(pool.get_rows_with_term(term.key), term.weight)
        for row in sums.keys() & coverages.keys():
            sums[row] += coverages[row]
        coverages |= sums
    rows = sorted(coverages, key=coverages.__getitem__, reverse=True)[:limit]
    return [row for row in rows if coverages[row] >= _MIN_COVERAGE]


class PopularRetriever:
    """Proposes the most popular queries that are new to the user, for the empty prefix.

    With `pads_related`, which only the baselines use, it proposes them as related searches too.
    """

    name = "popular"

    def __init__(self, artifacts: ReleaseArtifacts, pads_related: bool) -> None:
        self._pool = artifacts.pool
        self._tasks = {Task.EMPTY_PREFIX, Task.RELATED} if pads_related else {Task.EMPTY_PREFIX}

    def recall(self, request: Request) -> Iterable[str]:
        if request.task not in self._tasks:
            return ()
        pool = request.scope_pool or self._pool
        queries = map(pool.get_query, pool.rows)
        new_queries = filterfalse(request.history.query_index.__contains__, queries)
        return islice(new_queries, request.recall_size // 2 + request.k)
