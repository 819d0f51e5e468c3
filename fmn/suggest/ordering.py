"""Orders scored candidates, in tiers that no score overrides."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, count
from operator import neg, or_

from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.candidates import Candidate
from fmn.suggest.equivalents import mark_equivalents
from fmn.suggest.matching import EXACT_MATCH
from fmn.suggest.merchandising import mark_buried
from fmn.suggest.near_duplicates import pool_duplicate_scores
from fmn.suggest.partial_forms import mark_partial_forms
from fmn.suggest.request import Request, Task
from fmn.suggest.request.evidence import Evidence

# From this score on, the evidence for a related search counts one grade higher. With `novel`, the
# user's own queries are no competitors, so the same score is a larger share of what remains.
_CERTAIN_SCORE, _CERTAIN_NOVEL_SCORE = 0.008, 0.002
_MAX_IGNORE_COUNT = 3


type RankedCandidate = tuple[Candidate, float, Evidence, bool]
"""A candidate, its score, the evidence for it with that score, and whether the user ignores it."""


def order_candidates(
    request: Request,
    candidates: Sequence[Candidate],
    scores: Sequence[float],
    artifacts: ReleaseArtifacts | None,
) -> Iterator[RankedCandidate]:
    """Return `candidates` by descending `scores`, with the query's correction first.

    Last come the lower grades of evidence, then ignored candidates, then buried ones. Given
    `artifacts`, partial forms and equivalents have weak evidence. Loose completions follow others.
    """
    if request.task is not Task.RELATED:
        return _order_completions(request, candidates, scores)
    grades = list(map(partial(_grade_candidate, request), candidates, scores, strict=True))
    ranks = request.ignored_ranks
    is_ignored = [len(ranks.get(c.normalized_query, ())) >= _MAX_IGNORE_COUNT for c in candidates]
    follows_correction = [not request.topic.is_correction(c.words) for c in candidates]
    if artifacts:
        is_partial = mark_partial_forms(request.topic, candidates, artifacts.pool)
        is_equivalent = mark_equivalents(request.topic, candidates, scores, artifacts.click_graph)
        for index in compress(count(), map(or_, is_partial, is_equivalent, strict=True)):
            grades[index] = min(grades[index], Evidence.WEAK)
    tiers = mark_buried(request, candidates), is_ignored, follows_correction, map(neg, grades)
    order = _sort_indices(list(zip(*tiers, strict=True)), scores)
    return ((candidates[i], scores[i], grades[i], is_ignored[i]) for i in order)


def _order_completions(
    request: Request, candidates: Sequence[Candidate], scores: Sequence[float]
) -> Iterator[RankedCandidate]:
    order: Sequence[int] = range(len(candidates))
    if len(candidates) > 1:
        is_loose = [candidate.match_score != EXACT_MATCH for candidate in candidates]
        tiers = list(zip(mark_buried(request, candidates), is_loose, strict=True))
        order = _sort_indices(tiers, scores)
        if request.task is Task.COMPLETION and (
            (pooled_scores := pool_duplicate_scores(candidates, scores, order)) is not scores
        ):
            scores, order = pooled_scores, _sort_indices(tiers, pooled_scores)
    return ((candidates[i], scores[i], Evidence.STRONG, False) for i in order)


def _sort_indices(tiers: Sequence[tuple[int, ...]], scores: Sequence[float]) -> list[int]:
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    return sorted(order, key=tiers.__getitem__)


def _grade_candidate(request: Request, candidate: Candidate, log_score: float) -> Evidence:
    # A score shows that users may type a composed query, and not that it is well formed.
    if not candidate.has_weak_evidence or (candidate.is_composed and not request.novel):
        return candidate.evidence
    certain_score = _CERTAIN_NOVEL_SCORE if request.novel else _CERTAIN_SCORE
    return Evidence(candidate.evidence + (log_score >= math.log(certain_score)))
