"""The retriever of the pool's boosted queries, which may be too rare for the other retrievers."""

from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import islice

from fmn.release.artifacts import ReleaseArtifacts
from fmn.safety.rules import RuleIndex
from fmn.suggest.request import Request
from fmn.suggest.request.query_lookup import QueryLookup
from fmn.text.terms import extract_terms

_MAX_QUERIES_PER_TERM = 50


class BoostedRetriever:
    """Proposes the most popular queries of `artifacts` that the request's rules boost."""

    name = "boosted"

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._get_lookup = lru_cache(2)(partial(_index_boosted_queries, artifacts))

    def recall(self, request: Request) -> Iterable[str]:
        rules = request.rules
        if not rules.index.tables.boost:
            return ()
        queries = request.find_matches(self._get_lookup(rules.index))
        return islice((query for query in queries if rules.compute_log_boost(query) > 0), request.k)


def _index_boosted_queries(artifacts: ReleaseArtifacts, index: RuleIndex) -> QueryLookup:
    pool, rows = artifacts.pool, set[int]()
    for term in {term for boost in index.tables.boost if boost.factor > 1 for term in boost.terms}:
        word_terms = extract_terms(artifacts.segmenter.split_words(term))
        rarest_rows = min((pool.get_rows_with_term(item.key) for item in word_terms), key=len)
        matching_rows = (row for row in rarest_rows if index.has_term(pool.get_query(row), term))
        rows.update(islice(matching_rows, _MAX_QUERIES_PER_TERM))
    queries = map(pool.get_query, sorted(rows))
    return QueryLookup(
        {query: entry.words for query in queries if (entry := pool.get_entry(query))}
    )
