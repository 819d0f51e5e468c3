"""Corrects the words of a query from word frequencies and the language model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from fmn.caches import cache_text
from fmn.index.mmap_table import read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, build_postings
from fmn.release.language_model import LanguageModel
from fmn.release.term_statistics import TermStatistics
from fmn.text.phrases import BREAK, Tokens
from fmn.text.spelling import count_typos, is_correctable, is_dictionary_word, list_deletions
from fmn.text.stop_words import CONNECTIVES, STOP_WORDS

_BY_DELETION, _LEARNED = "words-by-deletion", "word-corrections"
_MIN_ISOLATED_LENGTH = 5
# A shorter word is often a name that happens to resemble a frequent word.
_MIN_DISTINCTIVE_LENGTH = 7
# How many times as many users the correction must have as the word: with support from a
# neighboring word, without it, and if the word is short.
_MIN_CONTEXT_RATIO, _MIN_ISOLATED_RATIO, _MIN_SHORT_WORD_RATIO = 4, 10, 30


def write_deletion_index(term_statistics: TermStatistics, directory: Path) -> None:
    """Index the words of `term_statistics` in `directory`, for finding those a typo away."""
    deletions = (
        list_deletions(word) if len(word) > 1 and is_correctable(word) else ()
        for word in term_statistics.words
    )
    write_mmap_table(build_postings(deletions), directory, _BY_DELETION)


def write_word_corrections(corrections: Mapping[str, str], directory: Path) -> None:
    """Store the `corrections` that were learned from behavior in `directory`."""
    columns = {"word": list(corrections), "correction": list(corrections.values())}
    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    write_mmap_table(pa.table(columns, schema), directory, _LEARNED)


def read_word_corrections(directory: Path) -> dict[str, str]:
    """Return what `write_word_corrections` stored in `directory`."""
    return dict(zip(*read_mmap_table(directory, _LEARNED).to_pydict().values(), strict=True))


class Speller:
    """Corrects words to those of `term_statistics`, which are indexed in `directory`.

    `corrections` override the frequencies. One that maps a word to itself protects it.
    """

    def __init__(
        self,
        directory: Path,
        term_statistics: TermStatistics,
        language_model: LanguageModel,
        corrections: Mapping[str, str],
    ) -> None:
        self._language_model, self._corrections = language_model, corrections
        deletion_index = SortedIndex(read_mmap_table(directory, _BY_DELETION))
        rows = deletion_index.get_int_column("row").data
        self._find_alternatives = cache_text(10_000)(
            partial(_find_alternatives, deletion_index, rows, term_statistics)
        )

    def correct_tokens(self, tokens: Tokens) -> Tokens:
        """Return `tokens` with each misspelled one replaced."""
        if self._corrections.keys().isdisjoint(tokens) and not any(
            map(self._find_alternatives, tokens)
        ):
            return tokens
        return tuple(self._correct_token(tokens, index) for index in range(len(tokens)))

    def _correct_token(self, tokens: Tokens, index: int) -> str:
        word = tokens[index]
        if word in self._corrections:
            return self._corrections[word]
        for alternative, ratio in self._find_alternatives(word):
            if self._is_supported(tokens, index, alternative, ratio):
                return self._correct_token(
                    (*tokens[:index], alternative, *tokens[index + 1 :]), index
                )
        return word

    def _is_supported(self, tokens: Tokens, index: int, alternative: str, ratio: float) -> bool:
        """Return whether `alternative`, which is `ratio` times as frequent, fits at `index`."""
        word, get_counts = tokens[index], self._language_model.get_counts
        is_distinctive = len(word) >= _MIN_DISTINCTIVE_LENGTH
        if len(tokens) == 1:
            min_ratio = _MIN_ISOLATED_RATIO if is_distinctive else _MIN_SHORT_WORD_RATIO
            counts = get_counts((alternative,))
            boundary_users = min(counts.users, counts.start_users, counts.end_users)
            is_frequent = boundary_users >= min_ratio * max(get_counts(tokens).users, 1)
            return is_frequent and len(word) >= _MIN_ISOLATED_LENGTH
        if is_distinctive and ratio >= _MIN_ISOLATED_RATIO and is_dictionary_word(alternative):
            return True
        min_ratio = (
            _MIN_CONTEXT_RATIO if len(word) >= _MIN_ISOLATED_LENGTH else _MIN_SHORT_WORD_RATIO
        )
        # A real word is replaced only between two others: map if europe.
        widths = [(1, 1)] if is_dictionary_word(word) else [(1, 0), (0, 1), (2, 0), (0, 2)]
        for left_width, right_width in widths:
            left, right = (
                tokens[max(index - left_width, 0) : index],
                tokens[index + 1 :][:right_width],
            )
            context = left + right
            if (
                len(context) < left_width + right_width
                or BREAK in context
                or set(context) <= STOP_WORDS
            ):
                continue
            user_count = max(get_counts((*left, word, *right)).users, 0.75)
            if get_counts((*left, alternative, *right)).users >= min_ratio * user_count:
                return True
        return False


def _find_alternatives(
    deletion_index: SortedIndex, all_rows: Sequence[int], term_statistics: TermStatistics, word: str
) -> list[tuple[str, float]]:
    """Return the far more frequent words that `word` may misspell, with the ratio of users."""
    if len(word) < 2 or word in STOP_WORDS or not is_correctable(word):
        return []
    spans = map(deletion_index.find_equal, list_deletions(word))
    user_count = max(term_statistics.get_user_count(word), 1)
    alternatives = []
    for row in sorted({row for span in spans for row in all_rows[span]}):
        other, ratio = (
            term_statistics.words[row],
            term_statistics.user_counts.item(row) / user_count,
        )
        # Typos rarely change the first letter, but names and real words often differ there.
        is_candidate = ratio >= _MIN_CONTEXT_RATIO and (other[0] == word[0] or other in CONNECTIVES)
        if is_candidate and (typo_count := count_typos(word, other)):
            alternatives.append((other, ratio / typo_count**2))
    if alternatives and (len(word) < 4 or is_dictionary_word(word)):
        alternatives = [item for item in alternatives if item[0] in CONNECTIVES]
    return sorted(alternatives, key=lambda alternative: -alternative[1])
