"""Statistics of the words that pass the privacy threshold: their frequency, and their edits."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from fmn.caches import cache_text
from fmn.index.mmap_table import ABSENT, lookup_rows
from fmn.release.table_paths import get_table_path
from fmn.text.intent_words import is_intent_word
from fmn.typing import FloatArray, IntArray
from fmn_schemas.candidates import WORDS


class TermStatistics:
    """The word statistics in a release's `directory`.

    Rows are in descending user count. Each array has a trailing value for the row ABSENT.
    """

    def __init__(self, directory: Path) -> None:
        table = pq.ParquetFile(get_table_path(directory, WORDS.name)).read()
        table = table.sort_by([("users", "descending"), ("word", "ascending")])
        self.words: Sequence[str] = tuple(table["word"].to_pylist())
        self.word_index = dict(zip(self.words, count()))
        users, kept, dropped, added = (
            np.append(table[name], 0).astype(np.float32)
            for name in ("users", "kept", "dropped", "added")
        )
        self.user_counts: FloatArray = users
        self.rarities: FloatArray = np.log((users.max() + 2) / (users + 1))
        self.keep_odds: FloatArray = np.log((kept + 2) / (dropped + 1))
        self.add_odds: FloatArray = np.log((added + 1) / (kept + 2))
        self.get_topic_weight = cache_text(10_000)(
            partial(_compute_topic_weight, self.word_index, np.log(2 + users.max() / (users + 2)))
        )
        """Returns how much a word says about a query's topic: more if rare, little if generic."""

    def get_rows(self, words: Iterable[str]) -> IntArray:
        """Return the row of each of `words`, or ABSENT for an unknown word."""
        return lookup_rows(words, self.word_index)

    def get_user_count(self, word: str) -> float:
        """Return how many users typed `word`, which is 0 below the threshold."""
        return self.user_counts.item(self.word_index.get(word, ABSENT))


def _compute_topic_weight(word_index: Mapping[str, int], weights: FloatArray, word: str) -> float:
    weight = weights.item(word_index.get(word, ABSENT))
    is_generic = len(word) == 1 or word.isdigit() or is_intent_word(word)
    return weight / 3 if is_generic else weight
