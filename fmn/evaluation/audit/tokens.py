"""The audit's tokens: words, and single Chinese characters, so that it needs no segmenter."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import regex

from fmn.caches import cache_text

type Ngram = tuple[str, ...]

# Normalization removes both characters, so neither is ever a query's token.
START, END = "^", "$"
MAX_NGRAM_SIZE = 3
FUNCTION_WORDS = frozenset(
    {"a", "an", "the", "and", "or", "of", "for", "in", "on", "at", "to", "by", "with", "from", "s"}
    | {"http", "https", "www", "com", "org", "net", "的"}
)
"""Tokens that name no topic: articles, conjunctions, prepositions, and the parts of a URL."""

_HAN = r"(\p{Han})"
_HAN_PATTERN = regex.compile(_HAN)


@cache_text(200_000)
def split_tokens(query: str) -> Ngram:
    """Return the tokens of the normalized `query`."""
    return tuple((query if query.isascii() else _HAN_PATTERN.sub(r" \1 ", query)).split())


def split_padded_tokens(queries: pa.Array) -> pa.ListArray:
    """Return the tokens of each of the normalized `queries`, between `START` and `END`."""
    spaced_queries = pc.replace_substring_regex(queries, _HAN, r" \1 ")
    return pc.ascii_split_whitespace(pc.binary_join_element_wise(START, spaced_queries, END, " "))


def pad_tokens(tokens: Sequence[str]) -> Ngram:
    """Return `tokens` between `START` and `END`."""
    return (START, *tokens, END)


def iter_ngrams(tokens: Ngram) -> Iterator[Ngram]:
    """Yield every run of at most `MAX_NGRAM_SIZE` of `tokens`."""
    for size in range(1, MAX_NGRAM_SIZE + 1):
        for start in range(len(tokens) - size + 1):
            yield tokens[start : start + size]


def strip_plural(token: str) -> str:
    """Return a stem that `token` shares with its regular English plural."""
    return token.removesuffix("s").removesuffix("e").replace("y", "i") if token[3:] else token
