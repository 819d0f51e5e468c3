"""The decoder: a pointer-generator that predicts the next query word by word.

It keeps no state between words, so one call scores any set of prefixes, in training and serving.
B examples have N context tokens and P prefixes each. V words can be emitted. D dimensions.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fmn.model.decoder_inputs import (
    CURRENT_QUERY,
    END,
    FEATURE_SIZES,
    MAX_SEQUENCE_LENGTH,
    PAD,
    UNKNOWN,
)

DROPOUT = 0.1
_MATCH_COUNT = 5
_MASKED_LOGIT = -1e4


class WordEmbedding(nn.Embedding):
    """Embeds a word that can only be copied as UNKNOWN, and in training some other words too."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        is_unknown = tokens >= self.num_embeddings
        if self.training:
            is_unknown |= (torch.rand_like(tokens, dtype=torch.float) < DROPOUT) & (tokens > END)
        return super().forward(tokens.masked_fill(is_unknown, UNKNOWN))


class ContextEncoder(nn.Module):
    """Encodes each context token from its word in `embedding`, its features and its neighbors."""

    def __init__(self, embedding: WordEmbedding) -> None:
        super().__init__()
        dimension, self.embedding = embedding.embedding_dim, embedding
        self.features = nn.Parameter(0.1 * torch.randn(sum(FEATURE_SIZES.values()), dimension))
        self.window = nn.Linear(3 * dimension, dimension)

    def forward(self, tokens: Tensor, features: Tensor) -> Tensor:
        """Return the states [B, N, D] of the fields `tokens` and `features` of a DecoderContext."""
        # A product with indicators has a much faster backward pass than a sum of embeddings.
        indicators = self.features.new_zeros(*tokens.shape, len(self.features))
        vectors = self.embedding(tokens) + indicators.scatter(2, features, 1.0) @ self.features
        vectors = vectors * (tokens != PAD).unsqueeze(-1)
        padded = F.pad(vectors, (0, 0, 1, 1))
        windows = torch.cat([padded[:, :-2], vectors, padded[:, 2:]], dim=-1)
        states: Tensor = vectors + self.window(windows).relu()
        return states


class WordPredictor(nn.Module):
    """Predicts the word after each prefix, as one softmax over `embedding` and the context."""

    def __init__(self, embedding: WordEmbedding) -> None:
        super().__init__()
        dimension, self.embedding = embedding.embedding_dim, embedding
        self.positions = nn.Parameter(torch.zeros(MAX_SEQUENCE_LENGTH, dimension))
        self.read_prefix = nn.Sequential(
            nn.Linear(6 * dimension, 2 * dimension),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(2 * dimension, dimension),
        )
        self.emit = nn.Linear(dimension, embedding.num_embeddings)
        self.copy_query, self.scale = nn.Linear(dimension, dimension), dimension**-0.5
        # How much each kind of match between a prefix and a token counts depends on both.
        self.prefix_match_weights = nn.Linear(dimension, _MATCH_COUNT)
        self.token_match_weights = nn.Linear(dimension, _MATCH_COUNT)
        with torch.no_grad():  # ids are in order of frequency, which follows Zipf's law
            self.emit.bias.copy_(-torch.log(torch.arange(len(self.emit.bias)) + 10.0))
            self.emit.bias[[UNKNOWN, END]] = 1

    def forward(self, states: Tensor, tokens: Tensor, features: Tensor, prefixes: Tensor) -> Tensor:
        """Return the probability of each output column after `prefixes`, as [B, P, V + N]."""
        logits = self.compute_logits(states, tokens, features, prefixes)
        emitted, copied = logits.softmax(dim=-1).split([len(self.emit.bias), tokens.shape[1]], -1)
        columns = tokens.unsqueeze(1).expand_as(copied)
        return torch.cat([emitted, torch.zeros_like(copied)], -1).scatter_add(2, columns, copied)

    def compute_logits(
        self, states: Tensor, tokens: Tensor, features: Tensor, prefixes: Tensor
    ) -> Tensor:
        """Return the logits [B, P, V + N] of emitting each word and of copying each token."""
        last, second_last = prefixes[..., :1], prefixes[..., 1:2]  # [B, P, 1]
        padded = F.pad(tokens, (2, 0), value=END).unsqueeze(1)
        tokens, previous, second_previous = padded[..., 2:], padded[..., 1:-1], padded[..., :-2]
        is_word = tokens > END  # [B, 1, N]
        is_last, is_next = (tokens == last) & is_word, previous == last  # [B, P, N]
        is_used = (tokens.unsqueeze(2) == prefixes.unsqueeze(3)).any(dim=2) & is_word
        continues_pair = is_next & ((second_previous == second_last) | (last == END))
        skips_one = (second_previous == last) & (previous != END)
        matches = torch.stack([is_last, is_next, is_used, continues_pair, skips_one], 2).float()

        # Four means of states: where the last word was probably copied from, the parts of the query
        # that are used and unused, and the memory.
        recency = 1 / (8 + torch.ones_like(tokens).cumsum(dim=-1))
        is_current = (features[..., 0] == CURRENT_QUERY).unsqueeze(1) & (tokens != PAD)
        weights = torch.stack(
            [
                is_last * recency * (1 + 4 * (previous == second_last)),
                (is_current & is_used).float(),
                (is_current & ~is_used).float(),
                (is_word & ~is_current & ~is_used) * recency,
            ],
            dim=2,
        )
        weights = weights / (weights.sum(dim=-1, keepdim=True) + 1e-6)
        summaries = (weights.flatten(1, 2) @ states).reshape(*prefixes.shape[:2], -1)
        words = self.embedding(prefixes[..., :2])
        position = F.embedding((prefixes > END).sum(dim=-1), self.positions)
        hidden = self.read_prefix(
            torch.cat([words[:, :, 0] + position, words[:, :, 1], summaries], dim=-1)
        )
        prefix_weights = self.prefix_match_weights(hidden).unsqueeze(3)
        token_weights = self.token_match_weights(states).transpose(1, 2).unsqueeze(1)
        copy_logits = self.copy_query(hidden) @ states.transpose(1, 2) * self.scale
        copy_logits = copy_logits + 2 * (matches * (prefix_weights + token_weights)).sum(dim=2)
        copy_logits = copy_logits.masked_fill(tokens == PAD, _MASKED_LOGIT)
        return torch.cat([self.emit(hidden).float(), copy_logits.float()], dim=-1)


class Decoder(nn.Module):
    """A decoder with states of size `dimension` that can emit `vocabulary_size` ids."""

    def __init__(self, vocabulary_size: int, dimension: int) -> None:
        super().__init__()
        embedding = WordEmbedding(vocabulary_size, dimension)
        self.context_encoder, self.predictor = ContextEncoder(embedding), WordPredictor(embedding)

    def forward(
        self, tokens: Tensor, features: Tensor, prefixes: Tensor, targets: Tensor
    ) -> Tensor:
        """Return the log probability [B] of `targets` [B, L], which follow `prefixes`."""
        states = self.context_encoder(tokens, features)
        log_probabilities = self.predictor.compute_logits(
            states, tokens, features, prefixes
        ).log_softmax(dim=-1)
        # Summing only the targets' columns is much faster than `WordPredictor.forward`.
        size, targets = len(self.predictor.emit.bias), targets.unsqueeze(-1)
        copy_columns = size + torch.arange(tokens.shape[1], device=tokens.device)
        columns = torch.cat([targets, copy_columns.expand(*prefixes.shape[:2], -1)], dim=-1)
        is_target = torch.cat([targets < size, tokens.unsqueeze(1) == targets], dim=-1)
        terms = log_probabilities.gather(2, columns).masked_fill(~is_target, _MASKED_LOGIT)
        return (terms.logsumexp(dim=-1) * (targets.squeeze(-1) != PAD)).sum(dim=1)
