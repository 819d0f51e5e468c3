"""The kinds of match between typed text and a query, and their scores.

A score is the log odds of the kind. Logs hold queries, not keystrokes, so none can be learned.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

# Direct matches: the query contains what was typed.
EXACT_MATCH = 0.0
PINYIN_MATCH = -1.0
UNFINISHED_PINYIN_MATCH = -2.0
INITIALS_MATCH = -2.5
INNER_WORD_MATCH = -3.0
INNER_PINYIN_MATCH = -3.5
INFIX_MATCH = -4.0
ANY_ORDER_MATCH = -4.5
INNER_INITIALS_MATCH = -5.0
# Approximate matches: the input is ambiguous, or differs in a systematic way.
AMBIGUOUS_MATCH = -7.0
SIMILAR_SOUND_MATCH = -7.5
PARTIAL_WORDS_MATCH = -8.0
INNER_APPROXIMATE_MATCH = -9.0
# Matches with one typo.
TYPO_MATCH = -10.0
INNER_TYPO_MATCH = -11.0
NO_MATCH = -math.inf

MIN_DIRECT_SCORE = INNER_INITIALS_MATCH
MIN_APPROXIMATE_SCORE = INNER_APPROXIMATE_MATCH
MIN_TYPO_SCORE = INNER_TYPO_MATCH

type Span = tuple[int, int]


class Match(Struct, frozen=True, gc=False):
    """The `score` of a match, and the `spans` that it covers in the query without spaces."""

    score: float
    spans: Sequence[Span]


def get_min_match_score(best_score: float) -> float:
    """Return the lowest score that may be listed if the best match has `best_score`.

    A list holds only its best tier, so that a guess never pads a list of better matches.
    """
    if best_score >= MIN_DIRECT_SCORE:
        return MIN_DIRECT_SCORE
    return MIN_APPROXIMATE_SCORE if best_score >= MIN_APPROXIMATE_SCORE else MIN_TYPO_SCORE
