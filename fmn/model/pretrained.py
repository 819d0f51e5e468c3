"""Encodes texts as a pretrained model's sentence vectors, with ONNX Runtime and without torch."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers

from fmn.model.embedding_cache import EmbeddingCache
from fmn.model.metadata import BACKBONE_FILE, BACKBONE_TOKENIZER_FILE, ModelCard
from fmn.model.onnx_session import open_graph
from fmn.text import Segmenter
from fmn.typing import FloatArray
from fmn_schemas.model import BACKBONE_INPUT, PRETRAINED_ENCODER_INPUTS

MAX_TOKENS = 32


class Sentences(NamedTuple):
    """The input of the `Projection` encoder."""

    sentences: FloatArray  # [texts, width]


class PretrainedTokenizer:
    """Wraps the frozen backbone in `directory` as a tokenizer that outputs sentence vectors."""

    input_names: tuple[str, ...] = PRETRAINED_ENCODER_INPUTS

    def __init__(self, card: ModelCard, directory: Path) -> None:
        self.segmenter = Segmenter(card.dictionary)
        self._subword_tokenizer = tokenizers.Tokenizer.from_file(
            str(directory / BACKBONE_TOKENIZER_FILE)
        )
        self._subword_tokenizer.no_padding()
        self._subword_tokenizer.enable_truncation(MAX_TOKENS)
        self._backbone = open_graph(directory / BACKBONE_FILE)
        self.size: int = self._embed_texts([""]).shape[1]
        self._embedding_cache = EmbeddingCache(self._embed_texts, self.size, max_size=500_000)

    def __call__(self, texts: Sequence[str]) -> Sentences:
        return Sentences(self._embedding_cache(texts).copy())

    def _embed_texts(self, texts: Sequence[str]) -> FloatArray:
        """Embed `texts` in batches of equal token count, which avoids padding."""
        token_ids = [self._subword_tokenizer.encode(text).ids for text in texts]
        order = sorted(range(len(token_ids)), key=lambda index: len(token_ids[index]))
        batches = [
            self._backbone.run(
                None, {BACKBONE_INPUT: np.array([token_ids[index] for index in indices], np.int64)}
            )[0]
            for _, indices in groupby(order, lambda index: len(token_ids[index]))
        ]
        return np.concatenate(batches)[np.argsort(order)]
