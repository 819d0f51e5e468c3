"""The retriever of the pool's completions."""

from collections.abc import Sequence

from fmn.caches import cache_text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.pool import Pool
from fmn.release.scopes import ScopePool
from fmn.suggest.matching import (
    EXACT_MATCH,
    MIN_DIRECT_SCORE,
    MIN_TYPO_SCORE,
    NO_MATCH,
    PARTIAL_WORDS_MATCH,
    get_min_match_score,
)
from fmn.suggest.matching.edits import EditSelector
from fmn.suggest.matching.lookups import IndexLookups
from fmn.suggest.request import Request, Task
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.stored_prefixes import StoredPrefixes

_CACHE_SIZE = 3000
_MAX_REJECTION_COUNT = 100
"""A lookup's remaining rows are skipped after this many have failed to match."""


class PrefixRetriever:
    """Proposes the most popular queries of each kind of match, the closest kind first.

    It searches `artifacts` unless they are `stored`.
    """

    name = "prefix"

    def __init__(self, artifacts: ReleaseArtifacts, stored: StoredPrefixes) -> None:
        self._pool, self._stored = artifacts.pool, stored
        self._find_completions = cache_text(_CACHE_SIZE)(
            CompletionFinder(artifacts).find_completions
        )

    def recall(self, request: Request) -> Sequence[str]:
        if request.task is not Task.COMPLETION:
            return ()
        if (queries := self._stored.read_matches(request)) is not None:
            return queries
        # Twice `k` leaves a full list after the block lists and the near-duplicate filter.
        return self._find_completions(request.prefix, 2 * request.k, request.scope_pool)

    def has_direct_match(self, request: Request) -> bool:
        """Return whether a query that `recall` proposes contains what was typed."""
        queries = self.recall(request)
        entry = (request.scope_pool or self._pool).get_entry(queries[0]) if queries else None
        return bool(
            entry and request.prefix.score_match(queries[0], entry.words) >= MIN_DIRECT_SCORE
        )


class CompletionFinder:
    """Looks up the pool's matches with a prefix in the indexes of `artifacts`."""

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._pool, self._index = artifacts.pool, artifacts.completion_index
        self._edit_selector = EditSelector()

    def find_completions(
        self, prefix: Prefix, limit: int, scope: ScopePool | None = None
    ) -> list[str]:
        """Return the `limit` best matches with `prefix` in the pool or `scope`, all of one tier."""
        if not prefix.typed.joined:
            return []
        pool = scope or self._pool
        index = scope.completion_index if scope else self._index
        lookups = IndexLookups(index, prefix.typed, self._edit_selector)
        if (anchor_rows := lookups.find_anchor_rows()) is None:
            scores = self._run_lookups(pool, prefix, lookups, limit)
        else:
            scores = {}
            self._add_matches(pool, prefix, anchor_rows, EXACT_MATCH, limit, scores)
        min_listed_score = get_min_match_score(max(scores.values(), default=MIN_TYPO_SCORE))
        queries = [query for query, score in scores.items() if score >= min_listed_score]
        return sorted(queries, key=scores.__getitem__, reverse=True)[:limit]

    def _run_lookups(
        self, pool: Pool | ScopePool, prefix: Prefix, lookups: IndexLookups, limit: int
    ) -> dict[str, float]:
        """Return the scores of the matches, from the closest kind until there are `limit`."""
        rows, are_verified = lookups.find_exact_rows()
        scores: dict[str, float] = {}
        if are_verified:
            scores = dict.fromkeys(map(pool.get_query, rows[:limit].tolist()), EXACT_MATCH)
        else:
            self._add_matches(pool, prefix, rows.tolist(), EXACT_MATCH, limit, scores)
        for max_score, min_score, find_rows in lookups.list_loose_lookups():
            min_listed_score = get_min_match_score(max(scores.values(), default=MIN_TYPO_SCORE))
            if max_score < min_listed_score:
                break
            if sum(score >= max_score for score in scores.values()) >= limit:
                break
            min_score = max(min_score, min_listed_score)
            self._add_matches(pool, prefix, find_rows().tolist(), min_score, limit, scores)
        return scores

    def _add_matches(
        self,
        pool: Pool | ScopePool,
        prefix: Prefix,
        rows: list[int],
        min_score: float,
        limit: int,
        scores: dict[str, float],
    ) -> None:
        """Add the matches among `rows` to `scores`, until `limit` of them have `min_score`."""
        match_count = rejection_count = 0
        # Once a direct match or a full list of partial ones is known, no other is worth scoring.
        needs_direct = max(scores.values(), default=NO_MATCH) >= MIN_DIRECT_SCORE
        partial_count = 0
        for query in map(pool.get_query, rows):
            if (
                (score := scores.get(query)) is None
                and (not needs_direct or prefix.prefilter.may_match_directly(query))
                and (entry := pool.get_entry(query))
            ):
                score = prefix.score_match(query, entry.words)
                if score >= MIN_TYPO_SCORE:
                    scores[query] = score
                partial_count += score == PARTIAL_WORDS_MATCH
                needs_direct |= score >= MIN_DIRECT_SCORE or partial_count == limit
            if score is not None and score >= min_score:
                match_count += 1
            else:
                rejection_count += 1
            if match_count == limit or rejection_count == _MAX_REJECTION_COUNT:
                break
