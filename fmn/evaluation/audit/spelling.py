"""Finds words that are one typo away from a word that users type far more often in that context."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
from rapidfuzz.distance import OSA

from fmn import text
from fmn.evaluation.audit.evidence import flatten_tokens
from fmn.evaluation.audit.tokens import Ngram, pad_tokens, split_tokens
from fmn.evaluation.session_batches import iter_user_batches
from fmn.storage.filesystem import StoragePath

_MIN_WORD_LENGTH = 4
_MIN_WORD_RATIO, _MIN_CONTEXT_RATIO = 8, 5
# A correct spelling is a frequent word, so a sample of the table suffices to find it.
_MAX_SAMPLE_ROWS, _MAX_DICTIONARY_SIZE = 2_000_000, 50_000


class Respelling(NamedTuple):
    """A `query` with one word replaced, and that word's trigram before and after."""

    query: str
    original_trigram: Ngram
    trigram: Ngram


class SpellChecker:
    """Proposes respellings from the frequent words of the table `sessions`."""

    def __init__(self, sessions: StoragePath) -> None:
        self._word_counts = _count_words(sessions)
        self._words_by_key: dict[str, list[str]] = defaultdict(list)
        for word, count in self._word_counts.most_common(_MAX_DICTIONARY_SIZE):
            if count >= _MIN_WORD_RATIO and _is_checkable(word):
                for key in _list_deletion_keys(word):
                    self._words_by_key[key].append(word)
        self._neighbors: dict[str, list[str]] = {}

    def iter_respellings(self, query: str) -> Iterator[Respelling]:
        """Yield `query` with each of its words replaced by each far more frequent neighbor."""
        tokens = pad_tokens(split_tokens(query))
        for index, token in enumerate(tokens):
            if token not in self._neighbors:
                self._neighbors[token] = self._find_neighbors(token)
            for neighbor in self._neighbors[token]:
                respelled = (*tokens[:index], neighbor, *tokens[index + 1 :])
                window = slice(index - 1, index + 2)
                yield Respelling(
                    text.join_words(respelled[1:-1]), tokens[window], respelled[window]
                )

    def find_correction(self, query: str, ngram_counts: Mapping[Ngram, int]) -> str | None:
        """Return the respelling of `query` that `ngram_counts` clearly favor, if there is one."""
        corrections = [
            (count, respelling.query)
            for respelling in self.iter_respellings(query)
            if (count := ngram_counts[respelling.trigram])
            >= _MIN_CONTEXT_RATIO * max(ngram_counts[respelling.original_trigram], 1)
        ]
        return max(corrections)[1] if corrections else None

    def _find_neighbors(self, word: str) -> list[str]:
        if not _is_checkable(word):
            return []
        min_count = _MIN_WORD_RATIO * self._word_counts[word]
        keys = _list_deletion_keys(word)
        return [
            other
            for other in {other for key in keys for other in self._words_by_key.get(key, ())}
            if self._word_counts[other] >= min_count
            and OSA.distance(word, other) == 1
            and word.removesuffix("s") != other.removesuffix("s")
        ]


def _count_words(sessions: StoragePath) -> Counter[str]:
    counts = Counter[str]()
    for rows in iter_user_batches(sessions, ["query"], _MAX_SAMPLE_ROWS):
        tokens = pa.table(flatten_tokens(rows), names=["word", "users"])
        totals = tokens.group_by("word", use_threads=False).aggregate([("users", "sum")])
        counts.update(
            dict(zip(totals["word"].to_pylist(), totals["users_sum"].to_pylist(), strict=True))
        )
    return counts


def _is_checkable(word: str) -> bool:
    """Model numbers and short words have too many valid neighbors."""
    return len(word) >= _MIN_WORD_LENGTH and word.isalpha()


def _list_deletion_keys(word: str) -> list[str]:
    """Two words that are one edit apart always share one of these keys."""
    return [word[:index] + word[index + 1 :] for index in range(len(word) + 1)]
