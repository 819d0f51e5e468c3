"""Query normalization, stemming and word segmentation, shared by Spark jobs and serving."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self

import regex

from fmn.caches import cache_text
from fmn.errors import UserError
from fmn.text.folding import fold_character as fold_character
from fmn.text.folding import fold_text

_LETTER = r"[[\p{L}\p{N}\p{M}]--\p{Han}]"
_EMOJI = r"[[\p{Emoji}&&\p{Extended_Pictographic}]--[©®]]|\p{Regional_Indicator}{1,2}"
# A run of Chinese, a word of any other script, or an emoji. Punctuation is part of a word only in
# numbers (3/4, 3.4) and in names such as c++ and c#.
TERM = regex.compile(
    rf"\p{{Han}}+|[a-zA-Z]#|{_LETTER}+(?:(?<=\d)[./](?=\d){_LETTER}+)*(?:\+\+)?|{_EMOJI}", regex.V1
)
_HAN = regex.compile(r"\p{Han}")
_HAN_RUN_OR_CHARACTER = regex.compile(r"\p{Han}+|.")
_SPACE_BESIDE_HAN = regex.compile(r"(?<=\p{Han}) | (?=\p{Han})")
# Between digits, as in 5'10, an apostrophe separates two numbers.
_INNER_APOSTROPHES = regex.compile(r"(?<![\d'])'+|'++(?!\d)")
_OPTIONAL_SPACE = regex.compile(r"(?<!\d) | (?!\d)")
_SPELLING = regex.compile(r"[[\p{L}\p{N}\p{M}]--[\p{Default_Ignorable_Code_Point}ʹʻʼ]]+", regex.V1)
PASTED_CHARACTERS = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
"""Invisible characters that come with copied text and affect no spelling."""
# NFKC would turn men´s into two words, Xbox™ into XboxTM and 1½ into 11⁄2.
_DISPLAY_REPLACEMENTS = str.maketrans({"´": "'"} | dict.fromkeys(f"™℠{PASTED_CHARACTERS}", ""))
_BEFORE_FRACTION = regex.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
# Verbs, modifiers, numerals, classifiers, pronouns, function words and idioms.
_NON_NOUN_TAGS = tuple("vadbmqrpcuyfi")
# ASCII in which all punctuation separates words, unlike in 3.4, 5'10 and c++.
_SIMPLE_ASCII = re.compile(r"(?:[A-Za-z .,:/&?=_'-]++|[0-9]++(?![./']+[0-9]))++")
_SEPARATORS = bytes.maketrans(b".,:/&?=_-", b" " * 9)
_CACHE_SIZE = 20_000


def normalize_display_text(text: str) -> str:
    """Return `text` in NFKC form with single spaces, preserving case, accents and punctuation."""
    if not text.isascii():
        text = _BEFORE_FRACTION.sub(" ", text.translate(_DISPLAY_REPLACEMENTS))
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.split())


def normalize_query(text: str) -> str:
    """Return the folded words of `text`: a query's identity. It may be empty.

    Normalizing twice changes nothing, and a prefix of `text` gives a prefix of the result.
    """
    return " ".join(text.lower().split()) if is_plain_ascii(text) else _fold_query(text)


@cache_text(_CACHE_SIZE)
def _fold_query(text: str) -> str:
    if _SIMPLE_ASCII.fullmatch(text):  # as most URLs are; it needs no Unicode folding
        return " ".join(text.encode().translate(_SEPARATORS, b"'").decode().lower().split())
    folded = _INNER_APOSTROPHES.sub("", fold_text(normalize_display_text(text)))
    # A deleted character may have separated two that compose.
    return join_words(TERM.findall(unicodedata.normalize("NFC", folded)))


key = normalize_query
"""The name under which docs/tables.md documents `normalize_query`."""


def remove_spaces(query: str) -> str:
    """Return the normalized `query` without any space, for matching `tsh` with `t shirt`."""
    return query.replace(" ", "")


def get_spacing_key(query: str) -> str:
    """Return what the normalized `query` shares with its spacing and hyphen variants.

    Unlike `remove_spaces`, it keeps a space between digits: `size 3 4` is not `size 34`.
    """
    joined = query.replace(" ", "")
    return joined if joined.isalpha() else _OPTIONAL_SPACE.sub("", query)


def get_spelling(display_text: str) -> str:
    """Return `display_text` without case, split at punctuation, but otherwise as typed."""
    return join_words(_SPELLING.findall(display_text.replace("İ", "i").lower()))


def is_plain_ascii(text: str) -> bool:
    """Return whether `text` is only ASCII letters, digits and spaces, and so needs no regex."""
    return text.isascii() and text.replace(" ", "").isalnum()


def join_words(words: Iterable[str]) -> str:
    """Join `words` into a normalized query, with no space next to a Chinese character."""
    joined = " ".join(words)
    return joined if joined.isascii() else _SPACE_BESIDE_HAN.sub("", joined)


def stem_word(word: str) -> str:
    """Return a heuristic stem that `word` shares with its plural: case(s), box(es), cit(y, ies)."""
    if word[-1:] not in "se":
        return word
    if len(word) > 2 and word[-1] == "s" and word[-2] not in ("s" if len(word) > 3 else "aeious"):
        word = word[:-1]
    if word.endswith("ie"):
        return word[:-2] + "y"
    return word[:-1] if word.endswith(("xe", "che", "she", "sse", "oe")) else word


def has_chinese(text: str) -> bool:
    """Return whether `text` contains a Han character."""
    return not text.isascii() and _HAN.search(text) is not None


class Segmenter:
    """Splits normalized queries into words. It is picklable, and loads jieba on demand."""

    def __init__(self, dictionary: str = "") -> None:
        """`dictionary` is the content of a jieba user dictionary."""
        self.dictionary = dictionary

    @classmethod
    def from_file(cls, dictionary_path: Path | None) -> Self:
        """Create a segmenter with the jieba user dictionary at `dictionary_path`, if any."""
        try:
            return cls(dictionary_path.read_text(encoding="utf-8-sig") if dictionary_path else "")
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"Cannot read {dictionary_path} as a UTF-8 dictionary: {error}"
            ) from None

    def split_words(self, query: str) -> tuple[str, ...]:
        """Split the normalized `query` into words, using jieba for Chinese."""
        return (
            tuple(query.split()) if query.isascii() else _split_mixed_script(query, self.dictionary)
        )


@cache_text(_CACHE_SIZE)
def _split_mixed_script(query: str, dictionary: str) -> tuple[str, ...]:
    words: list[str] = []
    for term in TERM.findall(query):
        words += _load_chinese_splitter(dictionary)(term) if has_chinese(term) else [term]
    return tuple(words)


def split_dictionary_words(query: str) -> list[str]:
    """Split Chinese in `query` into the words of jieba's dictionary, and the rest into characters.

    Unlike `Segmenter`, it guesses no unknown words, and the parts add up to `query`.
    """
    return [
        word
        for run in _HAN_RUN_OR_CHARACTER.findall(query)
        for word in (_load_chinese_splitter("")(run, HMM=False) if len(run) > 1 else run)
    ]


def is_idiom(word: str) -> bool:
    """Return whether the Chinese `word` is a set phrase, or a reduplication such as 形形色色."""
    return len(word) >= 4 and (word[::2] == word[1::2] or word in _load_tagged_words(("i",)))


def is_chinese_non_noun(word: str) -> bool:
    """Return whether jieba's dictionary has `word` as a verb, a modifier or a function word."""
    return not word.isascii() and word in _load_tagged_words(_NON_NOUN_TAGS)


@cache
def _load_tagged_words(tags: tuple[str, ...]) -> frozenset[str]:
    """Return the words of jieba's dictionary whose part of speech is one of `tags`."""
    endings = tuple(f" {tag}".encode() for tag in tags)
    with _create_tokenizer().get_dict_file() as entries:
        return frozenset(
            entry.split()[0].decode() for entry in entries if entry.rstrip().endswith(endings)
        )


def _create_tokenizer() -> Any:
    with warnings.catch_warnings(action="ignore"):
        import jieba

    return jieba.Tokenizer()


@cache
def _load_chinese_splitter(dictionary: str) -> Callable[..., list[str]]:
    tokenizer = _create_tokenizer()
    # `initialize` would read a cache in the shared temporary directory, which anyone can write.
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    lines = map(normalize_display_text, dictionary.splitlines())
    # Composed queries are split as typed, and all others after folding.
    tokenizer.load_userdict(
        list(dict.fromkeys(form for line in lines for form in (line, fold_text(line))))
    )
    split: Callable[..., list[str]] = tokenizer.lcut
    return split
