"""Converts a query and its memory to the decoder's input arrays, for training and serving.

B examples have S memory slots and N context tokens each, out of T distinct texts.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from fmn.events.feedback import FeedbackKind
from fmn.typing import BoolArray, FloatArray, IntArray

PAD, UNKNOWN, END, FIRST_WORD_ID = range(4)
MAX_SEQUENCE_LENGTH = 9
"""The most ids of one text, END included. A longer text is truncated and has no END."""
MAX_CONTEXT_TOKENS = 64
MAX_VOCABULARY_SIZE = 512
CURRENT_QUERY = len(FeedbackKind)
"""The first feature of the current query's tokens. That of other tokens is their slot's kind."""
FEATURE_SIZES = {
    "kind": CURRENT_QUERY + 1,
    "age": 26,
    "slot_rank": 12,
    "slot_count": 12,
    "word_count": 12,
    "position": MAX_SEQUENCE_LENGTH,
    "remaining": MAX_SEQUENCE_LENGTH + 1,
    "overlap": 10,
    "rarity": 20,
}
_FEATURE_LIMITS = np.array(list(FEATURE_SIZES.values()))
_FEATURE_OFFSETS = _FEATURE_LIMITS.cumsum() - _FEATURE_LIMITS
UNREAD_KINDS = (FeedbackKind.SUGGESTION_IGNORED, FeedbackKind.RESULT_SKIPPED, FeedbackKind.PROFILE)
_IS_READ = ~np.isin(np.arange(FEATURE_SIZES["kind"]), UNREAD_KINDS)


class DecoderContext(NamedTuple):
    """The tokens that the decoder reads and may copy: the current query's first."""

    word_ids: IntArray  # [B, N]: as `DecoderVocabulary.encode_texts` numbers them
    tokens: IntArray  # [B, N]: the decoder's output column for each word
    features: IntArray  # [B, N, len(FEATURE_SIZES)]: rows of one embedding table


class DecoderVocabulary:
    """Numbers `words`, which pass the privacy threshold. The decoder can emit the ids below `size`.

    Any other word has no embedding. It can only be copied, through the column `size` plus the
    index of its first context token.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._word_ids = dict(zip(words, count(FIRST_WORD_ID)))
        self._first_new_id = FIRST_WORD_ID + len(words)
        self.size = min(self._first_new_id, MAX_VOCABULARY_SIZE)
        self.words = [""] * FIRST_WORD_ID + list(words)

    def encode_texts(self, texts: Sequence[Sequence[str]], new_ids: dict[str, int]) -> IntArray:
        """Return the word ids of `texts`, as [T, MAX_SEQUENCE_LENGTH].

        Words outside the vocabulary are numbered in `new_ids`, which this extends.
        """
        get_id, first_new_id, ids = self._word_ids.get, self._first_new_id, []
        ending = [END] + [PAD] * MAX_SEQUENCE_LENGTH
        for words in texts:
            row = [
                get_id(word) or new_ids.setdefault(word, first_new_id + len(new_ids))
                for word in words[:MAX_SEQUENCE_LENGTH]
            ]
            ids += row + ending[: MAX_SEQUENCE_LENGTH - len(row)]
        return np.array(ids, np.int64).reshape(len(texts), MAX_SEQUENCE_LENGTH)

    def decode_ids(self, word_ids: Sequence[int], new_ids: Mapping[str, int]) -> list[str]:
        """Return the words of `word_ids`, given the `new_ids` of `encode_texts`. END is empty."""
        words, new_words = self.words, list(new_ids)
        return [words[i] if i < len(words) else new_words[i - len(words)] for i in word_ids]

    def build_context(
        self,
        text_ids: IntArray,
        queries: IntArray,
        actions: IntArray,
        kinds: IntArray,
        ages: FloatArray,
        mask: BoolArray,
    ) -> DecoderContext:
        """Select the latest tokens of each example, with each distinct text once.

        `queries` [B] and `actions` [B, S] are rows of `text_ids`. The slots are oldest first, and
        have `kinds`, `ages` in seconds, and a `mask` that is false for padding.
        """

        def prepend(first: IntArray | int, slots: np.ndarray) -> np.ndarray:
            return np.column_stack([np.broadcast_to(first, len(slots)), slots[:, ::-1]])

        texts, kinds = prepend(queries, actions), prepend(CURRENT_QUERY, kinds)  # [B, 1 + S]
        is_valid = prepend(True, mask) & _IS_READ[kinds]
        # The current search's results follow its last typed query. Earlier ones are left out.
        is_earlier = (is_valid & (kinds == FeedbackKind.TYPED)).cumsum(axis=1) > 0
        is_valid &= ~(is_earlier & (kinds == FeedbackKind.RESULT_CLICKED))
        is_same_text = (texts[:, :, None] == texts[:, None]) & is_valid[:, None]
        is_valid &= is_same_text.argmax(axis=2) == np.arange(texts.shape[1])

        slot_words = text_ids[texts] * is_valid[:, :, None]  # [B, 1 + S, MAX_SEQUENCE_LENGTH]
        flat_words = slot_words.reshape(len(texts), -1)
        is_padding = flat_words == PAD
        token_count = min(MAX_CONTEXT_TOKENS, (~is_padding).sum(axis=1).max())
        selected = is_padding.argsort(axis=1, kind="stable")[:, :token_count]  # [B, N]
        rows, (slots, positions) = (
            np.arange(len(texts))[:, None],
            divmod(selected, text_ids.shape[1]),
        )
        word_ids = flat_words[rows, selected]

        is_word = word_ids > END
        is_same_word = word_ids[:, :, None] == word_ids[:, None]
        is_in_query = (is_same_word & (slots == 0)[:, None]).any(axis=2) & is_word
        shared_counts = ((slots[:, :, None] == slots[:, None]) & is_in_query[:, None]).sum(axis=2)
        lengths = (slot_words > END).sum(axis=2)[rows, slots]
        features = {
            "kind": kinds[rows, slots],
            "age": np.log2(1 + prepend(0, ages)[rows, slots]),
            "slot_rank": 2 * np.log2(is_valid.cumsum(axis=1)[rows, slots]),
            "slot_count": 2 * np.log2(is_same_text.sum(axis=2)[rows, slots].clip(1)),
            "word_count": 2 * np.log2(is_same_word.sum(axis=2)),
            "position": positions,
            "remaining": lengths - positions,
            "overlap": 2 * np.ceil(4 * shared_counts / lengths.clip(1)) + is_in_query,
            "rarity": np.where(word_ids < self._first_new_id, 1 + np.log2(1 + word_ids), 0),
        }
        buckets = np.stack([features[name] for name in FEATURE_SIZES], axis=2).astype(np.int64)
        return DecoderContext(
            word_ids,
            self.to_tokens(word_ids, word_ids),
            buckets.clip(0, _FEATURE_LIMITS - 1) + _FEATURE_OFFSETS,
        )

    def to_tokens(self, word_ids: IntArray, context_word_ids: IntArray) -> IntArray:
        """Return the output columns of `word_ids` [B, M], given `context_word_ids` [B, N]."""
        matches = word_ids[:, :, None] == context_word_ids[:, None]
        copy_tokens = np.where(matches.any(axis=2), self.size + matches.argmax(axis=2), UNKNOWN)
        return np.where(word_ids < self.size, word_ids, copy_tokens).astype(np.int64)


def list_prefixes(tokens: IntArray) -> IntArray:
    """Return what precedes each of `tokens` [..., L], as [..., L, MAX_SEQUENCE_LENGTH].

    A prefix is its tokens in reverse order, then END, then padding.
    """
    distances = np.arange(tokens.shape[-1])[:, None] - np.arange(MAX_SEQUENCE_LENGTH)
    return np.where(distances >= 0, np.insert(tokens, 0, END, -1)[..., distances.clip(0)], PAD)
