"""Batch scoring, loss functions and validation ranks. B examples, C candidates."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fmn.model.decoder import Decoder
from fmn.model.network import Network
from fmn.settings.training import TrainSettings
from fmn.train.collate import Batch

_CPU_DECODER_GROUPS = 2


class Scores(NamedTuple):
    """Candidate scores with each example's memory, and with an empty memory."""

    with_memory: Tensor  # [B, C]
    empty_memory: Tensor  # [B, C]


class RetrievalObjective(nn.Module):
    """The loss of the encoder and reader of `network`, as a module for DistributedDataParallel."""

    def __init__(self, network: Network, settings: TrainSettings) -> None:
        super().__init__()
        self.encoder, self.reader, self.settings = network.encoder, network.reader, settings

    def forward(self, batch: Batch) -> Tensor:
        """Return the scalar loss of `batch`."""
        return compute_loss(score_batch(self, batch), batch, self.settings)


class DecoderObjective(nn.Module):
    """The loss of `decoder`, which shares no parameter with a `RetrievalObjective`."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, batch: Batch) -> Tensor:
        """Return the mean negative log probability of the positives of `batch`."""
        tokens, features, prefixes, targets = batch.decoder_inputs
        # Up to half of the tokens are padding, which groups of similar length mostly omit.
        lengths, order = tokens.count_nonzero(dim=1).sort(stable=True)
        group_count = _CPU_DECODER_GROUPS if tokens.is_cpu else 1
        log_probabilities = []
        for rows, row_lengths in zip(
            order.chunk(group_count), lengths.chunk(group_count), strict=True
        ):
            length = max(int(row_lengths[-1]), 1)
            log_probabilities.append(
                self.decoder(
                    tokens[rows, :length], features[rows, :length], prefixes[rows], targets[rows]
                )
            )
        return -torch.cat(log_probabilities).mean()


def score_batch(network: Network | RetrievalObjective, batch: Batch) -> Scores:
    """Score every candidate of `batch` for every example with `network`."""
    vectors = network.encoder(*batch.tokens)  # [T, D]
    query = F.embedding(batch.query, vectors)
    memory = batch.memory._replace(
        queries=F.embedding(batch.memory.queries, vectors),
        actions=F.embedding(batch.memory.actions, vectors),
    )
    read_output = network.reader(query, *memory)
    cold_start_context = network.reader.compute_cold_start_context(query)
    with torch.autocast(vectors.device.type, enabled=False):
        candidates = vectors[: batch.negatives.shape[1]].T  # [D, C]
        scores = read_output.context @ candidates
        pointer_weights = torch.zeros_like(scores).scatter_add(
            1, batch.memory.actions * batch.pointer_mask, read_output.pointer * batch.pointer_mask
        )
        return Scores(scores + pointer_weights.log1p(), cold_start_context @ candidates)


def compute_loss(scores: Scores, batch: Batch, settings: TrainSettings) -> Tensor:
    """Return the `settings.loss` of `scores` on `batch`, plus the weighted cold-start loss."""

    def compute_term(logits: Tensor, log_weights: Tensor) -> Tensor:
        if settings.loss == "hinge":
            return compute_hinge_loss(logits, batch.positive, batch.negatives, settings.margin)
        return F.cross_entropy(logits + log_weights, batch.positive)

    cold_start_loss = compute_term(scores.empty_memory, batch.cold_start_log_weights)
    return (
        compute_term(scores.with_memory, batch.log_weights)
        + settings.empty_memory_weight * cold_start_loss
    )


def compute_hinge_loss(
    scores: Tensor, positive: Tensor, negatives: Tensor, margin: float
) -> Tensor:
    """Return the mean of max(0, `margin` - s_pos + s_neg) over the triples.

    `scores` and the mask `negatives` are [B, C]. `positive` [B] holds column indices.
    """
    violations = F.relu(margin - scores.gather(1, positive[:, None]) + scores)
    return (violations * negatives).sum() / negatives.sum().clamp(min=1)


def compute_ranks(scores: Tensor, batch: Batch) -> Tensor:
    """Return the 1-based rank [B] by `scores` of each positive among unmasked candidates.

    Ties count against the positive, or texts that all encode as UNK would inflate the metrics.
    """
    is_outscored = scores < scores.gather(1, batch.positive[:, None])
    return (~is_outscored & batch.log_weights.isfinite()).sum(dim=1)
