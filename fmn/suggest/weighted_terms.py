"""A query's terms, weighted by how much each says about its topic, and their match with others."""

from collections.abc import Iterable

from msgspec import Struct

from fmn.release.term_statistics import TermStatistics
from fmn.text.terms import Term, extract_terms, get_common_start


class WeightedTerm(Struct, frozen=True, gc=False, array_like=True):
    """The keys of a `Term`, with a `weight`. The weights of a query sum to 1."""

    key: str
    compound_keys: tuple[str, ...]
    weight: float


def weigh_terms(term_statistics: TermStatistics, words: tuple[str, ...]) -> list[WeightedTerm]:
    """Return the terms of `words`, with their topic weights in `term_statistics`."""
    terms = extract_terms(words)
    weights = [term_statistics.get_topic_weight(term.word) for term in terms]
    total = sum(weights)
    return [
        WeightedTerm(term.key, term.compound_keys, weights[index] / total)
        for index, term in enumerate(terms)
    ]


class TopicTerms:
    """Matches the `terms` of a topic with those of other queries.

    Two terms match if the key of one is the other's key, or one of its compound keys.
    """

    def __init__(self, terms: list[WeightedTerm]) -> None:
        self.terms = terms
        # Bit i of a mask stands for term i.
        self._key_masks: dict[str, int] = {}
        self._any_key_masks: dict[str, int] = {}
        for index, term in enumerate(terms):
            self._key_masks[term.key] = self._key_masks.get(term.key, 0) | 1 << index
            for key in (term.key, *term.compound_keys):
                self._any_key_masks[key] = self._any_key_masks.get(key, 0) | 1 << index
        self.keys = self._key_masks.keys()
        self._stems = list(map(get_common_start, self._any_key_masks))

    def match_term(self, term: Term | WeightedTerm) -> int:
        """Return the bit mask of the terms that match `term`, which is 0 if none does."""
        mask = self._any_key_masks.get(term.key, 0)
        for key in term.compound_keys:
            mask |= self._key_masks.get(key, 0)
        return mask

    def compute_coverages(self, other_terms: Iterable[WeightedTerm]) -> tuple[float, float]:
        """Return the fraction of the weight that matches: of these terms, and of `other_terms`."""
        matched_mask, coverage, other_coverage = 0, 0.0, 0.0
        for term in other_terms:
            if mask := self.match_term(term):
                matched_mask |= mask
                other_coverage += term.weight
        for term in self.terms:
            if matched_mask & 1:
                coverage += term.weight
            matched_mask >>= 1
        return coverage, other_coverage

    def may_match(self, joined_words: str) -> bool:
        """Return False only if the query `joined_words`, without spaces, has none of the terms.

        Most candidates have none, which this shows far sooner than extracting their terms.
        """
        return any(map(joined_words.__contains__, self._stems))
