"""The text typed so far, and how closely a query completes it."""

from functools import cached_property

import regex

from fmn import text
from fmn.caches import cache_text
from fmn.suggest import matching
from fmn.suggest.matching import EXACT_MATCH as EXACT_MATCH
from fmn.suggest.matching import NO_MATCH as NO_MATCH
from fmn.suggest.matching import Match, phonetic, phrase
from fmn.suggest.matching.analysis import AnalyzedQuery, TypedText, analyze_query
from fmn.suggest.matching.any_order import match_any_order
from fmn.suggest.matching.prefilter import Prefilter
from fmn.text.folding import fold_text

# Punctuation that may be the middle of a word: men's, c++, 3.4, 3/4.
_UNFINISHED_WORD = regex.compile(r"(?:[\p{L}\p{N}\p{M}]['+#]*|\d[./])\Z")

_CACHE_SIZE = 3000

# Each matcher with the best score that it gives, in descending order.
_MATCHERS = (
    (EXACT_MATCH, phrase.match_phrase),
    (matching.PINYIN_MATCH, phonetic.match_pinyin),
    (matching.ANY_ORDER_MATCH, match_any_order),
    (matching.SIMILAR_SOUND_MATCH, phonetic.match_similar_sound),
    (matching.TYPO_MATCH, phrase.match_phrase_with_typo),
    (matching.TYPO_MATCH, phonetic.match_pinyin_with_typo),
)


class Prefix:
    """The one definition of which queries complete `input_text`. docs/matching.md describes it."""

    def __init__(self, input_text: str) -> None:
        self.display_text = typed = text.normalize_display_text(input_text)
        self.is_plain = typed.isascii() and typed[:1].isalnum() and typed[-1:].isalnum()
        """Whether it is ASCII, with no punctuation at either end."""
        normalized, folded = text.normalize_query(input_text), fold_text(input_text)
        # After "red ", the word is complete: "red shoes" matches and "reddit" does not.
        is_complete = (
            bool(normalized)
            and not (folded[-1].isalnum() or _UNFINISHED_WORD.search(folded))
            and (folded[-1].isspace() or not folded.endswith(normalized[-1]))  # not an emoji
            and not text.has_chinese(normalized[-1])
        )
        self.normalized = f"{normalized} " if is_complete else normalized or "".join(folded.split())
        """Symbols alone are kept, so that they differ from the empty prefix."""
        self.cache_key = typed + " " * is_complete if normalized else input_text
        """Inputs with the same key have the same completions. A symbol may have no display text."""
        self.typed = TypedText(self.display_text, is_complete)
        self._joined = text.remove_spaces(self.normalized)

    def is_start_of(self, normalized_query: str) -> bool:
        """Return whether `normalized_query` starts with this text, apart from spaces."""
        return text.remove_spaces(normalized_query).startswith(self._joined)

    def score_match(self, normalized_query: str, words: tuple[str, ...]) -> float:
        """Return the log odds of the best way in which a query and its `words` match."""
        joined = normalized_query.replace(" ", "")
        if joined.startswith(self._joined) and not self.typed.is_complete:
            return EXACT_MATCH
        if not self.prefilter.may_match(normalized_query, joined, words):
            return NO_MATCH
        match = match_words(self, words)
        return match.score if match else NO_MATCH

    def find_match(self, query: AnalyzedQuery) -> Match | None:
        """Return the best match with `query`, if any."""
        typed, best = self.typed, None
        if not typed.joined:
            return None
        for max_score, match_query in _MATCHERS:
            if best and best.score >= max_score:
                break
            if (match := match_query(typed, query)) and (not best or match.score > best.score):
                best = match
        return best

    @cached_property
    def prefilter(self) -> Prefilter:
        return Prefilter(self.typed)


@cache_text(_CACHE_SIZE)
def match_words(prefix: Prefix, words: tuple[str, ...]) -> Match | None:
    """Return the best match of `prefix` with the query that consists of `words`, if any."""
    return prefix.find_match(analyze_query(words))


@cache_text(_CACHE_SIZE)
def parse_prefix(input_text: str) -> Prefix:
    """Return the `Prefix` of `input_text`, which requests share."""
    return Prefix(input_text)


NO_PREFIX = Prefix("")
"""Every query matches it exactly."""
