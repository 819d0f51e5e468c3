"""Finds the defects of suggestion lists, with the sessions table as its only evidence.

It shares no code and no table with the product's filters, so that it can detect their faults.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from fmn import text
from fmn.evaluation.audit.evidence import scan_sessions
from fmn.evaluation.audit.spelling import SpellChecker
from fmn.evaluation.audit.tokens import (
    FUNCTION_WORDS,
    Ngram,
    iter_ngrams,
    pad_tokens,
    split_tokens,
    strip_plural,
)
from fmn.evaluation.audit.topic import TopicMatcher
from fmn.storage.filesystem import StoragePath
from fmn_schemas.evaluation import Defect

_MIN_BOUNDARY_PROBABILITY = 0.04
# The probability of a boundary beside an unknown word, and the weight of a prior in observations.
_PRIOR_BOUNDARY_PROBABILITY, _PRIOR_WEIGHT = 0.4, 1


class SuggestionList(NamedTuple):
    """The `queries` that were suggested for `input_text`. All texts are normalized."""

    input_text: str
    """The current query, or the prefix."""
    context: Sequence[str]
    """The session's latest queries, the current one included. Empty for a list of completions."""
    queries: Sequence[str]
    target: str
    """The query that the user really searched for, or an empty string if the session ended."""


class ListAudit:
    """Scans the table `sessions` for evidence on `lists`, and can then judge those lists."""

    def __init__(self, sessions: StoragePath, lists: Collection[SuggestionList]) -> None:
        self._spell_checker = SpellChecker(sessions)
        queries = {
            query for entry in lists for query in (*entry.context, *entry.queries, entry.target)
        }
        ngrams: set[Ngram] = set()
        for query in queries:
            ngrams.update(iter_ngrams(pad_tokens(split_tokens(query))))
            ngrams.update(option.trigram for option in self._spell_checker.iter_respellings(query))
        pairs = {
            (context_query, query)
            for entry in lists
            for context_query in entry.context
            for query in (*entry.queries, entry.target)
        }
        self._ngram_counts, behavior = scan_sessions(sessions, ngrams, pairs)
        self._topic_matcher = TopicMatcher(self._ngram_counts, behavior)

    def find_defects(self, entry: SuggestionList) -> list[Defect | None]:
        """Return the first defect of each query of `entry`, or None for a valid one."""
        seen_keys = _compute_duplicate_keys(entry.input_text) if entry.context else set()
        input_ngrams = set(iter_ngrams(split_tokens(entry.input_text)))
        defects: list[Defect | None] = []
        for query in entry.queries:
            tokens, keys, defect = split_tokens(query), _compute_duplicate_keys(query), None
            if entry.context and not self.is_on_topic(query, entry.context):
                defect = Defect.OFF_TOPIC
            elif self._is_fragment(tokens, has_typed_start=not entry.context):
                defect = Defect.FRAGMENT
            elif self.find_correction(query):
                defect = Defect.MISSPELLED
            elif any(map(self._is_unattested, set(iter_ngrams(tokens)) - input_ngrams)):
                defect = Defect.UNATTESTED
            elif not keys.isdisjoint(seen_keys):
                defect = Defect.NEAR_DUPLICATE
            else:
                seen_keys |= keys
            defects.append(defect)
        return defects

    def is_on_topic(self, query: str, context: Iterable[str]) -> bool:
        """Return whether `query`, of a list or its target, is related to that list's `context`."""
        return any(self._topic_matcher.is_related(other, query) for other in context)

    def find_correction(self, query: str) -> str | None:
        """Return the correct spelling of `query`, of a list or its target, if it is misspelled."""
        return self._spell_checker.find_correction(query, self._ngram_counts)

    def _is_fragment(self, tokens: Ngram, has_typed_start: bool) -> bool:
        """Return whether users almost never end, or start, a query as `tokens` do."""
        padded, sizes = pad_tokens(tokens), range(1, min(len(tokens), 2) + 1)
        # Pairs of an n-gram and the same with the boundary, from the shortest to the longest.
        boundaries = [[(padded[-size - 1 : -1], padded[-size - 1 :]) for size in sizes]]
        # A head noun such as `recipes` rarely starts a query, and still is one by itself.
        if not has_typed_start and len(tokens) > 1:
            boundaries.append([(padded[1 : size + 1], padded[: size + 1]) for size in sizes])
        return min(map(self._estimate_boundary_probability, boundaries)) < _MIN_BOUNDARY_PROBABILITY

    def _estimate_boundary_probability(self, ngram_pairs: Iterable[tuple[Ngram, Ngram]]) -> float:
        """Use each n-gram's estimate as the prior of the next: interpolated smoothing."""
        probability, counts = _PRIOR_BOUNDARY_PROBABILITY, self._ngram_counts
        for ngram, bounded_ngram in ngram_pairs:
            probability = (counts[bounded_ngram] + _PRIOR_WEIGHT * probability) / (
                counts[ngram] + _PRIOR_WEIGHT
            )
        return probability

    def _is_unattested(self, ngram: Ngram) -> bool:
        """Most valid trigrams are unseen, so only those around a weak token are checked."""
        if len(ngram) == 3 and not (ngram[1] in FUNCTION_WORDS or text.has_chinese(ngram[1])):
            return False
        return not self._ngram_counts[ngram]


def _compute_duplicate_keys(query: str) -> set[str]:
    """Queries that differ only in spacing, order, plurals or function words share a key."""
    tokens = split_tokens(query)
    content_tokens = [token for token in tokens if token not in FUNCTION_WORDS] or tokens
    stems = sorted(map(strip_plural, content_tokens))
    return {"".join(tokens), strip_plural("".join(content_tokens)), " ".join(stems)}
