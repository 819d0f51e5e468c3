"""Grades the evidence that a related search is on the topic of the query and its session."""

from itertools import takewhile

from msgspec.structs import astuple

from fmn.index.mmap_table import ABSENT
from fmn.suggest.candidates import Candidate
from fmn.suggest.request import Request
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.request.topic import FULL_COVERAGE, NO_RELEVANCE, Relevance

_WEAK_CLICK_OVERLAP, _STRONG_CLICK_OVERLAP = 0.1, 0.2
# The coverage of the query's terms that is some evidence of a common topic, and that is more: for
# a part of the query, and for any other query.
_PART_COVERAGE, _OTHER_COVERAGE = (0.25, 0.42), (0.45, 0.63)
# For a query of the user's own, the least coverage of the current query's terms, or of its terms.
_MIN_OWN_COVERAGE, _MIN_OWN_CANDIDATE_COVERAGE = 0.25, 1 / 3
_MIN_OWN_ASSOCIATION = 0.4
_MAX_RECENT_SEARCHES = 12


def grade_topic_evidence(request: Request, candidate: Candidate) -> Evidence:
    """Grade `candidate`, whose relevance to the queries of `request` has been measured."""
    history, index = request.history, candidate.history_index
    is_own = index != ABSENT
    is_recent = is_own and (
        len(history.events) - history.last_event_indices.item(index) <= _MAX_RECENT_SEARCHES
        or candidate.session_relevance.query_coverage > 0
    )
    evidence = _grade_relevance(candidate.relevance, candidate, is_recent)
    topic, words = request.topic, candidate.words
    if words in topic.names or (evidence and _is_other_version(topic.words, words)):
        return Evidence.STRONG
    if evidence >= Evidence.WEAK:
        return evidence
    if candidate.relevance.click_overlap >= _WEAK_CLICK_OVERLAP or topic.starts_with_name(words):
        return Evidence.WEAK
    if is_own and index in request.associated_query_indices:
        return Evidence.WEAK
    # The user may have left the topic of an earlier query.
    session_evidence = _grade_relevance(candidate.session_relevance, candidate, is_recent=False)
    if session_evidence is Evidence.STRONG:
        return Evidence.WEAK if is_own else Evidence.FAINT
    return max(evidence, min(session_evidence, Evidence.FAINT)) if is_own else evidence


def _grade_relevance(relevance: Relevance, candidate: Candidate, is_recent: bool) -> Evidence:
    if relevance is NO_RELEVANCE:
        return Evidence.NONE
    coverage, candidate_coverage, click_overlap, association = astuple(relevance)
    if association >= 1 or click_overlap >= _STRONG_CLICK_OVERLAP or coverage > FULL_COVERAGE:
        return Evidence.STRONG
    if candidate.history_index != ABSENT:
        return _grade_own_query(relevance, is_recent)
    if candidate_coverage > FULL_COVERAGE:
        limits, best = _PART_COVERAGE, Evidence.STRONG
    elif click_overlap or association:
        limits, best = _OTHER_COVERAGE, Evidence.STRONG
    else:  # only some words link them, as they do `tent pegs` and `coat pegs`
        has_evidence = coverage >= _OTHER_COVERAGE[0] and not candidate.is_composed
        return Evidence.FAINT if has_evidence else Evidence.NONE
    if coverage < limits[0]:
        return Evidence.NONE
    return best if coverage >= limits[1] else Evidence(best - 1)


def _grade_own_query(relevance: Relevance, is_recent: bool) -> Evidence:
    """One shared word shows a common topic if the query `is_recent`, and seldom otherwise."""
    coverage, candidate_coverage, _, association = astuple(relevance)
    if coverage < _MIN_OWN_COVERAGE and candidate_coverage < _MIN_OWN_CANDIDATE_COVERAGE:
        return Evidence.WEAK if association >= _MIN_OWN_ASSOCIATION else Evidence.NONE
    if is_recent or coverage >= _OTHER_COVERAGE[1]:
        return Evidence.STRONG
    return Evidence.WEAK if candidate_coverage >= _OTHER_COVERAGE[1] else Evidence.FAINT


def _is_other_version(query_words: tuple[str, ...], words: tuple[str, ...]) -> bool:
    """Return whether `query_words` are a name and a number, and `words` continue that name."""
    name = tuple(takewhile(str.isalpha, query_words))
    return len(query_words) - 1 == len(name) > 0 and words[:-1][: len(name)] == name
