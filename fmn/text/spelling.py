"""Tests on words that need no log: is a word in the dictionary, and are two a typo apart?"""

from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from fmn import text
from fmn.caches import cache_text
from fmn.typing import IntArray

_ROMAN_NUMERAL = regex.compile("x{0,3}(ix|iv|v?i{0,3})")
_MIN_TWO_EDIT_LENGTH = 6


def is_dictionary_word(word: str) -> bool:
    """Return whether the normalized `word` or its singular is in an English dictionary."""
    return get_word_frequency(word) > 0


def is_plural_noun(word: str) -> bool:
    """Return whether `word` looks like the plural of a word in an English dictionary."""
    has_ending = len(word) > 3 and word[-1] == "s" and word[-2] not in "sui'"
    return has_ending and bool(_find_frequency(word[:-1]) or _find_frequency(text.stem_word(word)))


def get_word_frequency(word: str) -> int:
    """Return how often the normalized `word` or its singular occurs in the dictionary's corpus."""
    return max(_find_frequency(word), _find_frequency(word.removesuffix("s")))


def is_correctable(word: str) -> bool:
    """Return False for a `word` such as a model number, in which any character is significant."""
    return word.isascii() and word.isalpha() and not _ROMAN_NUMERAL.fullmatch(word)


def count_typos(word: str, other: str) -> int | None:
    """Return the edits from `word` to `other`, or None if it is no likely misspelling of that.

    Two edits are likely only for a long word that is not in the dictionary.
    """
    if text.stem_word(word) == text.stem_word(other):
        return None
    distance = OSA.distance(word, other, score_cutoff=2)
    allows_two_edits = len(word) >= _MIN_TWO_EDIT_LENGTH and not is_dictionary_word(word)
    return distance if distance <= 1 + allows_two_edits else None


def is_homophone(word: str, other: str) -> bool:
    """Return whether the Chinese `word` and `other` have the same pinyin, tones aside."""
    if len(word) != len(other) or not text.has_chinese(word):
        return False
    from pypinyin import lazy_pinyin  # slow to load, and English sites never need it

    return bool(lazy_pinyin(word) == lazy_pinyin(other))


def list_deletions(word: str) -> set[str]:
    """Return `word` with at most one character deleted. Words a typo apart share such a string."""
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}


@cache_text(10_000)
def _find_frequency(word: str) -> int:
    words, frequencies = _load_dictionary()
    key = word.encode(errors="replace")
    if len(key) > words.itemsize:  # with a wider key, `searchsorted` would copy all the words
        return 0
    index = min(int(words.searchsorted(key)), len(words) - 1)
    return frequencies.item(index) if words.item(index) == key else 0


@cache
def _load_dictionary() -> tuple[NDArray[np.bytes_], IntArray]:
    """Return the sorted words and frequencies as arrays, which are smaller than a `dict`."""
    from spellchecker import SpellChecker

    dictionary = SpellChecker("en").word_frequency.dictionary
    words = np.array([word.encode() for word in dictionary])
    order = words.argsort()
    return words[order], np.fromiter(dictionary.values(), np.int64)[order]
