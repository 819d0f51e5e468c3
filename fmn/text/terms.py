"""The keys by which two queries are compared: their topical terms, and their variants."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from fmn import text
from fmn.text.stop_words import STOP_WORDS

# Truncation matches derived words, such as photography and photographer.
_KEY_LENGTH = 7


class Term(Struct, frozen=True, gc=False):
    """A `word` that says something about a query's topic, and the `key` that its forms share."""

    word: str
    key: str
    compound_keys: tuple[str, ...]
    """The keys of the longer words that it may be a part of, or of its parts if it is Chinese."""


def extract_terms(words: tuple[str, ...]) -> tuple[Term, ...]:
    """Return a term for each distinct one of `words`, without stop words unless all are."""
    compound_keys: dict[str, tuple[str, ...]] = dict.fromkeys(words, ())
    for left, right in pairwise(words):
        if len(left) < _KEY_LENGTH - 1:
            keys = (_get_key(left + right),)
            compound_keys[left] += keys
            compound_keys[right] += keys
    if not "".join(words).isascii():
        for word in filter(text.has_chinese, words):
            compound_keys[word] += tuple(map("".join, pairwise(word)))
    content_words = [word for word in compound_keys if word not in STOP_WORDS] or compound_keys
    return tuple([Term(word, _get_key(word), compound_keys[word]) for word in content_words])


def list_index_keys(words: Sequence[str]) -> set[str]:
    """Return the keys under which a query with `words` is found by its terms."""
    terms = extract_terms(tuple(words))
    return {term.key for term in terms}.union(*(term.compound_keys for term in terms))


def get_variant_key(words: Sequence[str]) -> str:
    """Return what `words` share with variants in spacing, plurals and inner stop words."""
    if len(words) > 2 and not STOP_WORDS.isdisjoint(words):
        words = [words[0], *[word for word in words[1:-1] if word not in STOP_WORDS], words[-1]]
    return text.get_spacing_key(" ".join(map(text.stem_word, words)))


def get_common_start(key: str) -> str:
    """Return what every word with the term `key` starts with, as in cit(y, ies)."""
    return key.removesuffix("y") or key


def _get_key(word: str) -> str:
    return text.stem_word(word)[:_KEY_LENGTH]


def list_variant_keys(words: tuple[str, ...]) -> tuple[str, str, str]:
    """Return the keys of `words` that ignore spacing; also plurals and stop words; and word order.

    Queries that share one are near-duplicates.
    """
    any_order = " ".join(sorted(map(text.stem_word, words)))
    return text.get_spacing_key(" ".join(words)), get_variant_key(words), f" {any_order}"
