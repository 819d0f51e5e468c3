"""Folds the characters that users type interchangeably, each independently of its neighbors."""

import unicodedata
from functools import cache

import opencc
import regex

# Latin, Greek, Hebrew and Arabic marks, which users often omit. The marks of Japanese, Thai and
# the Indic scripts distinguish words, so are not listed.
_IGNORED_CHARACTERS = regex.compile(
    r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
    r"[[\u0591-\u05c7\u0610-\u0670]&&\p{Mn}]\N{ARABIC TATWEEL}"
    r"\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}]",
    regex.V1,
)
# Unicode decomposes й and ї into a letter and an accent, but they are letters of their own.
_INDIVISIBLE_LETTER = regex.compile(r"[\p{Cyrillic}--[ёѐѝ]]", regex.V1)
# Characters for which Unicode has no decomposition.
_REPLACEMENTS = str.maketrans(
    dict(zip("ıøłđðħŧ⁄∕", "iolddht//", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("‘’‛`′ʹʻʼ", "'")
)
_HAN = regex.compile(r"\p{Han}")
_MAX_TABLE_SIZE = 50_000


def fold_character(character: str) -> str:
    """Return `character` without case, width or accents, and simplified if it is Chinese.

    The result is empty for an accent or an invisible character, and may be longer: ß gives ss.
    Punctuation and spaces remain. A normalized query consists of the folded characters of its
    display text, in order, without most punctuation, so offsets in one map to the other.
    """
    return _FOLDING_TABLE[ord(character)]


def fold_text(text: str) -> str:
    """Return `text`, which is in NFC or NFKC form, with `fold_character` applied throughout."""
    return text.translate(_FOLDING_TABLE)


class _FoldingTable(dict[int, str]):
    """A table for `str.translate` that is filled on demand, up to `_MAX_TABLE_SIZE` entries."""

    def __missing__(self, code_point: int) -> str:
        folded, previous = chr(code_point), None
        # One step can produce the input of another, as in ǽ, æ, ae.
        while folded != previous:
            previous = folded
            folded = "".join(map(_fold_once, unicodedata.normalize("NFKC", folded).casefold()))
        if len(self) < _MAX_TABLE_SIZE:
            self[code_point] = folded
        return folded


_FOLDING_TABLE = _FoldingTable()


def _fold_once(character: str) -> str:
    if _HAN.match(character):
        # Converting phrases would make a character's result depend on what is typed after it.
        return str(_load_simplifier().convert(character))
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if _INDIVISIBLE_LETTER.match(character):
        return character
    unaccented = _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFD", character))
    return unicodedata.normalize("NFC", unaccented).translate(_REPLACEMENTS)


@cache
def _load_simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
