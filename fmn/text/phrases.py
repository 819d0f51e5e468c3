"""Splits display text into tokens that can be recombined into other queries.

Unlike the words of a normalized query, a token keeps its spelling: `men's`, `t-shirt` and
`example.com` are one token each.
"""

from collections.abc import Sequence

import regex

from fmn import text
from fmn.caches import cache_text

type Tokens = tuple[str, ...]

BREAK = ""
"""The token that stands for punctuation, such as a comma, which no phrase may span."""

_LETTERS = r"[[\p{L}\p{N}\p{M}]--\p{Han}]+"
_TOKEN = regex.compile(
    rf"(\p{{Han}}+)|({_LETTERS}(?:(?:[-.'’&+/_:]| & ){_LETTERS})*(?:\+\+|#)?)[.']?|\S", regex.V1
)


def split_tokens(raw_query: str, segmenter: text.Segmenter) -> Tokens:
    """Return the lowercase tokens of `raw_query`, with Chinese split by `segmenter`."""
    if text.is_plain_ascii(raw_query):
        return tuple(raw_query.lower().split())
    return _split_mixed_text(raw_query, segmenter)


@cache_text(10_000)
def _split_mixed_text(raw_query: str, segmenter: text.Segmenter) -> Tokens:
    tokens: list[str] = []
    for chinese, word in _TOKEN.findall(text.normalize_display_text(raw_query).lower()):
        if chinese:
            tokens += segmenter.split_words(chinese)
        elif word or (tokens and tokens[-1] != BREAK):
            tokens.append(word)
    return tuple(tokens[:-1] if tokens[-1:] == [BREAK] else tokens)


def normalize_tokens(tokens: Sequence[str]) -> str:
    """Return the normalized query that `tokens` form."""
    return text.normalize_query(" ".join(tokens))


def join_tokens(tokens: Sequence[str]) -> str:
    """Return the display text of `tokens`, with no space next to a Chinese character."""
    return text.join_words(token for token in tokens if token != BREAK)
