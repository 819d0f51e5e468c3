"""Settings for the training tables, the network and its training."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from fmn.settings.base import Section


class VocabSettings(Section):
    """The `vocab` section: the word vocabulary."""

    min_count: int = Field(6, ge=1)
    """Minimum number of occurrences for a word to get its own embedding."""
    max_words: int = Field(200_000, ge=1)
    """Maximum number of words with their own embedding."""
    user_dictionary: Path | None = None
    """A jieba user dictionary in UTF-8: one Chinese word per line, optionally with a frequency."""


class TripleSettings(Section):
    """The `triples` section: the training examples."""

    min_session: int = Field(2, ge=2)
    """Minimum length of a session that yields examples. Shorter ones still contribute to memory and
    counts."""
    max_session: int = Field(200, ge=2)
    """Maximum length of a session that yields examples."""
    co_clicks: bool = True
    """Also make an example of a session with one search. Its positive is another query for which
    users clicked the same result."""
    memory_slots: int = Field(32, ge=0, le=1024)
    """Number of feedback items in the network's memory. The least recently used are evicted."""
    most_alike: int = Field(0, ge=0)
    """Compaction: the maximum number of similar feedback items that keep a slot. 0 means no
    limit."""
    feedback: tuple[Literal["suggestions", "results", "dwell", "ranks", "profile"], ...] = (
        "suggestions",
        "results",
        "dwell",
        "ranks",
        "profile",
    )
    """The feedback types that the network reads besides typed queries. `ranks` makes an ignored
    suggestion weak evidence, and weaker the lower it was shown."""
    random_negatives: int = Field(4, ge=1, le=100)
    """Number of negatives sampled from the pool for each example."""
    hard_negatives: int = Field(4, ge=0, le=100)
    """Maximum number of negatives for each example that are close to the positive but were not
    selected."""


class ModelSettings(Section):
    """The `model` section: the network's architecture."""

    dimension: int = Field(64, ge=4)
    """The embedding dimension."""
    pretrained: str | None = None
    """A Hugging Face hub id or a directory: a frozen text encoder to use instead of the GRU."""
    ngram_buckets: int = Field(32_768, ge=0)
    """Number of hash buckets for character n-gram embeddings. With 0, all unknown words map to
    UNK."""
    feedback: Literal["scalar", "learned"] = "learned"
    """`scalar` writes +1 or -1 to memory. `learned` also learns how much an ignored action counts,
    and embeddings of each kind of feedback and its age."""
    half_life_days: float | None = Field(None, gt=0)
    """Age at which a slot's weight has halved. Unset means no fixed decay."""
    attention_norm: bool = False
    """Apply LayerNorm inside attention."""
    pointer: bool = True
    """Enable the pointer head, which scores the queries in the network's memory."""
    newcomer_head: bool = True
    """Enable the cold-start head: separate layers that compute the context for an empty memory."""
    decoder: bool = True
    """Train the decoder, which composes and scores the related searches of `novel=true`."""


class TrainSettings(Section):
    """The `train` section: the loss and the optimizer."""

    loss: Literal["softmax", "hinge"] = "softmax"
    """Sampled softmax over the batch's candidates, or hinge over each example's own negatives."""
    margin: float = Field(0.1, gt=0)
    """The hinge loss's margin."""
    empty_memory_weight: float = Field(3.0, ge=0)
    """Weight of the loss with an empty memory, which is what a new user has."""
    epochs: int = Field(2, ge=1)
    """Maximum number of passes over the examples. Small logs get more, to reach `min_steps`."""
    min_steps: int = Field(400, ge=1)
    """Minimum number of batches in the learning rate schedule."""
    patience: int = Field(2, ge=1)
    """Early stopping: the number of validations without a higher MRR before training stops."""
    batch_size: int = Field(128, ge=2)
    """Examples in a batch."""
    learning_rate: float = Field(0.015, gt=0)
    """The peak learning rate, reached after the warm-up and followed by a linear decay."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """Fraction of the steps that is used for warm-up."""
    clip_norm: float = Field(1.0, gt=0)
    """Gradients are clipped to this norm."""
    warm_start: bool = False
    """Initialize from the output directory's last model, if it is compatible and was not trained on
    the validation slice."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses a GPU, with mixed precision, if one is available."""
