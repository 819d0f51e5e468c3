"""The forms of the typed text and of a query that the matchers compare."""

import string
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import regex

from fmn import text
from fmn.caches import cache_text
from fmn.text import pinyin

ASCII_LETTERS = frozenset(string.ascii_lowercase)
OPTIONAL_WORDS = frozenset("a an and at by for from in is of on or the to with".split())  # noqa: SIM905
"""Words that a query need not contain, and that never match on their own inside a query."""
MIN_TYPO_LENGTH, MIN_PINYIN_TYPO_LENGTH = 4, 5
"""With fewer letters, too many queries are one edit away. A wrong first letter needs one more."""
_MAX_TERM_COUNT, _MAX_ANCHOR_LENGTH = 12, 5
_MAX_HOMOPHONE_SPELLING_COUNT = 4
_CHINESE_RUN = regex.compile(r"\p{Han}+")
_TERM = regex.compile(r"\p{Han}+|[^\p{Han} ]+")
# An input method shows apostrophes between syllables, and ü is typed as v.
_PINYIN_REPLACEMENTS = str.maketrans(dict.fromkeys("'’", " ") | dict.fromkeys("üÜǖǘǚǜ", "v"))


def is_letter(character: str) -> bool:
    """Return whether a typo may involve `character`. Digits distinguish models, so never do."""
    return character.isalpha() and not text.has_chinese(character)


class TypedText:
    """The analysis of `display_text`. If `is_complete`, its last word has ended."""

    def __init__(self, display_text: str, is_complete: bool) -> None:
        self._display_text, self.is_complete = display_text, is_complete
        normalized = text.normalize_query(display_text)
        self.joined = text.remove_spaces(normalized)
        self.has_chinese = text.has_chinese(normalized)
        if self.has_chinese:  # a normalized query has no spaces between Chinese words
            normalized = " ".join(map(text.normalize_query, display_text.split()))
        self.terms: list[str] = (
            _TERM.findall(normalized) if self.has_chinese else normalized.split()
        )
        """Words, and runs of Chinese characters."""
        self.required_terms = [
            term for index, term in enumerate(self.terms) if not self.is_optional(index)
        ] or self.terms
        """Every term is required if all are in OPTIONAL_WORDS."""

    @property
    def has_optional_term(self) -> bool:
        return len(self.required_terms) < len(self.terms)

    def is_optional(self, term_index: int) -> bool:
        """Return whether the term at `term_index` is a finished word of OPTIONAL_WORDS."""
        is_finished = self.is_complete or term_index < len(self.terms) - 1
        return is_finished and self.terms[term_index] in OPTIONAL_WORDS

    @property
    def anchor(self) -> str:
        """The first letters, once later keystrokes cannot change them, or else an empty string.

        Every match that is not by pinyin has a word that starts within one edit of them.
        """
        anchor = self.terms[0][:_MAX_ANCHOR_LENGTH] if self.terms else ""
        is_final = self.is_complete or len(anchor) < len(self.joined)
        is_selective = len(anchor) >= MIN_TYPO_LENGTH and anchor not in OPTIONAL_WORDS
        return anchor if is_final and is_selective and anchor.isascii() else ""

    @cached_property
    def allows_any_order(self) -> bool:
        """Whether the terms say enough to be matched one by one."""
        if len(self.terms) == 1:
            return self.has_chinese and len(self.joined) > 2
        is_distinctive = self.has_chinese or len("".join(self.required_terms)) > 2
        return is_distinctive and len(self.terms) <= _MAX_TERM_COUNT

    @cached_property
    def typo_offsets(self) -> Sequence[int]:
        """The offsets in `joined` at which a typo may be."""
        letter_count = sum(map(is_letter, "".join(term for term in self.terms if len(term) > 1)))
        if letter_count < MIN_TYPO_LENGTH:
            return ()
        offsets: list[int] = []
        start = 0
        for term in self.terms:
            end = start + len(term)
            # Correcting a shorter word would only replace it with any other.
            if len(term) >= 3 or (len(term) == 2 and end < len(self.joined)):
                offsets += [o for o in range(start, end) if is_letter(self.joined[o])]
            start = end
        return offsets if len(self.joined) > MIN_TYPO_LENGTH else [o for o in offsets if o]

    @cached_property
    def pinyin(self) -> str:
        """The text as pinyin, with a space wherever a syllable must end. Empty without letters."""
        if ASCII_LETTERS.isdisjoint(self.joined):
            return ""
        normalized = text.normalize_query(self._display_text.translate(_PINYIN_REPLACEMENTS))
        return f"{normalized} " if self.is_complete else normalized

    @cached_property
    def is_full_pinyin(self) -> bool:
        """Whether the letters can be read without taking any as an initial."""
        return pinyin.is_full_pinyin(_CHINESE_RUN.sub(" ", self.pinyin).lstrip())

    @cached_property
    def ends_with_syllable(self) -> bool:
        """Whether the letters can be read as whole syllables."""
        return pinyin.is_full_pinyin(f"{_CHINESE_RUN.sub(' ', self.pinyin).strip()} ")

    @cached_property
    def allows_pinyin_typo(self) -> bool:
        """Whether there are enough letters to forgive a typo in pinyin."""
        letter_count = sum(map(ASCII_LETTERS.__contains__, self.joined))
        return letter_count >= MIN_PINYIN_TYPO_LENGTH - self.has_chinese

    @cached_property
    def homophone_spellings(self) -> list[str]:
        """The pinyin of the text if it has several Chinese characters and ends with one."""
        if sum(map(text.has_chinese, self.joined)) < 2 or not text.has_chinese(self.joined[-1]):
            return []
        syllables = ([f"{s} " for s in r.common] for r in pinyin.get_readings(self.joined))
        spellings = pinyin.join_alternatives(syllables)
        return spellings[:_MAX_HOMOPHONE_SPELLING_COUNT]


class AnalyzedQuery:
    """The analysis of a query that consists of `words`. All offsets refer to `joined`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words, self.joined = words, "".join(words)
        *starts, _ = self.boundaries = tuple(accumulate(map(len, words), initial=0))
        self.words_by_start = dict(zip(starts, words, strict=True))
        self.readings: list[pinyin.Readings] = []
        """The readings of each character, or empty if none is Chinese."""
        self.pinyin_starts: list[int] = []
        if text.has_chinese(self.joined):
            self.pinyin_starts = pinyin.list_pinyin_starts(words)
            self.readings = [readings for word in words for readings in pinyin.get_readings(word)]


@cache_text(3000)
def analyze_query(words: tuple[str, ...]) -> AnalyzedQuery:
    """Return the analysis of the query that consists of `words`."""
    return AnalyzedQuery(words)
