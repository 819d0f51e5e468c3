"""Applies the operator's pins, boosts and synonyms to a request."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fmn import text
from fmn.events.search import Search
from fmn.safety.rule_schema import Bury
from fmn.suggest.candidates import Candidate
from fmn.suggest.matching import MIN_DIRECT_SCORE
from fmn.suggest.request import Request, Task
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.request.topic import Relevance, TopicAnalyzer

SYNONYM = "synonym"
"""Among the `retriever_names` of a candidate that only a rewritten input found."""


def find_pins(request: Request, segmenter: text.Segmenter) -> Iterator[tuple[str, str]]:
    """Yield the rule's name and the text of each suggestion that is pinned for `request`."""
    rules, prefix = request.rules, request.prefix
    if request.task is Task.RELATED:
        pins = rules.find_query_pins(request.normalized_query) or rules.find_query_pins(
            request.normalized_input
        )
        yield from ((name, pinned) for name, pin in pins.items() for pinned in pin.suggestions)
        return
    for pinned_prefix, pins in rules.find_prefix_pins(prefix.normalized):
        for name, pin in pins.items():
            for pinned in pin.suggestions:
                query = text.normalize_query(pinned)
                # Once the user types on, the pin stays only for as long as it completes the input.
                if pinned_prefix == request.normalized_input or (
                    prefix.score_match(query, segmenter.split_words(query)) >= MIN_DIRECT_SCORE
                ):
                    yield name, pinned


def apply_boosts(
    request: Request, candidates: Sequence[Candidate], scores: Sequence[float], is_calibrated: bool
) -> Sequence[float]:
    """Return the `scores` of `candidates`, with the boosts of `request`.

    If `is_calibrated`, the scores are log probabilities, whose sum stays below 1.
    """
    if not request.rules.index.tables.boost:
        return scores
    log_boosts = np.array([request.rules.compute_log_boost(c.normalized_query) for c in candidates])
    if is_calibrated:
        log_boosts = log_boosts - np.log1p(np.exp(scores) @ np.expm1(log_boosts))
    return list((scores + log_boosts).tolist())


def mark_buried(request: Request, candidates: Sequence[Candidate]) -> list[bool]:
    """Return for each of `candidates` whether a rule of `request` buries it."""
    if not request.rules.index.tables.bury:
        return [False] * len(candidates)
    return [bool(request.rules.find_rules(c.normalized_query, Bury)) for c in candidates]


def add_synonym_candidates(
    request: Request, topic_analyzer: TopicAnalyzer, retrieve: Callable[[Request], list[Candidate]]
) -> list[Candidate]:
    """Return what `retrieve` finds for `request`, and for its input rewritten with synonyms."""
    rules, is_related = request.rules, request.task is Task.RELATED
    if not (rewrites := rules.list_rewrites(request.normalized_input)):
        return retrieve(request)
    # An input with one of the operator's terms is no typo, so it gets no approximate matches.
    candidates = {
        c.normalized_query: c for c in retrieve(request) if c.match_score >= MIN_DIRECT_SCORE
    }
    for query, target in rewrites:
        if is_related:
            search = Search.from_query(query)
            rewritten = replace(request, topic=topic_analyzer.analyze_search(search, False))
        else:
            rewritten = replace(
                request, prefix=Prefix(query + " " * request.prefix.typed.is_complete)
            )
        for candidate in retrieve(rewritten):
            # A rewritten prefix may end in the target, which must not continue as another word.
            is_match = is_related or rules.index.has_term(candidate.normalized_query, target)
            if not is_match or candidate.is_composed or candidate.match_score < MIN_DIRECT_SCORE:
                continue
            existing = candidates.get(candidate.normalized_query)
            if existing is None or _grade_candidate(candidate) > _grade_candidate(existing):
                candidate.retriever_names.append(SYNONYM)
                candidates[candidate.normalized_query] = candidate
    return list(candidates.values())


def _grade_candidate(candidate: Candidate) -> tuple[float, Evidence, Relevance]:
    return candidate.match_score, candidate.evidence, candidate.relevance
