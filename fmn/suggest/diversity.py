"""Keeps a list of related searches from being variants of one phrase."""

from fmn.release.language_model import LanguageModel
from fmn.suggest.candidates import Candidate
from fmn.suggest.equivalents import is_transliteration
from fmn.suggest.request.topic import Topic

_MAX_REDUCTIONS, _MAX_USES_PER_TERM = 4, 4
# If this fraction of a phrase's users continue it with one word, that word adds nothing.
_MIN_PREDICTABLE_FRACTION = 0.3


class DiversityTracker:
    """Records how each listed search differs from the query of `topic`."""

    def __init__(self, topic: Topic, language_model: LanguageModel) -> None:
        self._topic, self._language_model = topic, language_model
        self._reductions: set[frozenset[str]] = set()
        self._additions: list[tuple[frozenset[str], Candidate]] = []

    def is_redundant(self, candidate: Candidate) -> bool:
        """Return whether `candidate` offers nothing that the query or a listed search does not."""
        if is_transliteration(self._topic, candidate):
            return True
        kept, added = self._split_terms(candidate)
        if not added:
            is_query = len(kept) >= len(self._topic.terms.keys) and not self._topic.is_corrected
            return is_query or kept in self._reductions or len(self._reductions) >= _MAX_REDUCTIONS
        overlapping = [item for item in self._additions if not added.isdisjoint(item[0])]
        return len(overlapping) >= _MAX_USES_PER_TERM or any(
            (added == other_added and bool(kept) == bool(other.relevance.query_coverage))
            or self._is_same_phrase(*sorted((candidate.words, other.words), key=len))
            for other_added, other in overlapping
        )

    def add_candidate(self, candidate: Candidate) -> None:
        """Record that `candidate` is listed."""
        kept, added = self._split_terms(candidate)
        if added:
            self._additions.append((added, candidate))
        else:
            self._reductions.add(kept)

    def _split_terms(self, candidate: Candidate) -> tuple[frozenset[str], frozenset[str]]:
        """Return the keys of the terms that `candidate` keeps from the query, and of the others."""
        terms = self._topic.attributes.get_terms(candidate.words, candidate.attribute_row)
        kept = frozenset([term.key for term in filter(self._topic.terms.match_term, terms)])
        return kept, frozenset([term.key for term in terms]) - kept

    def _is_same_phrase(self, shorter: tuple[str, ...], longer: tuple[str, ...]) -> bool:
        if longer[:-1] != shorter:
            return False
        get_counts = self._language_model.get_counts
        context_users = get_counts(shorter[-2:]).users
        return get_counts(longer[-3:]).users > _MIN_PREDICTABLE_FRACTION * context_users
