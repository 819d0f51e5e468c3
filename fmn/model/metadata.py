"""The metadata stored with a network's weights: its configuration and training summary."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from fmn.settings.training import ModelSettings, TripleSettings
from fmn.storage.filesystem import StoragePath

ENCODER_FILE, READER_FILE, CARD_FILE, TRAINING_FILE = (
    "encoder.onnx",
    "reader.onnx",
    "card.json",
    "training.json",
)
CONTEXT_ENCODER_FILE, PREDICTOR_FILE = "decoder-context.onnx", "decoder-predictor.onnx"
BACKBONE_FILE, BACKBONE_TOKENIZER_FILE, WEIGHTS_FILE = (
    "backbone.onnx",
    "backbone.json",
    "weights.pt",
)


class ModelCard(BaseModel):
    """The settings and vocabulary that are needed to interpret a network's weights."""

    settings: ModelSettings
    triples: TripleSettings
    """The settings that built the training memories. A request's memory must use the same."""
    words: list[str]
    """The vocabulary, in the order of its ids from 1. An unused id's entry contains a space."""
    dictionary: str
    """The jieba user dictionary."""
    learned_until: datetime | None = None
    """No later search was in the training data. None for user-supplied triples."""

    @classmethod
    def read(cls, directory: StoragePath) -> Self:
        """Read the card of the network in `directory`."""
        return cls.model_validate_json((directory / CARD_FILE).read_bytes())


class Validation(BaseModel):
    """The validation metrics at one training step."""

    step: int
    loss: float
    """Mean training loss since the previous validation."""
    mrr: float
    p_at_1: float
    p_at_5: float


class Training(BaseModel):
    """The summary of a training run, with its validation curve."""

    examples: int
    device: str
    processes: int = 1
    warm_start: bool = False
    seconds: float
    curve: list[Validation]
    best: Validation

    @classmethod
    def read(cls, model_directory: StoragePath) -> Self:
        """Read the training summary in `model_directory`."""
        return cls.model_validate_json((model_directory / TRAINING_FILE).read_bytes())
