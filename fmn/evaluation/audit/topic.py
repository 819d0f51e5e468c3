"""Decides whether two queries are on one topic, from their words, clicks and transitions."""

import math
from collections.abc import Mapping

from rapidfuzz import fuzz

from fmn import text
from fmn.evaluation.audit.evidence import BehaviorCounter
from fmn.evaluation.audit.tokens import FUNCTION_WORDS, START, Ngram, split_tokens

_MIN_SHARED_INFORMATION = 0.4
_MIN_CLICK_OVERLAP = 0.15
_MIN_TRANSITION_USERS, _MIN_TRANSITION_LIFT = 2, 4
# From this length a word also matches inside other words, and from 6 characters with a typo.
_MIN_SUBSTRING_LENGTH, _MIN_SIMILARITY = 4, 82


class TopicMatcher:
    """Judges the query pairs that `behavior` has counted. `ngram_counts` weight their words."""

    def __init__(self, ngram_counts: Mapping[Ngram, int], behavior: BehaviorCounter) -> None:
        self._ngram_counts, self._behavior = ngram_counts, behavior
        self._token_weights: dict[str, dict[int, float]] = {}

    def is_related(self, first: str, second: str) -> bool:
        """Return whether the normalized queries `first` and `second` are on one topic."""
        behavior = self._behavior
        return (
            self._compute_shared_information(first, second) >= _MIN_SHARED_INFORMATION
            or self._compute_shared_information(second, first) >= _MIN_SHARED_INFORMATION
            or behavior.compute_click_overlap(first, second) >= _MIN_CLICK_OVERLAP
            or (
                (user_count := behavior.count_transition_users(first, second))
                >= _MIN_TRANSITION_USERS
                and user_count
                >= _MIN_TRANSITION_LIFT * behavior.estimate_chance_transitions(first, second)
            )
        )

    def _compute_shared_information(self, query: str, other: str) -> float:
        """Return the fraction of the self-information of the tokens of `query` that `other` has."""
        if (weights := self._token_weights.get(query)) is None:
            weights = self._token_weights[query] = self._weight_tokens(query)
        tokens = split_tokens(query)
        return sum(weight for index, weight in weights.items() if _has_token(other, tokens, index))

    def _weight_tokens(self, query: str) -> dict[int, float]:
        """Return weights that sum to 1, by token index. Qualifiers count only if no word does."""
        counts, tokens = self._ngram_counts, split_tokens(query)
        information = {
            index: math.log1p((counts[START,] + 1) / (counts[token,] + 1))
            for index, token in enumerate(tokens)
            if token not in FUNCTION_WORDS
        }
        information = {
            index: value for index, value in information.items() if not _is_qualifier(tokens[index])
        } or information
        total = sum(information.values())
        return {index: value / total for index, value in information.items()}


def _is_qualifier(token: str) -> bool:
    """A number or a single letter, as in `fifa 12` or `x men`, names no topic by itself."""
    return token.isdigit() or (len(token) == 1 and token.isascii())


def _has_token(query: str, tokens: Ngram, index: int) -> bool:
    """Return whether `query` has the token at `index` of `tokens`, or a variant of it."""
    token = tokens[index]
    if len(token) >= _MIN_SUBSTRING_LENGTH:
        joined = query.replace(" ", "")
        # `partial_ratio` would otherwise search for the query inside the token.
        scorer = fuzz.partial_ratio if len(joined) > len(token) else fuzz.ratio
        return scorer(token, joined, score_cutoff=_MIN_SIMILARITY) > 0
    if text.has_chinese(token) and len(tokens) > 1:  # one common character is a coincidence
        starts = range(max(index - 1, 0), min(index + 1, len(tokens) - 1))
        return any("".join(tokens[start : start + 2]) in query for start in starts)
    query_tokens = split_tokens(query)
    return token in query_tokens or f"{token}s" in query_tokens
