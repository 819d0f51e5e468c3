"""Caches the scored completions of requests that have no history, and so depend on no user."""

from collections.abc import Callable, Hashable, Iterable

from fmn.caches import cache_text
from fmn.suggest.candidates import TRENDING
from fmn.suggest.request import Request, Task
from fmn.suggest.retrieval import Retriever
from fmn.suggest.retrieval.boosted import BoostedRetriever
from fmn.suggest.stored_prefixes import Ranking, StoredPrefixes

_CACHE_SIZE, _MAX_CACHED_K = 800, 20


class AnonymousRankingCache:
    """The rankings of the candidates of `retrievers`, some of them `stored`. Thread-safe.

    An entry is keyed by what the rules and the trends propose. Blocks, pins, stock, boosts and the
    weights of trends apply after ranking, so no edit of them makes an entry stale.
    """

    def __init__(self, retrievers: Iterable[Retriever], stored: StoredPrefixes) -> None:
        self._stored = stored
        live_names = TRENDING, BoostedRetriever.name
        self._live_retrievers = [item for item in retrievers if item.name in live_names]
        self._get_entry = cache_text(_CACHE_SIZE)(_create_entry)

    def get_ranking(self, request: Request, rank: Callable[[Request], Ranking]) -> Ranking:
        """Return `rank(request)`, which the caller must not modify."""
        if (
            request.task is Task.RELATED
            or request.user.stored_events
            or request.k > _MAX_CACHED_K
            or request.rules.list_rewrites(request.normalized_input)
        ):
            return rank(request)
        proposals = self._list_live_proposals(request)
        if not proposals and (ranking := self._stored.read_ranking(request)):
            return ranking
        entry = self._get_entry(request.prefix.cache_key, request.k, request.scope, *proposals)
        if not entry:
            entry.append(rank(request))
        return entry[0]

    def _list_live_proposals(self, request: Request) -> list[Hashable]:
        proposals: list[Hashable] = []
        for retriever in self._live_retrievers:
            for query in retriever.recall(request):
                trend = request.trends and request.trends.get_trend(query)
                proposals += retriever.name, query, trend and trend.count.display_text
        return proposals


def _create_entry(*_key: Hashable) -> list[Ranking]:
    """Return a slot for the ranking of a key, which the first request to get it fills."""
    return []
