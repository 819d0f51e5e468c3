"""Runs the exported decoder with ONNX Runtime: beam search, and the scoring of given queries."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmn.events.feedback import Feedback, FeedbackKind
from fmn.model.decoder_inputs import (
    END,
    FIRST_WORD_ID,
    MAX_SEQUENCE_LENGTH,
    PAD,
    UNKNOWN,
    UNREAD_KINDS,
    DecoderVocabulary,
    list_prefixes,
)
from fmn.model.metadata import CONTEXT_ENCODER_FILE, PREDICTOR_FILE
from fmn.model.onnx_session import open_graph
from fmn.text import Segmenter
from fmn.typing import FloatArray, IntArray
from fmn_schemas.model import CONTEXT_ENCODER_INPUTS, PREDICTOR_INPUTS

type Words = tuple[str, ...]

_BEAM_WIDTH = 12
_MIN_PROBABILITY = 5e-4
# UNKNOWN stands for all the words that can be neither emitted nor copied. By Zipf's law, a word's
# fraction of it is about this over the word's id.
_ZIPF_CONSTANT = 0.3


class DecoderModel:
    """The exported decoder in `directory`, whose vocabulary is `words`."""

    def __init__(self, directory: Path, words: Sequence[str], segmenter: Segmenter) -> None:
        self.vocabulary, self.segmenter = DecoderVocabulary(words), segmenter
        self.context_encoder = open_graph(directory / CONTEXT_ENCODER_FILE)
        self.predictor = open_graph(directory / PREDICTOR_FILE)


class NextQueryDistribution:
    """What `model` predicts after the normalized `query`, with `memory` as of `timestamp`."""

    def __init__(
        self, model: DecoderModel, query: str, memory: Sequence[Feedback], timestamp: float
    ) -> None:
        self._model, self._new_ids = model, dict[str, int]()
        memory = _drop_unread_items(memory)
        text_indices = {query: 0}
        actions = [
            text_indices.setdefault(item.action, len(text_indices)) for item in reversed(memory)
        ]
        self._texts = {text: model.segmenter.split_words(text) for text in text_indices}
        text_ids = model.vocabulary.encode_texts(list(self._texts.values()), self._new_ids)
        self._context = context = model.vocabulary.build_context(
            text_ids,
            np.zeros(1, np.int64),
            np.array([actions[::-1]], np.int64),
            np.array([[item.kind for item in memory]], np.int64),
            timestamp - np.array([[item.timestamp for item in memory]]),
            np.ones((1, len(memory)), bool),
        )
        word_ids = context.word_ids[0].tolist()
        self._context_words = model.vocabulary.decode_ids(word_ids, self._new_ids)
        inputs = context.tokens, context.features
        feed = dict(zip(CONTEXT_ENCODER_INPUTS, inputs, strict=True))
        self._inputs = *model.context_encoder.run(None, feed), *inputs

    def list_context_texts(self) -> list[str]:
        """Return the normalized texts from which the decoder may copy, the latest first."""
        words = set(self._context_words)
        return [text for text, split in self._texts.items() if words.issuperset(split[:1])]

    def search_queries(self, limit: int) -> list[Words]:
        """Return the `limit` most probable queries that a beam search finds, the best first."""
        prefixes = list_prefixes(np.zeros(1, np.int64))
        probabilities: FloatArray = np.ones(1, np.float32)
        finished: list[tuple[float, list[int]]] = []
        for length in range(MAX_SEQUENCE_LENGTH):
            extended = self._predict_tokens(prefixes) * probabilities[:, None]  # [beam, columns]
            if length:
                sequences = prefixes[:, length - 1 :: -1].tolist()
                finished += zip(extended[:, END].tolist(), sequences, strict=True)
            extended[:, :FIRST_WORD_ID] = 0
            (indices,) = (extended.ravel() >= _MIN_PROBABILITY).nonzero()
            if not len(indices):
                break
            indices = indices[(-extended.take(indices)).argsort(kind="stable")[:_BEAM_WIDTH]]
            parents, tokens = divmod(indices, extended.shape[1])
            prefixes = np.column_stack([tokens, prefixes[parents, :-1]])
            probabilities = extended.take(indices)
        return [
            tuple(map(self._get_word, tokens))
            for probability, tokens in sorted(finished, reverse=True)[:limit]
            if probability >= _MIN_PROBABILITY
        ]

    def score_queries(self, queries: Sequence[Words]) -> FloatArray:
        """Return the log probability that each of `queries` is the next one."""
        vocabulary = self._model.vocabulary
        word_ids = vocabulary.encode_texts(queries, self._new_ids)
        tokens = vocabulary.to_tokens(word_ids.reshape(1, -1), self._context.word_ids)
        tokens = tokens.reshape(word_ids.shape)
        is_token = tokens != PAD
        prefixes = list_prefixes(tokens)[is_token]
        # Most queries share their first prefixes. Viewed as bytes, rows are far faster to compare.
        keys = prefixes.view(f"V{prefixes.strides[0]}").ravel()
        _, first_indices, rows = np.unique(keys, return_index=True, return_inverse=True)
        probabilities = np.where(tokens == UNKNOWN, _ZIPF_CONSTANT / word_ids.clip(1), 1.0)
        probabilities[is_token] *= self._predict_tokens(prefixes[first_indices])[
            rows, tokens[is_token]
        ]
        return np.asarray(np.log(probabilities + 1e-12).sum(axis=1))

    def _predict_tokens(self, prefixes: IntArray) -> FloatArray:
        feed = dict(zip(PREDICTOR_INPUTS, (*self._inputs, prefixes[None]), strict=True))
        probabilities: FloatArray = self._model.predictor.run(None, feed)[0][0]
        return probabilities

    def _get_word(self, token: int) -> str:
        vocabulary = self._model.vocabulary
        copy_index = token - vocabulary.size
        return vocabulary.words[token] if copy_index < 0 else self._context_words[copy_index]


def _drop_unread_items(memory: Sequence[Feedback]) -> list[Feedback]:
    """`build_context` would mask these items, at a cost that is quadratic in their number."""
    items, unread_kinds = [], set(UNREAD_KINDS)
    for item in reversed(memory):
        if item.kind == FeedbackKind.TYPED:  # the results before it are an earlier search's
            unread_kinds.add(FeedbackKind.RESULT_CLICKED)
        if item.kind not in unread_kinds:
            items.append(item)
    return items[::-1]
