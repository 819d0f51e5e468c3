"""The rules that every composed query obeys, whatever the language model says."""

from collections.abc import Sequence

from fmn import text
from fmn.text.phrases import BREAK, Tokens, normalize_tokens
from fmn.text.stop_words import INVALID_FIRST_WORDS, INVALID_LAST_WORDS, STOP_WORDS

_MAX_BORROWED_WORDS = 2
_MAX_TOKENS = 7


def has_valid_end(tokens: Tokens) -> bool:
    """Check that the last of `tokens` is no dangling word or letter."""
    last = tokens[-1]
    is_lone_letter = len(last) == 1 and last.isascii() and last.isalpha()
    return last not in INVALID_LAST_WORDS and not is_lone_letter


def is_well_formed(tokens: Tokens) -> bool:
    """Check that `tokens` span no punctuation, repeat no word, and start and end validly."""
    stems = [text.stem_word(token) for token in tokens if token not in STOP_WORDS]
    return (
        BREAK not in tokens
        and len(tokens) <= _MAX_TOKENS
        and tokens[0] not in INVALID_FIRST_WORDS
        and has_valid_end(tokens)
        and len(set(stems)) == len(stems) > 0
    )


def may_borrow(new_tokens: Sequence[str]) -> bool:
    """Check that `new_tokens` are too few to spell out a query that few users typed.

    Their phrase passes the privacy threshold, but perhaps only as a part of longer queries.
    """
    words = normalize_tokens(new_tokens)
    if text.has_chinese(words):
        return len(words) <= 2 * _MAX_BORROWED_WORDS
    return len(words.split()) <= _MAX_BORROWED_WORDS
