"""Lists the other spellings of a blocked term, and the plain readings of a disguised query."""

from collections.abc import Iterator
from functools import lru_cache

import regex

from fmn.text import (
    has_chinese,
    is_plain_ascii,
    normalize_display_text,
    normalize_query,
    remove_spaces,
    stem_word,
)
from fmn.text.folding import fold_text

# Shorter pinyin is too often an English word or a name, as `make` is for 马克.
_MIN_PINYIN_LENGTH = 6
# One or two digits, in a word with at least two letters. Longer numbers are model numbers.
_DIGITS_IN_WORD = regex.compile(r"(?<![\d.])\d\d?(?![\d.]\d|\d)")
_WORD = regex.compile(r"[[\p{L}\p{N}@$!*]--\p{Han}]+", regex.V1)
_TWO_LETTERS = regex.compile(r"[a-z].*[a-z]")
_SYMBOL_IN_WORD = regex.compile(r"[@$]|(?<=\w)[!*](?=\w)")
_REPEATED_LETTER = regex.compile(r"([a-z])\1{2,}")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_MAY_BE_DISGUISED = regex.compile(r"[^ -~\p{Han}]|[@$!*]|\d[a-z]|[a-z]\d|([a-z])\1\1")
# Cyrillic and Greek letters that look like Latin ones, in lower or upper case.
_HOMOGLYPHS = str.maketrans("аеорсухіѕјкмтнвαεικνορτυχ", "aeopcyxisjkmthbaeikvoptux")
# 1 stands for i or l, and * for any vowel.
_SUBSTITUTIONS = [
    str.maketrans("034578@$!1*", f"oeastbasi{one}{vowel}")
    for one, vowel in ("io", "lu", "ie", "ii", "ia")
]


def list_plain_readings(text: str) -> set[str]:
    """Return the normalized `text`, and also with a space for each apostrophe: l'acme, l acme."""
    if is_plain_ascii(text):
        return {normalize_query(text)}
    folded = fold_text(normalize_display_text(text))
    return {normalize_query(text), normalize_query(folded.replace("'", " "))}


def list_decoded_readings(text: str) -> set[str]:
    """Return the normalized queries that `text` may disguise, as `p0rn`, `$ex` and `pooorn` do."""
    folded = text.lower() if is_plain_ascii(text) else fold_text(normalize_display_text(text))
    if not _MAY_BE_DISGUISED.search(folded):
        return set()
    folded = _EMOJI.sub("", folded)
    readings = {
        _decode_words(folded, table)
        for table in (_SUBSTITUTIONS if "*" in folded or "1" in folded else _SUBSTITUTIONS[:1])
    }
    return {
        normalize_query(variant)
        for reading in readings
        for variant in {reading, *(_REPEATED_LETTER.sub(run, reading) for run in (r"\1", r"\1\1"))}
    }


def _decode_words(folded_text: str, substitutions: dict[int, int]) -> str:
    def substitute(match: regex.Match[str]) -> str:
        return match[0].translate(substitutions)

    def decode_word(match: regex.Match[str]) -> str:
        word = _SYMBOL_IN_WORD.sub(substitute, match[0])
        if not any("a" <= character <= "z" for character in word):
            return word
        word = word.translate(_HOMOGLYPHS)
        return _DIGITS_IN_WORD.sub(substitute, word) if _TWO_LETTERS.search(word) else word

    return _WORD.sub(decode_word, folded_text)


def expand_plurals(term: str) -> set[str]:
    """Return the normalized `term` and its plurals, which would otherwise be suggested instead."""
    if not "a" <= term[-1:] <= "z":
        return {term}
    variants = (term, f"{term}s", f"{term}es", f"{term[:-1]}ies")
    return {variant for variant in variants if stem_word(variant) == stem_word(term)}


def list_pinyin_spellings(term: str) -> Iterator[str]:
    """Yield the normalized `term` in pinyin, then with one character at a time in pinyin."""
    if not has_chinese(term) or len(term := remove_spaces(term)) < 2:
        return
    from pypinyin import lazy_pinyin  # slow to load

    syllables = lazy_pinyin(term, errors=list)
    partial_spellings = (
        term[:index] + syllable + term[index + 1 :] for index, syllable in enumerate(syllables)
    )
    for spelling in ("".join(syllables), *partial_spellings):
        if has_chinese(spelling) or len(spelling) >= _MIN_PINYIN_LENGTH:
            yield spelling


def list_homophone_keys(term: str) -> Iterator[list[str]]:
    """Yield the characters of the normalized `term`, with one at a time replaced by its sound."""
    characters = remove_spaces(term)
    for index, character in enumerate(characters):
        if sound := get_sound(character):
            yield [*characters[:index], sound, *characters[index + 1 :]]


@lru_cache(30_000)
def get_sound(character: str) -> str:
    """Return a symbol for the usual reading and tone of `character`, or "" if it is not Chinese."""
    if not has_chinese(character):
        return ""
    from pypinyin import Style, lazy_pinyin

    return f"<{lazy_pinyin(character, Style.TONE3)[0]}>"
