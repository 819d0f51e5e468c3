"""Converts normalized texts to the encoder's input arrays."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from fmn.caches import cache_text
from fmn.model.metadata import ModelCard
from fmn.text import Segmenter, has_chinese
from fmn.typing import FloatArray, IntArray
from fmn_schemas.model import ENCODER_INPUTS

MAX_WORDS = 12
MAX_NGRAMS = 15
UNK = 0


class Tokens(NamedTuple):
    """The inputs of the GRU encoder for a batch of texts."""

    subword_ids: IntArray  # [distinct words, subwords]: a word's id, then its hashed n-grams
    weights: FloatArray  # [distinct words, subwords], 0 for padding
    word_indices: IntArray  # [texts, longest text]: rows of `subword_ids`
    lengths: IntArray  # [texts]


class Tokenizer(Protocol):
    """Converts texts to the inputs of an encoder."""

    segmenter: Segmenter
    input_names: tuple[str, ...]
    """The stored names of the encoder's inputs."""
    size: int
    """The number of subword ids, or the dimension of a pretrained model's vectors."""

    def __call__(self, texts: Sequence[str]) -> NamedTuple:
        """Return the encoder's inputs for `texts`, in the order of `input_names`."""


def open_tokenizer(card: ModelCard, directory: Path) -> Tokenizer:
    """Return the tokenizer that `card` specifies. A pretrained one is read from `directory`."""
    if not card.settings.pretrained:
        return WordTokenizer(card)
    from fmn.model.pretrained import PretrainedTokenizer

    return PretrainedTokenizer(card, directory)


class WordTokenizer:
    """Represents each word by its id in `card.words` and its hashed character n-grams."""

    input_names: tuple[str, ...] = ENCODER_INPUTS

    def __init__(self, card: ModelCard) -> None:
        self.segmenter = Segmenter(card.dictionary)
        word_ids, bucket_count = dict(zip(card.words, count(1))), card.settings.ngram_buckets
        self.size = 1 + len(word_ids) + bucket_count
        self._pack_word = cache_text(10_000)(partial(_pack_word, word_ids, bucket_count))

    def __call__(self, texts: Sequence[str]) -> Tokens:
        word_lists = [self.segmenter.split_words(text)[:MAX_WORDS] or ("",) for text in texts]
        word_rows = defaultdict[str, int](count().__next__)
        flat_rows = np.fromiter(
            map(word_rows.__getitem__, chain.from_iterable(word_lists)), np.int64
        )
        lengths = np.fromiter(map(len, word_lists), np.int64)
        word_indices = np.zeros((len(word_lists), lengths.max()), np.int64)
        word_indices[np.arange(word_indices.shape[1]) < lengths[:, None]] = flat_rows
        packed_ids, packed_weights = zip(*map(self._pack_word, word_rows), strict=True)
        shape = len(word_rows), -1
        subword_ids = np.frombuffer(bytearray().join(packed_ids), np.int64).reshape(shape)
        weights = np.frombuffer(bytearray().join(packed_weights), np.float32).reshape(shape)
        return Tokens(subword_ids, weights, word_indices, lengths)


def _pack_word(word_ids: Mapping[str, int], bucket_count: int, word: str) -> tuple[bytes, bytes]:
    """Return the rows of `Tokens.subword_ids` and `Tokens.weights` for `word`, as bytes."""
    first_ngram_id, width = 1 + len(word_ids), 1 + MAX_NGRAMS if bucket_count else 1
    ngrams = _extract_ngrams(word)[: width - 1]
    subword_ids = [
        word_ids.get(word, UNK),
        *[first_ngram_id + zlib.crc32(ngram) % bucket_count for ngram in ngrams],
    ]
    padding = [0] * (width - len(subword_ids))
    return array("q", subword_ids + padding).tobytes(), _pack_weights(len(ngrams), width)


@cache
def _pack_weights(ngram_count: int, width: int) -> bytes:
    """Return `width` weights, in which the n-grams together have the L2 norm of the word."""
    weights = [1.0] + [max(ngram_count, 1) ** -0.5] * ngram_count
    return array("f", weights + [0] * (width - len(weights))).tobytes()


def _extract_ngrams(word: str) -> list[bytes]:
    if has_chinese(word):
        return [character.encode() for character in word]
    delimited = f"<{word}>"
    return [delimited[start : start + 3].encode() for start in range(len(word))]
