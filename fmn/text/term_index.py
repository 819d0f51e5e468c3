"""An inverted index of titles, which tells whether a keyword search would find any of them."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.text import TERM, has_chinese, normalize_query, stem_word
from fmn.typing import IntArray

_LETTERS_OR_DIGITS = re.compile(r"[a-z]+|\d+")
_HYPHENATED_WORD = re.compile(r"[a-z]+(?:-[a-z]+)+")
_FIRST_BATCH_SIZE, _BATCH_GROWTH = 64, 8


def list_title_terms(title: str) -> set[str]:
    """Return the terms that find `title`: its words, and its Chinese characters and bigrams.

    `T-shirt` also has the term `tshirt`, and `mk2` the terms `mk` and `2`.
    """
    terms = set[str]()
    normalized_title = normalize_query(title)
    for word in normalized_title.split() if title.isascii() else TERM.findall(normalized_title):
        if has_chinese(word):
            terms.update(word, _list_bigrams(word))
        else:
            terms.update((word,) if word.isalpha() else (word, *_split_at_digits(word)))
    if "-" in title:
        terms.update(word.replace("-", "") for word in _HYPHENATED_WORD.findall(title.lower()))
    return terms


def build_term_table(terms_by_row: pa.ChunkedArray) -> pa.Table:
    """Return the table of a `TermIndex` for `terms_by_row`, which are from `list_title_terms`.

    It has each `stem` in order, one `word` with that stem, and the `rows` that have it.
    """
    terms = pc.list_flatten(terms_by_row).cast(pa.large_string()).combine_chunks()
    encoded_terms = terms.dictionary_encode()
    words = encoded_terms.dictionary
    word_stems = pa.array(map(stem_word, words.to_pylist()), pa.large_string())
    stems = word_stems.unique().sort()
    stem_indices = np.asarray(pc.index_in(word_stems, stems))[np.asarray(encoded_terms.indices)]
    rows = np.asarray(pc.list_parent_indices(terms_by_row), np.int32)
    offsets = np.append(0, np.bincount(stem_indices, minlength=len(stems)).cumsum())
    postings = pa.LargeListArray.from_arrays(offsets, rows[stem_indices.argsort(kind="stable")])
    by_frequency = np.argsort(-np.bincount(np.asarray(encoded_terms.indices)), kind="stable")
    first_indices = pc.index_in(stems, word_stems.take(by_frequency))
    return pa.table(
        {"stem": stems, "word": words.take(by_frequency).take(first_indices), "rows": postings}
    )


class TermIndex:
    """Searches the `table` from `build_term_table`, whose column `stem` is given as `stems`."""

    def __init__(self, table: pa.Table, stems: Sequence[str]) -> None:
        postings = table["rows"].chunk(0)
        self._offsets, self._rows = np.asarray(postings.offsets), np.asarray(postings.values)
        self._stems = stems

    def count_rows(self, word: str) -> int:
        """Return an upper bound on the rows that have `word`, which is 0 only if none can."""
        return min(map(len, self._list_postings(word)))

    def iter_matches(self, words: Sequence[str]) -> Iterator[IntArray]:
        """Yield the rows that have all `words`, in any order and ignoring plurals.

        They come in growing batches, since most callers stop at the first useful row.
        """
        if not words:
            return
        postings = [rows for word in words for rows in self._list_postings(word)]
        shortest_postings, *other_postings = sorted(postings, key=len)
        start, size = 0, _FIRST_BATCH_SIZE
        while len(rows := shortest_postings[start : start + size]):
            for other in other_postings:
                rows = rows[other.take(other.searchsorted(rows), mode="clip") == rows]
            if len(rows):
                yield rows
            start, size = start + size, size * _BATCH_GROWTH

    def _list_postings(self, word: str) -> list[IntArray]:
        """Return the lists of rows that a title with `word` is in."""
        if has_chinese(word):  # bigrams match however a title and a query are segmented
            return list(map(self._get_postings, _list_bigrams(word) or [word]))
        if len(rows := self._get_postings(word)):
            return [rows]
        return list(map(self._get_postings, _split_at_digits(word))) or [rows]

    def _get_postings(self, term: str) -> IntArray:
        index = bisect_left(self._stems, stem := stem_word(term))
        if index == len(self._stems) or self._stems[index] != stem:
            return self._rows[:0]
        return self._rows[self._offsets[index] : self._offsets[index + 1]]


def _list_bigrams(word: str) -> list[str]:
    return list(map("".join, pairwise(word)))


def _split_at_digits(word: str) -> list[str]:
    """Return the two parts of a `word` such as `xbox360`, or [] for any other."""
    parts = _LETTERS_OR_DIGITS.findall(word) if word.isascii() and word.isalnum() else []
    return parts if len(parts) == 2 else []
