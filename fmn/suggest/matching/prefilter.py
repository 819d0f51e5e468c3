"""Rejects most queries with a few substring tests, since a request scores a whole history."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from rapidfuzz import fuzz, process
from rapidfuzz.distance import LCSseq

from fmn import text
from fmn.caches import cache_text
from fmn.suggest.matching.analysis import MIN_TYPO_LENGTH, TypedText, analyze_query
from fmn.text.lines import find_lines
from fmn.text.pinyin import fold_pinyin, join_alternatives

type _Anchors = tuple[str, str, str]


class Prefilter:
    """Tests conditions that every match with `typed` satisfies."""

    def __init__(self, typed: TypedText) -> None:
        self._typed = typed
        self._term_anchors = [
            _split_anchors(term) if typed.typo_offsets else (term, term, term)
            for term in sorted(typed.required_terms, key=len, reverse=True)
            if not text.has_chinese(term)
        ]
        is_plain_word = len(typed.terms) == 1 and not typed.typo_offsets
        self._word_start = f" {typed.joined[0]}" if is_plain_word else ""
        self._first_chinese = next(filter(text.has_chinese, typed.terms), "")[:1]

        self._homophone_sounds = [
            fold_pinyin(text.remove_spaces(spelling)) for spelling in typed.homophone_spellings
        ]
        letters = text.remove_spaces(typed.pinyin)
        self._opening = letters[:2]
        # Folding drops a g or an h after certain letters, which may be outside the anchor.
        anchors = _split_anchors(letters) if typed.allows_pinyin_typo else ()
        self._sound_anchors = [fold_pinyin(anchor).lstrip("gh") for anchor in anchors]

    def select_queries(self, lines: str, allows_typo: bool) -> Collection[int]:
        """Return the indices of the ASCII queries that may match, in `lines` for `find_lines`.

        The queries have no spaces. One typo leaves all but one character of a term in order, and
        within the length of the term.
        """
        if self._first_chinese or not self._term_anchors:
            return ()
        term = max(self._typed.required_terms, key=len)
        if not (allows_typo and self._typed.typo_offsets):
            # One letter matches only at the start of a query.
            return find_lines(lines, f"\n{term}" if len(self._typed.joined) == 1 else term)
        min_length, joined_queries = len(term) - 1, lines[1:].split("\n")
        matches = process.extract(
            term, joined_queries, scorer=LCSseq.similarity, score_cutoff=min_length, limit=None
        )
        min_ratio = 100 * min_length // len(term)
        return {
            index
            for joined, _, index in matches
            if fuzz.partial_ratio(term, joined, score_cutoff=min_ratio)
        }

    def may_match_directly(self, query: str) -> bool:
        """Return False only if the normalized `query` has no direct match.

        In one, each finished term ends a word, unless the next term continues it.
        """
        if not query.isascii():
            return True
        spaced, joined = f" {query} ", query.replace(" ", "")
        for term, next_term in pairwise(self._typed.terms):
            ends_word = f"{term[-2:]} " in spaced or f" {term[-1]} " in spaced
            if not (ends_word and term in joined) and term + next_term not in joined:
                return False
        return True

    def may_match(self, query: str, joined: str, words: Sequence[str]) -> bool:
        """Return False only if the normalized `query`, `joined` without spaces, cannot match."""
        if joined.isascii():
            if self._first_chinese:
                return False
            missing_terms = [term for term in self._typed.required_terms if term not in joined]
            if not missing_terms:
                return self._word_start in f" {query}"
            # The typo is in the whole phrase, or in the one term that is matched by itself.
            return bool(self._typed.typo_offsets) and (
                _may_have_typo(self._typed.joined, query, joined)
                or (
                    len(missing_terms) == 1 < len(self._typed.terms)
                    and len(missing_terms[0]) >= MIN_TYPO_LENGTH
                    and _may_have_typo(missing_terms[0], query, joined)
                )
            )
        if self._first_chinese:
            if self._first_chinese in joined:
                return True
            if not self._homophone_sounds:
                return False
        elif self._term_anchors and any(map(joined.__contains__, self._term_anchors[0])):
            return True
        openings, sounds = _summarize_pinyin(tuple(words))
        if self._first_chinese:
            return any(map(sounds.__contains__, self._homophone_sounds))
        return self._opening in openings or any(map(sounds.__contains__, self._sound_anchors))


def _may_have_typo(typed: str, query: str, joined: str) -> bool:
    """Return False only if no word of `query` starts `typed` after one edit."""
    head, tail, transposed = _split_anchors(typed)
    if tail not in joined and head not in joined and transposed not in joined:
        return False
    start = 0
    for word in query.split():
        if LCSseq.similarity(typed, joined[start : start + len(typed) + 1]) >= len(typed) - 1:
            return True
        start += len(word)
    return False


def _split_anchors(term: str) -> _Anchors:
    """Return the halves of `term` and its form with them transposed. One survives any typo."""
    if len(term) < 2:
        return term, term, term
    head, tail = term[: len(term) // 2], term[len(term) // 2 :]
    return head, tail, head[:-1] + tail[0] + head[-1] + tail[1:]


@cache_text(20_000)
def _summarize_pinyin(words: tuple[str, ...]) -> tuple[str, str]:
    """Return the first two letters that each of `words` may be typed with, and their folded pinyin.

    Each is a string of alternatives that are separated by spaces.
    """
    query = analyze_query(words)
    if not query.readings:
        return "", ""
    openings = set()
    for start in query.pinyin_starts:
        first, *second = (
            (*readings.abbreviated, *readings.similar) or (character,)
            for character, readings in zip(
                query.joined[start : start + 2], query.readings[start : start + 2], strict=True
            )
        )
        second_letters = {syllable[0] for options in second for syllable in options} or {""}
        openings |= {(syllable + letter)[:2] for syllable in first for letter in second_letters}
    spellings = join_alternatives(readings.common for readings in query.readings)
    return " ".join(openings), fold_pinyin(" ".join(spellings))
