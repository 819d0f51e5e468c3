"""The retriever over the user's own queries."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import chain, compress, count, islice
from operator import not_
from typing import NamedTuple

from fmn import text
from fmn.caches import IdentityCache
from fmn.suggest.candidates import HISTORY
from fmn.suggest.matching import MIN_DIRECT_SCORE, MIN_TYPO_SCORE
from fmn.suggest.request import Request, Task
from fmn.suggest.request.topic import Topic
from fmn.suggest.request.user_history import UserHistory
from fmn.suggest.retrieval.prefix import PrefixRetriever
from fmn.text.terms import get_common_start


class _RankedQueries(NamedTuple):
    """A user's queries by frecency, and by how often they followed the current one."""

    indices: list[int]
    lines: str
    """Each without spaces, after a line break."""
    other_ranks: set[int]
    """The positions of those that are not ASCII."""


class UserHistoryRetriever:
    """Proposes the user's frequent, recent and overlapping queries.

    They may take the fraction `history_share` of a list.
    """

    name = HISTORY

    def __init__(
        self, prefix_retriever: PrefixRetriever, segmenter: text.Segmenter, history_share: float
    ) -> None:
        self._prefix_retriever, self._segmenter = prefix_retriever, segmenter
        self._history_share = history_share
        self._rankings = IdentityCache[UserHistory, _RankedQueries]()

    def recall(self, request: Request) -> Iterable[str]:
        history, queries, limit = request.history, request.history.queries, request.recall_size
        if request.novel or not queries:
            return ()
        if request.task is Task.COMPLETION:
            match_count = math.ceil(max(2 * self._history_share, 1) * request.k)
            return islice(self._find_matches(request), match_count)
        latest_count = (
            request.k if request.task is Task.EMPTY_PREFIX else len(request.earlier_topics) + 1
        )
        latest_queries = [event.normalized_query for event in history.events[-latest_count:]]
        if request.task is Task.EMPTY_PREFIX:
            overlapping_queries = _find_overlapping_queries(history, request.topic, request.k)
            frequent_queries = map(queries.__getitem__, self._rank_queries(request).indices[:limit])
            return chain(frequent_queries, overlapping_queries, latest_queries)
        overlapping = (
            _find_overlapping_queries(history, topic, topic_limit)
            for topic, topic_limit in request.list_topic_limits()
        )
        associated = map(queries.__getitem__, request.associated_query_indices[-limit:])
        return chain(*overlapping, associated, latest_queries)

    def _find_matches(self, request: Request) -> Iterator[str]:
        """Yield the direct matches, or the looser ones if the pool has no direct match either."""
        history, prefix, ranking = request.history, request.prefix, self._rank_queries(request)
        has_direct_match = False
        for min_score in (MIN_DIRECT_SCORE, MIN_TYPO_SCORE):
            ranks = prefix.prefilter.select_queries(ranking.lines, min_score < MIN_DIRECT_SCORE)
            for index in map(ranking.indices.__getitem__, sorted(ranking.other_ranks.union(ranks))):
                query = history.queries[index]
                if prefix.score_match(query, self._segmenter.split_words(query)) >= min_score:
                    has_direct_match = True
                    yield query
            if has_direct_match or self._prefix_retriever.has_direct_match(request):
                return

    def _rank_queries(self, request: Request) -> _RankedQueries:
        history = request.history
        if (ranking := self._rankings.get(history)) is None:
            transitions = history.weight_neighbors(request.normalized_query, 1)
            weights = history.frecency + 3 * history.sum_by_query(transitions)
            indices = (-weights[:-1]).argsort(kind="stable").tolist()
            queries = list(map(history.queries.__getitem__, indices))
            lines = text.remove_spaces("\n".join(["", *queries]))
            other_ranks = set(compress(count(), map(not_, map(str.isascii, queries))))
            self._rankings.set(history, ranking := _RankedQueries(indices, lines, other_ranks))
        return ranking


def _find_overlapping_queries(history: UserHistory, topic: Topic, limit: int) -> list[str]:
    """Return the `limit` queries of `history` that have the most term weight of `topic`."""
    overlaps: dict[int, float] = defaultdict(float)
    for term in topic.terms.terms:
        for index in history.find_queries_with_prefix(get_common_start(term.key)):
            overlaps[index] += term.weight
    return [history.queries[index] for index in nlargest(limit, overlaps, overlaps.__getitem__)]
