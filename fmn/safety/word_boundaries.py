"""Decides whether a blocked term's characters in a query are that term, or parts of other words."""

from itertools import accumulate, pairwise

import regex

from fmn.caches import cache_text
from fmn.text import has_chinese, is_idiom, split_dictionary_words

_LETTER = r"[[\p{L}\p{M}]--\p{Han}]"
# A word ends where letters meet digits, since `acme5` is a spacing variant of `acme 5`. A host
# name without its dots, such as wwwacmecom, has three words.
_INSIDE_WORD = regex.compile(
    rf"""(?<={_LETTER})(?={_LETTER})(?<!\bwww)(?!(?<=\bwww\w+)com\b)
    | (?<=[\d./])(?=[\d./]) | (?<=(?<!{_LETTER}){_LETTER})(?=[\#+])""",
    regex.V1 | regex.VERBOSE,
)


def is_word_boundary(query: str, offset: int) -> bool:
    """Return whether `offset` in the normalized `query` is outside any word that is not Chinese."""
    return _INSIDE_WORD.match(query, offset) is None


def is_chinese_term(query: str, start: int, end: int, is_homophone: bool) -> bool:
    """Return whether the Chinese from `start` to `end` in the normalized `query` is a unit.

    It is one as whole words or inside a compound (西西外挂网), but not across words (海外/挂号) or
    inside an idiom. If the span only `is_homophone` of the term, it must not be a word itself.
    """
    if not has_chinese(query[start:end]):
        return True
    for left, right in pairwise(_list_word_offsets(query)):
        if left <= start and end <= right:
            if (left, right) == (start, end):
                return not is_homophone or end - start > 2
            return not (is_homophone or end - start == 1 or is_idiom(query[left:right]))
        if left < start < right:
            return False
        # The term's last word may itself start a compound, as 电影 does in 成人/电影院.
        if left < end < right and (min(left - start, end - left) < 2 or is_homophone):
            return False
    return True


@cache_text(100)  # a query may hold many spans
def _list_word_offsets(query: str) -> list[int]:
    return list(accumulate(map(len, split_dictionary_words(query)), initial=0))
