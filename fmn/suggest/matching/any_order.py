"""Matches each typed term with a word of a query, in any order and with other words skipped."""

from collections.abc import Iterator, Sequence

from fmn import text
from fmn.caches import cache_text
from fmn.suggest.matching import (
    ANY_ORDER_MATCH,
    INNER_TYPO_MATCH,
    PARTIAL_WORDS_MATCH,
    Match,
    Span,
)
from fmn.suggest.matching.analysis import (
    MIN_TYPO_LENGTH,
    OPTIONAL_WORDS,
    AnalyzedQuery,
    TypedText,
    is_letter,
)
from fmn.suggest.matching.phonetic import align_pinyin, get_full_syllables
from fmn.suggest.matching.phrase import align_typo


def match_any_order(typed: TypedText, query: AnalyzedQuery) -> Match | None:
    """Match each term of `typed` with its own part of `query`.

    Either one term has a typo, or any number are only the start of a word.
    """
    if not typed.allows_any_order:
        return None
    spans: list[Span] = []
    scores = []
    has_omitted_word = False
    terms = _join_adjacent_terms(typed.terms, query)
    for index, term in enumerate(terms):
        is_last = index == len(terms) - 1
        is_unfinished = is_last and not typed.is_complete
        if text.has_chinese(term):
            match = _match_chinese_term(term, is_last, query)
        else:
            match = _match_word(term, is_last, is_unfinished, query, spans)
        if match:
            spans += match.spans
            scores.append(match.score)
        elif term in OPTIONAL_WORDS and not is_unfinished and typed.has_optional_term:
            has_omitted_word = True
        else:
            return None
    if INNER_TYPO_MATCH in scores and sum(score < ANY_ORDER_MATCH for score in scores) > 1:
        return None
    if has_omitted_word:
        scores.append(PARTIAL_WORDS_MATCH)
    elif len(terms) == 1 and not typed.has_chinese and scores[0] == ANY_ORDER_MATCH:
        return None  # consecutive words, on which `match_phrase` has decided
    return Match(min(scores), spans)


@cache_text(500)
def list_typo_offsets(term: str) -> Sequence[int]:
    """Return the offsets at which the word `term` may have a typo, if it is matched on its own."""
    offsets = [offset for offset, character in enumerate(term) if is_letter(character)]
    if len(offsets) < MIN_TYPO_LENGTH:
        return ()
    return offsets[1:] if len(term) == MIN_TYPO_LENGTH else offsets


def _join_adjacent_terms(terms: Sequence[str], query: AnalyzedQuery) -> list[str]:
    """Join the `terms` that are consecutive in `query`, so that "wi fi" matches "wifi"."""
    joined_terms = [terms[0]]
    for term in terms[1:]:
        joined = joined_terms[-1] + term
        if (
            joined in query.joined
            and not text.has_chinese(joined)
            and any(
                query.joined.startswith(joined, start)
                and (len(term) > 1 or start + len(joined) - 1 in query.boundaries)
                for start in query.words_by_start
            )
        ):
            joined_terms[-1] = joined
        else:
            joined_terms.append(term)
    return joined_terms


def _match_word(
    term: str, is_last: bool, is_unfinished: bool, query: AnalyzedQuery, used_spans: Sequence[Span]
) -> Match | None:
    """Return the best match of `term` with a word of `query` outside `used_spans`."""

    def find_matches() -> Iterator[tuple[float, int, int]]:
        for start, word in query.words_by_start.items():
            if query.joined.startswith(term, start):
                end = start + len(term)
                if end in query.boundaries or (is_unfinished and word not in OPTIONAL_WORDS):
                    yield ANY_ORDER_MATCH, start, end
                elif not is_last and len(term) > 1 and term not in OPTIONAL_WORDS:
                    yield PARTIAL_WORDS_MATCH, start, end
        spelling = term if is_unfinished else f"{term} "
        for start in query.pinyin_starts:
            end = align_pinyin(spelling, query, start, get_full_syllables)
            if end > start + 1 and text.has_chinese(query.joined[start:end]):
                yield ANY_ORDER_MATCH, start, end

    def find_typos() -> Iterator[tuple[float, int, int]]:
        if offsets := list_typo_offsets(term):
            for start in query.words_by_start:
                if end := align_typo(term, offsets, not is_unfinished, query, start):
                    yield INNER_TYPO_MATCH, start, end

    for find in (find_matches, find_typos):
        best = None
        for score, start, end in find():
            is_free = all(end <= low or high <= start for low, high in used_spans)
            if is_free and (best is None or score > best.score):
                best = Match(score, [(start, end)])
        if best:
            return best
    return None


def _match_chinese_term(term: str, is_last: bool, query: AnalyzedQuery) -> Match | None:
    """Match the run of characters `term`, which may be several words without spaces.

    Each character shares a neighbor with `query`, or is a word of it, or is the last one typed.
    """
    if (start := query.joined.find(term)) >= 0:
        return Match(ANY_ORDER_MATCH, [(start, start + len(term))])
    offsets: dict[int, int] = {}  # from `term` to the query
    for index in range(len(term) - 1):
        bigram, start = term[index : index + 2], offsets.get(index, 0)
        if query.joined.startswith(bigram, start) or (start := query.joined.find(bigram)) >= 0:
            offsets.setdefault(index, start)
            offsets[index + 1] = start + 1
    if not offsets:
        return None
    score = ANY_ORDER_MATCH
    for index, character in enumerate(term):
        if index in offsets:
            continue
        is_unfinished = is_last and index == len(term) - 1
        starts = [
            start
            for start, word in query.words_by_start.items()
            if (word[0] if is_unfinished else word) == character and start not in offsets.values()
        ]
        if starts:
            offsets[index] = starts[0]
        elif is_unfinished and (start := query.joined.find(character, offsets[index - 1] + 1)) >= 0:
            offsets[index], score = start, PARTIAL_WORDS_MATCH
        else:
            return None
    if len(set(offsets.values())) < len(term):
        return None
    return Match(score, [(start, start + 1) for start in offsets.values()])
