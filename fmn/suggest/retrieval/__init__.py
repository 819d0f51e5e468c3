"""Collects the queries that each retriever proposes, and turns them into candidates."""

from collections.abc import Collection, Container, Iterable
from functools import partial
from typing import Protocol

from fmn import text
from fmn.caches import cache_text
from fmn.index.mmap_table import ABSENT
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.scopes import ScopePool
from fmn.settings.publishing import SuggestSettings
from fmn.suggest.candidates import CATALOGUE, COMPOSED, HISTORY, Candidate
from fmn.suggest.matching import EXACT_MATCH, NO_MATCH, get_min_match_score
from fmn.suggest.request import Request, Task
from fmn.suggest.retrieval import pool
from fmn.suggest.retrieval.boosted import BoostedRetriever
from fmn.suggest.retrieval.composition import QueryComposer
from fmn.suggest.retrieval.prefix import PrefixRetriever
from fmn.suggest.retrieval.trending import TrendingRetriever
from fmn.suggest.retrieval.user_history import UserHistoryRetriever
from fmn.suggest.scoping import SELF_SCOPED_SOURCES

_CACHE_SIZE = 3000
_UNFILTERED_SOURCES = frozenset((COMPOSED, HISTORY, *SELF_SCOPED_SOURCES))


class Retriever(Protocol):
    """A source of candidates. It proposes queries, and only the ranker orders them."""

    name: str

    def recall(self, request: Request) -> Iterable[str]:
        """Return normalized queries of the pool or the history, or composed display texts."""


def create_retrievers(
    artifacts: ReleaseArtifacts, settings: SuggestSettings, prefix_retriever: PrefixRetriever
) -> list[Retriever]:
    """Return `prefix_retriever` and the others over `artifacts`, as `settings` configure them.

    A candidate's source is the first of them that proposes it.
    """
    is_learned = settings.ranking == "learned"
    return [
        prefix_retriever,
        pool.CooccurrenceRetriever(artifacts),
        pool.ClickRetriever(artifacts),
        pool.NetworkRetriever(artifacts, requires_topic=is_learned),
        pool.SharedWordsRetriever(artifacts),
        pool.PopularRetriever(artifacts, pads_related=not is_learned),
        TrendingRetriever(),
        BoostedRetriever(artifacts),
        UserHistoryRetriever(prefix_retriever, artifacts.segmenter, settings.history_share),
        *([QueryComposer(artifacts, prefix_retriever)] if settings.compose else []),
    ]


class CandidateGenerator:
    """Merges the proposals of `retrievers`, and looks each up in `artifacts` and the history."""

    def __init__(self, artifacts: ReleaseArtifacts, retrievers: Collection[Retriever]) -> None:
        self.retrievers = retrievers
        self._pool, self._segmenter = artifacts.pool, artifacts.segmenter
        self._has_catalogue = artifacts.products is not None
        self._find_better_form = cache_text(_CACHE_SIZE)(partial(_find_better_form, artifacts))

    def generate_candidates(self, request: Request) -> list[Candidate]:
        """Return one candidate for each distinct query that is proposed for `request`."""
        candidates: dict[str, Candidate] = {}
        for retriever in self.retrievers:
            name = retriever.name
            proposals = retriever.recall(request)
            if (scope := request.scope_pool) and name not in _UNFILTERED_SOURCES:
                proposals = _select_in_scope(proposals, scope, request.history.query_index)
            for proposal in proposals:
                query = self._resolve_composed(request, proposal) if name == COMPOSED else proposal
                if (candidate := candidates.get(query)) is None:
                    composed_text = proposal if name == COMPOSED else ""
                    candidates[query] = self.build_candidate(request, query, name, composed_text)
                elif name not in candidate.retriever_names:
                    candidate.retriever_names.append(name)
        if request.task is Task.COMPLETION:
            _reject_lower_tiers(candidates.values())
        return list(candidates.values())

    def build_candidate(
        self,
        request: Request,
        normalized_query: str,
        retriever_name: str = "none",
        composed_text: str = "",
    ) -> Candidate:
        """Build a candidate that `retriever_name` proposed.

        `composed_text` is shown unless the pool or the history has the query.
        """
        history, pool_index, trend = request.history, ABSENT, None
        history_index = history.query_index.get(normalized_query, ABSENT)
        query_pool = request.scope_pool or self._pool
        if entry := query_pool.get_entry(normalized_query):
            pool_index, display_text, words = entry
        elif history_index != ABSENT:
            display_text = history.get_last_event(history_index).query
            words = self._segmenter.split_words(normalized_query)
        elif (
            request.trends
            and not composed_text
            and (trend := request.trends.get_trend(normalized_query))
        ):
            display_text, words = trend.count.display_text, trend.words
        else:
            display_text = composed_text or normalized_query
            words = self._segmenter.split_words(normalized_query)
        match_score = EXACT_MATCH
        if request.task is Task.COMPLETION:
            match_score = request.prefix.score_match(normalized_query, words)
        is_phrase = (
            self._has_catalogue and entry and not query_pool.get_user_count(normalized_query)
        )
        names = [CATALOGUE, retriever_name] if is_phrase else [retriever_name]
        return Candidate(
            normalized_query,
            display_text,
            words,
            pool_index,
            ABSENT if request.scope_pool else pool_index,
            history_index,
            match_score,
            names,
            names[0] if history_index == ABSENT else HISTORY,
            is_composed=pool_index == history_index == ABSENT and not trend,
        )

    def _resolve_composed(self, request: Request, display_text: str) -> str:
        """Return the normalized query of `display_text`, or the pool's better form of it."""
        query, better_query = self._find_better_form(display_text)
        if query in request.history.query_index:
            return query
        if (scope := request.scope_pool) is None:
            return better_query
        better_query = scope.localize_query(better_query)
        return better_query if scope.get_entry(better_query) else query


def _find_better_form(artifacts: ReleaseArtifacts, display_text: str) -> tuple[str, str]:
    """Return the normalized `display_text`, and the pool's variant of it or else the same."""
    pool, query = artifacts.pool, text.normalize_query(display_text)
    if query in pool.query_index:
        return query, query
    row = pool.find_variant_row(artifacts.segmenter.split_words(query), False)
    return query, query if row is None else pool.get_query(row)


def _select_in_scope(
    proposals: Iterable[str], scope: ScopePool, own_queries: Container[str]
) -> list[str]:
    """Return those of `proposals` that are in `own_queries` or in `scope`, as it spells them."""
    queries = (
        query if query in own_queries else scope.localize_query(query) for query in proposals
    )
    return [query for query in queries if query in own_queries or scope.get_entry(query)]


def _reject_lower_tiers(candidates: Collection[Candidate]) -> None:
    """Give NO_MATCH to the `candidates` that would pad a list of better matches."""
    # A composed query repeats the prefix, typo included, so is no evidence that it is right.
    scores = [candidate.match_score for candidate in candidates if candidate.source != COMPOSED]
    min_score = get_min_match_score(max(scores, default=NO_MATCH))
    for candidate in candidates:
        if candidate.match_score < min_score:
            candidate.match_score = NO_MATCH
