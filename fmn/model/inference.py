"""Runs the exported network with ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from fmn.events.feedback import ISSUED_QUERY_KINDS, Feedback
from fmn.model.decoding import DecoderModel
from fmn.model.embedding_cache import EmbeddingCache
from fmn.model.metadata import ENCODER_FILE, PREDICTOR_FILE, READER_FILE, ModelCard
from fmn.model.onnx_session import open_graph
from fmn.model.tokenizer import Tokenizer, open_tokenizer
from fmn.typing import FloatArray
from fmn_schemas.model import READER_INPUTS

_ENCODE_BATCH_SIZE = 2048
_EMBEDDING_CACHE_SIZE = 10_000


@dataclass(frozen=True)
class ContextEncoding:
    """The reader's output for one request. `pointer_weights` is keyed by query."""

    vector: FloatArray  # [D]
    attention: FloatArray  # [slots]
    pointer_weights: Mapping[str, float]

    def compute_pointer_bonuses(self, queries: Sequence[str]) -> FloatArray:
        """Return what the pointer adds to the dot-product score of each of `queries`."""
        return np.log1p(
            np.fromiter(map(self.pointer_weights.get, queries, repeat(0.0)), float, len(queries))
        )


class Model:
    """The exported network in `directory`. `encode` maps texts to vectors [texts, D]."""

    def __init__(self, directory: Path) -> None:
        self.card = ModelCard.read(directory)
        self.tokenizer = open_tokenizer(self.card, directory)
        dimension = self.card.settings.dimension
        self._reader = open_graph(directory / READER_FILE)
        self.encode = partial(
            _encode_texts, open_graph(directory / ENCODER_FILE), self.tokenizer, dimension
        )
        # The exporter leaves out inputs that these settings do not use.
        self._reader_inputs = [graph_input.name for graph_input in self._reader.get_inputs()]
        # A user's memory recurs in every request.
        self.encode_cached = EmbeddingCache(self.encode, dimension, _EMBEDDING_CACHE_SIZE)
        self.decoder = None
        if (directory / PREDICTOR_FILE).exists():
            self.decoder = DecoderModel(directory, self.card.words, self.tokenizer.segmenter)

    def encode_context(
        self, query: str, memory: Sequence[Feedback], request_timestamp: float
    ) -> ContextEncoding:
        """Encode the normalized `query` with `memory`, aged relative to `request_timestamp`."""
        # An empty memory is one slot of padding.
        queries, actions, kinds, signals, timestamps = zip(
            *memory or [_create_padding_item(request_timestamp)], strict=True
        )
        vectors = self.encode_cached([query, *queries, *actions])[None]
        arrays = (
            vectors[:, 0],
            vectors[:, 1 : 1 + len(queries)],
            vectors[:, 1 + len(queries) :],
            np.fromiter(kinds, np.int64)[None],
            np.array([signals], np.float32),
            (request_timestamp - np.array([timestamps])).astype(np.float32),
            np.full((1, len(queries)), bool(memory)),
        )
        inputs = dict(zip(READER_INPUTS, arrays, strict=True))
        feed = {name: inputs[name] for name in self._reader_inputs}
        context, attention, pointer = (batch[0] for batch in self._reader.run(None, feed))
        pointer_weights: dict[str, float] = {}
        for action, kind, weight in zip(actions, kinds, pointer.tolist(), strict=True):
            if weight and kind in ISSUED_QUERY_KINDS:
                pointer_weights[action] = pointer_weights.get(action, 0.0) + weight
        return ContextEncoding(context, attention[: len(memory)], pointer_weights)


def _encode_texts(
    encoder: InferenceSession, tokenizer: Tokenizer, dimension: int, texts: Sequence[str]
) -> FloatArray:
    vectors = np.empty((len(texts), dimension), np.float32)
    for start in range(0, len(texts), _ENCODE_BATCH_SIZE):
        batch_slice = slice(start, start + _ENCODE_BATCH_SIZE)
        feed = dict(zip(tokenizer.input_names, tokenizer(texts[batch_slice]), strict=True))
        (vectors[batch_slice],) = encoder.run(None, feed)
    return vectors


def _create_padding_item(request_timestamp: float) -> Feedback:
    return Feedback("", "", ISSUED_QUERY_KINDS[0], 0.0, request_timestamp)
