"""Matches the typed text, as written, with consecutive words of a query."""

from collections.abc import Container

from fmn import text
from fmn.suggest import matching
from fmn.suggest.matching import Match
from fmn.suggest.matching.analysis import (
    MIN_TYPO_LENGTH,
    OPTIONAL_WORDS,
    AnalyzedQuery,
    TypedText,
    is_letter,
)

_MIN_LENGTH_FOR_TYPO_AND_SPACE = 8
"""Shorter text may have a typo or a wrong space, not both: "the re" is not "territory"."""


def match_phrase(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match `typed` at the start of a word of `query`, or at any Chinese character."""
    infix_match = None
    start = -1
    while (start := query.joined.find(typed.joined, start + 1)) >= 0:
        end = start + len(typed.joined)
        if typed.is_complete and end not in query.boundaries:
            continue
        if start == 0:
            return Match(matching.EXACT_MATCH, [(start, end)])
        if start in query.words_by_start:
            if _is_distinctive(typed, query, start):
                return Match(matching.INNER_WORD_MATCH, [(start, end)])
        elif not infix_match and text.has_chinese(typed.joined[0]):
            infix_match = Match(matching.INFIX_MATCH, [(start, end)])
    return infix_match


def match_phrase_with_typo(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match `typed` with one typo at the start of a word of `query`."""
    if not typed.typo_offsets:
        return None
    length = len(typed.joined)
    for start, word in query.words_by_start.items():
        if start and length <= MIN_TYPO_LENGTH:
            break
        if start and word in OPTIONAL_WORDS and word != typed.terms[0]:
            continue
        if end := align_typo(typed.joined, typed.typo_offsets, typed.is_complete, query, start):
            word_count = sum(start <= boundary < end for boundary in query.boundaries)
            # Inside a query, a missing space is as doubtful as an extra one.
            is_spaced_alike = (
                word_count == len(typed.terms) if start else word_count >= len(typed.terms)
            )
            if is_spaced_alike or length >= _MIN_LENGTH_FOR_TYPO_AND_SPACE:
                score = matching.INNER_TYPO_MATCH if start else matching.TYPO_MATCH
                return Match(score, [(start, end)])
    return None


def align_typo(
    typed: str, typo_offsets: Container[int], is_complete: bool, query: AnalyzedQuery, start: int
) -> int:
    """Return where `typed` ends in `query` from `start`, with one edit in `typo_offsets`, or 0.

    An edit inserts, deletes, replaces or transposes letters. If `is_complete`, a word must end too.
    """
    target = query.joined[start : start + len(typed) + 1]
    if target[0] != typed[0] and typed[2:] not in target:  # the typo is not at the start either
        return 0
    offset, max_offset = 0, min(len(typed), len(target))
    while offset < max_offset and typed[offset] == target[offset]:
        offset += 1
    head, tail, letter = typed[:offset], typed[offset:], target[offset : offset + 1]
    corrections = []
    if offset in typo_offsets:
        if is_letter(letter):
            corrections += [tail[1:2] + tail[0] + tail[2:], letter + tail, letter + tail[1:]]
        corrections.append(tail[1:])
    elif not tail and len(typed) > MIN_TYPO_LENGTH and is_letter(letter):
        corrections.append(letter)  # a complete word without its last letter
    for correction in corrections:
        end = start + offset + len(correction)
        if target.startswith(head + correction) and (not is_complete or end in query.boundaries):
            return end
    return 0


def _is_distinctive(typed: TypedText, query: AnalyzedQuery, start: int) -> bool:
    """Return whether `typed`, which occurs at the inner word at `start`, is likely to mean it."""
    word = query.words_by_start[start]
    if len(typed.terms) == 1:
        return word not in OPTIONAL_WORDS and (len(typed.joined) > 1 or not typed.joined.isascii())
    last_start = start + len(typed.joined) - len(typed.terms[-1])
    if len(typed.terms[-1]) == 1 and last_start not in query.boundaries and not typed.has_chinese:
        return False  # "red d" starts a second word, and does not continue "reddit"
    return word not in OPTIONAL_WORDS or word == typed.terms[0]
