"""Terms that are never suggested, in any spelling."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

import regex

from fmn.safety import spelling_variants
from fmn.safety.phrase_trie import PhraseTrie
from fmn.safety.rule_syntax import parse_pattern, parse_phrase
from fmn.safety.word_boundaries import is_chinese_term, is_word_boundary
from fmn.text import normalize_query, remove_spaces

# Catastrophic backtracking in an operator's pattern must not hang a request.
_PATTERN_TIMEOUT_SECONDS = 0.05
_NUMBER_PUNCTUATION = str.maketrans("./", "  ")

type Span = tuple[int, int]


class _Conditions(NamedTuple):
    """Where the characters of a blocked phrase count as that phrase."""

    allows_prefix: bool = False
    allows_suffix: bool = False
    is_homophone: bool = False

    def accepts_span(self, query: str, start: int, end: int) -> bool:
        """Return whether the phrase from `start` to `end` in the normalized `query` is blocked."""
        has_wildcard = self.allows_prefix or self.allows_suffix
        # Otherwise a wildcard would join the ends of unrelated words, as in `top ornament`.
        if has_wildcard and " " in query[start:end]:
            return False
        return (
            (self.allows_prefix or is_word_boundary(query, start))
            and (self.allows_suffix or is_word_boundary(query, end))
            and (has_wildcard or is_chinese_term(query, start, end, self.is_homophone))
        )


class Blocklist:
    """The rules in `content`, one per line: a phrase or a `/pattern/`, after `!` to allow it.

    A Chinese phrase of at least `min_homophone_length` characters also blocks its homophones.
    Raises `ValueError`, with the number of every line that would not work as written.
    """

    def __init__(self, content: str = "", min_homophone_length: int = 2) -> None:
        self._min_homophone_length = min_homophone_length
        self._blocked_phrases = PhraseTrie[_Conditions]()
        self._allowed_phrases = [PhraseTrie[str]()]
        self._patterns: list[regex.Pattern[str]] = []
        self._allowed_patterns: list[regex.Pattern[str]] = []
        errors = []
        for line_number, line in enumerate(content.split("\n"), 1):
            try:
                self._add_rule(line.strip())
            except ValueError as error:
                errors.append(f"line {line_number} {error}")
        if errors:
            raise ValueError("; ".join(errors))

    def with_allowed_phrases(self, *others: Blocklist) -> Blocklist:
        """Return a copy of this list that also allows whatever one of `others` allows."""
        combined, blocklists = copy(self), dict.fromkeys([self, *others])
        combined._allowed_phrases = [trie for item in blocklists for trie in item._allowed_phrases]
        combined._allowed_patterns = [
            pattern for item in blocklists for pattern in item._allowed_patterns
        ]
        return combined

    def matches(self, text: str) -> bool:
        """Return whether `text` has a blocked part outside any allowed phrase.

        Pass the display text where there is one: normalizing loses the symbol in `$ex`.
        """
        plain_readings = spelling_variants.list_plain_readings(text)
        for query in plain_readings | spelling_variants.list_decoded_readings(text):
            spans = [
                (start, end)
                for start, end, conditions in self._blocked_phrases.find_phrases(query)
                if conditions.accepts_span(query, start, end)
            ]
            try:
                if self._patterns and query in plain_readings:
                    spans += _find_pattern_spans(self._patterns, query)
                if spans and not self._allows_spans(query, spans):
                    return True
            except TimeoutError:
                return True
        return False

    def block_spellings(self, spellings: Iterable[str]) -> None:
        """Block each of the normalized `spellings`, which have no spaces, and no variant of it."""
        for spelling in spellings:
            self._blocked_phrases.add_phrase(spelling, _Conditions())

    def _add_rule(self, line: str) -> None:
        if not line or line.startswith("#"):
            return
        if line.startswith("/"):
            self._patterns.append(parse_pattern(line))
        elif line.startswith("!/"):
            self._allowed_patterns.append(parse_pattern(line[1:]))
        elif line.startswith("!"):
            self._allow_phrase(parse_phrase(line[1:].strip()))
        else:
            self._block_phrase(parse_phrase(line, allow_wildcards=True))

    def _allow_phrase(self, phrase: str) -> None:
        readings = spelling_variants.list_plain_readings(phrase)
        for reading in readings | spelling_variants.list_decoded_readings(phrase):
            for variant in spelling_variants.expand_plurals(reading):
                self._allowed_phrases[0].add_phrase(remove_spaces(variant), variant)

    def _block_phrase(self, phrase: str) -> None:
        term, add_phrase = normalize_query(phrase), self._blocked_phrases.add_phrase
        for variant in spelling_variants.expand_plurals(term):
            add_phrase(remove_spaces(variant), _Conditions())
            add_phrase(remove_spaces(variant), _Conditions(phrase[0] == "*", phrase[-1] == "*"))
        self.block_spellings(spelling_variants.list_pinyin_spellings(term))
        if len(term) >= self._min_homophone_length:
            for symbols in spelling_variants.list_homophone_keys(term):
                add_phrase(symbols, _Conditions(is_homophone=True))

    def _allows_spans(self, query: str, spans: list[Span]) -> bool:
        """Return whether each of `spans` in `query` is inside an allowed phrase or pattern.

        A phrase must have its own spacing, so that `!pen is` does not allow the joined word.
        """
        allowed_spans = [
            (start, end)
            for phrases in self._allowed_phrases
            for start, end, phrase in phrases.find_phrases(query)
            if query[start:end] == phrase
            and is_word_boundary(query, start)
            and is_word_boundary(query, end)
        ]
        allowed_spans += _find_pattern_spans(self._allowed_patterns, query)
        return all(
            any(left <= start and end <= right for left, right in allowed_spans)
            for start, end in spans
        )


def _find_pattern_spans(patterns: list[regex.Pattern[str]], query: str) -> Iterator[Span]:
    for pattern in patterns:
        spaced_query = query.translate(_NUMBER_PUNCTUATION)
        for match in pattern.finditer(spaced_query, timeout=_PATTERN_TIMEOUT_SECONDS):
            yield match.span()
