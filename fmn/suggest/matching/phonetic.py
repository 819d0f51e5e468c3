"""Matches pinyin, alone or mixed with characters, and homophones with Chinese queries."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from rapidfuzz.distance import OSA

from fmn import text
from fmn.suggest import matching
from fmn.suggest.matching import Match, Span
from fmn.suggest.matching.analysis import MIN_PINYIN_TYPO_LENGTH, AnalyzedQuery, TypedText
from fmn.text.pinyin import Readings, Syllables, is_syllable

type _SyllableGetter = Callable[[Readings], Syllables]

get_full_syllables: _SyllableGetter = attrgetter("full")
_get_abbreviated_syllables: _SyllableGetter = attrgetter("abbreviated")
_get_similar_syllables: _SyllableGetter = attrgetter("similar")

MIN_INITIALS_LENGTH, MIN_INNER_INITIALS_LENGTH = 3, 4
"""With one character fewer, a match by initials is approximate, and with two it is no match."""


def match_pinyin(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match `typed` as full pinyin or initials at the start of a word of `query`."""
    if not query.readings or not typed.pinyin:
        return None
    matches, length = [], len(typed.joined)
    for start, end in _find_spans(typed, typed.pinyin, query, _get_abbreviated_syllables):
        if full_end := align_pinyin(typed.pinyin, query, start, get_full_syllables):
            if not start:
                return Match(_score_full_pinyin(typed, query), [(start, full_end)])
            # One syllable has dozens of characters, so says little about an inner word.
            if full_end - start > 1 and not is_syllable(typed.pinyin):
                matches.append(Match(matching.INNER_PINYIN_MATCH, [(start, full_end)]))
            elif length > 1 and start in query.words_by_start:
                matches.append(Match(matching.INNER_APPROXIMATE_MATCH, [(start, full_end)]))
            continue
        min_length = MIN_INNER_INITIALS_LENGTH if start else MIN_INITIALS_LENGTH
        if end - start < 2 or length < min_length - 1:
            continue
        is_distinctive = end - start >= min_length or length > min_length or typed.has_chinese
        if is_distinctive and not typed.is_full_pinyin:
            score = matching.INNER_INITIALS_MATCH if start else matching.INITIALS_MATCH
        else:
            score = matching.INNER_APPROXIMATE_MATCH if start else matching.AMBIGUOUS_MATCH
        matches.append(Match(score, [(start, end)]))
    return max(matches, key=attrgetter("score"), default=None)


def match_similar_sound(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match `typed` as fuzzy pinyin, a rare reading or homophones at the start of a word."""
    if not query.readings:
        return None
    spans = [
        span
        for spelling in typed.homophone_spellings
        for span in _find_spans(typed, spelling, query, get_full_syllables)
    ]
    if typed.pinyin and len(typed.joined) > 2:
        similar_spans = _find_spans(typed, typed.pinyin, query, _get_similar_syllables)
        spans += [(start, end) for start, end in similar_spans if not start or end - start > 1]
    if not spans:
        return None
    span = min(spans)
    score = matching.INNER_APPROXIMATE_MATCH if span[0] else matching.SIMILAR_SOUND_MATCH
    return Match(score, [span])


def match_pinyin_with_typo(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match `typed` as full or fuzzy pinyin with one typo at the start of a word of `query`."""
    if not query.readings or not typed.allows_pinyin_typo:
        return None
    for start in query.pinyin_starts:
        if (end := _align_with_typo(typed.pinyin, query, start)) > start + 1:
            score = matching.INNER_TYPO_MATCH if start else matching.TYPO_MATCH
            return Match(score, [(start, end)])
    return None


def align_pinyin(
    typed: str, query: AnalyzedQuery, start: int, get_syllables: _SyllableGetter
) -> int:
    """Return where `typed` ends in `query` from `start`, or 0 if it does not match there.

    Each character is typed as itself, or as one of the syllables that `get_syllables` gives for
    it. The last syllable may be unfinished. A space in `typed` is between two characters.
    """
    remainders = [typed]
    for offset in range(start, len(query.joined)):
        syllables = get_syllables(query.readings[offset])
        remainders = _consume_character(remainders, query.joined[offset], syllables)
        if not remainders:
            break
        if "" in remainders:
            return offset + 1
    return 0


def _score_full_pinyin(typed: TypedText, query: AnalyzedQuery) -> float:
    """Prefer whole syllables: xing is likelier to be 星 than the start of 新歌."""
    is_whole = not typed.ends_with_syllable or align_pinyin(
        f"{typed.pinyin} ", query, 0, get_full_syllables
    )
    return matching.PINYIN_MATCH if is_whole else matching.UNFINISHED_PINYIN_MATCH


def _consume_character(remainders: list[str], character: str, syllables: Syllables) -> list[str]:
    """Return what is left of each of `remainders` after `character` or one of its `syllables`."""
    results = []
    for rest in remainders:
        if rest[0] == character:
            results.append(rest[1:].lstrip())
        for syllable in syllables:
            if rest.startswith(syllable):
                results.append(rest[len(syllable) :].lstrip())
            elif syllable.startswith(rest):
                results.append("")
    return results if len(results) < 2 else list(set(results))


def _find_spans(
    typed: TypedText, spelling: str, query: AnalyzedQuery, get_syllables: _SyllableGetter
) -> Iterator[Span]:
    """Yield each span of `query` that starts a word and matches `spelling`, a form of `typed`."""
    first = spelling[0]
    for start in query.pinyin_starts:
        syllables = get_syllables(query.readings[start])
        if first != query.joined[start] and first not in "".join(syllables):
            continue
        end = align_pinyin(spelling, query, start, get_syllables)
        if not end or query.joined[start:end] == typed.joined:  # no pinyin is involved
            continue
        last_character = query.joined[end - 1]
        if not typed.is_complete or end in query.boundaries or text.has_chinese(last_character):
            yield start, end


def _align_with_typo(typed: str, query: AnalyzedQuery, start: int) -> int:
    """Like `align_pinyin` with fuzzy syllables, but allow one edit in the letters of `typed`."""
    unedited: list[str] = [typed]
    edited: list[str] = []
    for offset in range(start, len(query.joined)):
        character, syllables = query.joined[offset], query.readings[offset].fuzzy
        edited = _consume_character(edited, character, syllables)
        for rest in unedited:
            for syllable in syllables:
                if (
                    rest is not typed
                    or typed[0] == syllable[0]
                    or len(typed) > MIN_PINYIN_TYPO_LENGTH
                ):
                    edited += _consume_with_edit(rest, syllable)
        unedited = _consume_character(unedited, character, syllables)
        if "" in edited or "" in unedited:
            return offset + 1
        if not edited and not unedited:
            break
    return 0


def _consume_with_edit(typed: str, syllable: str) -> Iterator[str]:
    """Yield what may be left of `typed` after `syllable` with one edit."""
    length = len(syllable)
    for end in range(max(length - 1, 1), length + 2):
        part = typed[:end]
        if OSA.distance(part, syllable, score_cutoff=1) == 1 and part.isascii() and part.isalpha():
            yield typed[end:].lstrip()
    if typed[length : length + 1] == syllable[-1] and typed.startswith(syllable[:-1]):
        yield typed[length - 1] + typed[length + 1 :]  # transposed with the next syllable
    if 2 < len(typed) < length and typed.isascii() and typed.isalpha():  # an unfinished syllable
        ends = len(typed), len(typed) + 1
        if any(OSA.distance(typed, syllable[:end], score_cutoff=1) == 1 for end in ends):
            yield ""
