"""The retriever of the queries that many users have just searched for."""

from collections.abc import Iterable
from itertools import islice

from fmn.suggest.candidates import TRENDING
from fmn.suggest.request import Request


class TrendingRetriever:
    """Proposes the strongest trends of the request's scope that match its input."""

    name = TRENDING

    def recall(self, request: Request) -> Iterable[str]:
        if (trends := request.trends) is None:
            return ()
        queries = filter(trends.get_weight, request.find_matches(trends.lookup))
        return islice(queries, 2 * request.k)
