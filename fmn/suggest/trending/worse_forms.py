"""Finds the new trends that are typos or half-typed forms of another query.

The release's speller and language model cannot, where the intended word is new to them too.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.request.trends import Trend
from fmn.text.spelling import count_typos, is_correctable, is_dictionary_word, is_homophone
from fmn.text.stop_words import CONNECTIVES

_MAX_COMPARED_TRENDS = 50
# The fraction of a query's users who also typed the better form, or else how many times as many
# users that form must have.
_MIN_REFORMULATED_FRACTION, _MIN_USER_RATIO = 1 / 3, 2.5
_MIN_TYPO_LENGTH = 4


def find_worse_forms(trends: Mapping[str, Trend], artifacts: ReleaseArtifacts) -> set[str]:
    """Return the new queries of `trends` that are worse forms of a trend or of `artifacts`."""
    new_trends = {query: trend for query, trend in trends.items() if trend.is_new}
    if not new_trends:
        return set()
    sorted_queries = sorted(trends)
    trends_by_context: dict[tuple[str, ...], list[Trend]] = defaultdict(list)
    for trend in sorted(trends.values(), key=lambda trend: -len(trend.count.voters)):
        for context in _list_contexts(trend.words):
            trends_by_context[context].append(trend)

    def is_worse_form(query: str, trend: Trend) -> bool:
        start = bisect_right(sorted_queries, query)
        following = sorted_queries[start : start + _MAX_COMPARED_TRENDS]
        extensions = takewhile(lambda other: other.startswith(query), following)
        return (
            any(_is_half_typed(trend, trends[other], artifacts) for other in extensions)
            or _is_unfinished_word(trend, artifacts)
            or any(
                _is_typo(trend, other, index, artifacts)
                for index, context in enumerate(_list_contexts(trend.words))
                for other in islice(trends_by_context[context], _MAX_COMPARED_TRENDS)
            )
        )

    return {query for query, trend in new_trends.items() if is_worse_form(query, trend)}


def _list_contexts(words: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield `words` with one at a time masked, but for the first letter of a Latin word."""
    for index, word in enumerate(words):
        yield *words[:index], f"?{word[0] * word.isascii()}", *words[index + 1 :]


def _is_half_typed(trend: Trend, extension: Trend, artifacts: ReleaseArtifacts) -> bool:
    """Return whether `trend` stops inside a word or a phrase of `extension`, which it starts."""
    word, word_count = trend.words[-1], len(trend.words)
    if extension.words[:word_count] == trend.words:
        return word in CONNECTIVES
    if word_count <= len(extension.words) and (
        text.stem_word(word) == text.stem_word(extension.words[word_count - 1])
    ):
        return False
    return _is_reformulated(trend, extension) or (
        not _is_known_word(word, artifacts) and _is_outnumbered(trend, len(extension.count.voters))
    )


def _is_unfinished_word(trend: Trend, artifacts: ReleaseArtifacts) -> bool:
    """Return whether `trend` stops inside a word of a far more frequent phrase of `artifacts`."""
    if _is_known_word(trend.words[-1], artifacts):
        return False
    language_model = artifacts.language_model
    return any(
        _is_outnumbered(trend, language_model.get_counts(phrase).users)
        for phrase in language_model.find_by_prefix(text.join_words(trend.words), 1)
    )


def _is_typo(trend: Trend, other: Trend, index: int, artifacts: ReleaseArtifacts) -> bool:
    """Return whether the word at `index`, in which alone they differ, misspells that of `other`."""
    word, other_word = trend.words[index], other.words[index]
    if len(other.count.voters) <= len(trend.count.voters) or word == other_word:
        return False
    is_similar = is_homophone(word, other_word) or (
        len(word) >= _MIN_TYPO_LENGTH
        and is_correctable(word)
        and is_correctable(other_word)
        and not _is_known_word(word, artifacts)
        and count_typos(word, other_word) is not None
    )
    return is_similar and (
        _is_reformulated(trend, other) or _is_outnumbered(trend, len(other.count.voters))
    )


def _is_known_word(word: str, artifacts: ReleaseArtifacts) -> bool:
    """Return whether `word` may be meant as typed. Any character of a model number matters."""
    if not is_correctable(word) or artifacts.term_statistics.get_user_count(word):
        return True
    return len(word) >= _MIN_TYPO_LENGTH and is_dictionary_word(word)


def _is_reformulated(trend: Trend, other: Trend) -> bool:
    voters = trend.count.voters
    return len(voters & other.count.voters) >= _MIN_REFORMULATED_FRACTION * len(voters)


def _is_outnumbered(trend: Trend, user_count: int) -> bool:
    return user_count >= _MIN_USER_RATIO * len(trend.count.voters)
