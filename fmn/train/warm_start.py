"""Initializes a network from the previous model's weights."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import torch
from torch import Tensor

from fmn.model.decoder_inputs import FIRST_WORD_ID
from fmn.model.metadata import WEIGHTS_FILE, ModelCard
from fmn.model.network import Network
from fmn.model.weights import from_stored_keys
from fmn.storage.atomic_write import is_committed
from fmn.storage.filesystem import StoragePath
from fmn_schemas.candidates import HELD_OUT, LATEST

# The weights that have a row for each word, and the row of the first word.
_FIRST_WORD_IDS = {
    "encoder.embedding.weight": 1,
    "decoder.context_encoder.embedding.weight": FIRST_WORD_ID,
    "decoder.predictor.embedding.weight": FIRST_WORD_ID,
    "decoder.predictor.emit.weight": FIRST_WORD_ID,
    "decoder.predictor.emit.bias": FIRST_WORD_ID,
}


@dataclass(frozen=True)
class WarmStart:
    """The `card` and `weights` of a previously trained network."""

    card: ModelCard
    weights: dict[str, Tensor]

    @classmethod
    def find_compatible(
        cls, model_directory: StoragePath, card: ModelCard, validation_from: datetime
    ) -> Self | None:
        """Return the newest snapshot in `model_directory` that is compatible with `card`.

        It must have been trained only on searches before `validation_from`.
        """
        for path in (
            (model_directory / LATEST, model_directory / HELD_OUT)
            if is_committed(model_directory)
            else ()
        ):
            stored_card = ModelCard.read(path)
            is_compatible = (stored_card.settings, stored_card.dictionary) == (
                card.settings,
                card.dictionary,
            )
            if (
                is_compatible
                and stored_card.learned_until
                and stored_card.learned_until < validation_from
            ):
                buffer = io.BytesIO((path / WEIGHTS_FILE).read_bytes())
                return cls(
                    stored_card, from_stored_keys(torch.load(buffer, "cpu", weights_only=True))
                )
        return None

    def load_into(self, network: Network, words: Sequence[str]) -> None:
        """Load the weights into `network`, where new words keep their random embeddings.

        `words` is the result of `assign_stable_word_ids`.
        """
        initial_weights = network.state_dict()
        weights = initial_weights | self.weights  # a model of an older version has no decoder
        old_words = self.card.words
        retained = torch.tensor([old == new for old, new in zip(old_words, words, strict=False)])
        for key, first_word_id in _FIRST_WORD_IDS.items():
            if (old_rows := self.weights.get(key)) is None:
                continue
            new_rows = weights[key] = initial_weights[key].cpu().clone()
            ids = first_word_id + retained.nonzero().flatten()
            ids = torch.cat([torch.arange(first_word_id), ids[ids < len(old_rows)]])
            new_rows[ids] = old_rows[ids]
            # Only the encoder has rows after the words: its n-grams.
            new_rows[first_word_id + len(words) :] = old_rows[first_word_id + len(old_words) :]
        network.load_state_dict(weights)


def assign_stable_word_ids(old_words: Sequence[str], new_words: Sequence[str]) -> list[str]:
    """Order `new_words` so that those in `old_words` keep their ids.

    A removed word may now be private, so its id goes to a new word or to a placeholder.
    """
    old_set, new_set = set(old_words), set(new_words)
    added = iter([word for word in new_words if word not in old_set])
    # Placeholders contain a space, which no word does.
    reassigned = [
        word if word in new_set else next(added, f" {word_id}")
        for word_id, word in enumerate(old_words, 1)
    ]
    return [*reassigned, *added]
