"""The Feedback Memory Network. B examples, S slots, T texts, D dimensions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from fmn.events.feedback import FeedbackKind
from fmn.model.decoder import Decoder
from fmn.model.decoder_inputs import DecoderVocabulary
from fmn.model.metadata import ModelCard
from fmn.settings.training import ModelSettings

AGE_BUCKETS = 26  # doublings from a second to a year
MASKED_LOGIT = -1e4  # a logit whose exponential is 0, yet finite in half precision


class Memory(NamedTuple):
    """A batch of padded memories: the reader's inputs after the query."""

    queries: Tensor  # [B, S, D]
    actions: Tensor  # [B, S, D]
    kinds: Tensor  # [B, S]
    signals: Tensor  # [B, S]
    ages: Tensor  # [B, S], in seconds
    mask: Tensor  # [B, S], False for padding


class MemoryReadOutput(NamedTuple):
    """The reader's outputs for a batch."""

    context: Tensor  # [B, D]
    attention: Tensor  # [B, S]
    pointer: Tensor  # [B, S]: the fraction by which each slot raises the odds of its action


class Encoder(nn.Module):
    """A GRU over word vectors of size `dimension`, each a sum of subword embeddings."""

    def __init__(self, subword_count: int, dimension: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(subword_count, dimension)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.gru = nn.GRU(dimension, dimension, batch_first=True)

    def forward(
        self, subword_ids: Tensor, weights: Tensor, word_indices: Tensor, lengths: Tensor
    ) -> Tensor:
        """Encode the fields of `Tokens` as [T, D]: the GRU's state after each last word."""
        if torch.onnx.is_in_onnx_export():
            return self._encode_for_export(subword_ids, weights, word_indices, lengths)
        word_vectors = F.embedding_bag(
            subword_ids, self.embedding.weight, per_sample_weights=weights, mode="sum"
        )
        packed = pack_padded_sequence(
            word_indices, lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        packed = PackedSequence(F.embedding(packed.data, word_vectors), *packed[1:])
        last_state: Tensor = self.gru(packed)[1][0]
        return last_state.float()

    def _encode_for_export(
        self, subword_ids: Tensor, weights: Tensor, word_indices: Tensor, lengths: Tensor
    ) -> Tensor:
        """Compute `forward` without embedding bags and packing: faster, but not in ONNX."""
        word_vectors = (weights.unsqueeze(1) @ self.embedding(subword_ids)).squeeze(1)
        states: Tensor = self.gru(F.embedding(word_indices, word_vectors))[0]  # [T, longest, D]
        last_indices = (lengths - 1).view(-1, 1, 1).expand(-1, 1, states.shape[2])
        return states.gather(1, last_indices).squeeze(1)


class Projection(nn.Module):
    """The trainable head, from `input_size` to `dimension`, on a frozen pretrained encoder."""

    def __init__(self, input_size: int, dimension: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_size, 4 * dimension)
        self.output = nn.Linear(4 * dimension, dimension)

    def forward(self, sentences: Tensor) -> Tensor:
        """Project `sentences` [T, input_size] to [T, D]."""
        hidden = self.hidden(F.normalize(sentences, dim=-1) * 4).relu()
        return torch.tanh(self.output(hidden)).float()


class Reader(nn.Module):
    """Writes feedback into slots, attends over them, and forms the context."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        dimension = settings.dimension
        self.settings = settings
        self.write = nn.Linear(2 * dimension + 1, dimension)
        self.attend_query = nn.Linear(dimension, dimension)
        self.attend_slot = nn.Linear(dimension, dimension, bias=False)
        self.norm = nn.LayerNorm(dimension) if settings.attention_norm else nn.Identity()
        self.energy = nn.Linear(dimension, 1, bias=False)
        self.combine = nn.Linear(2 * dimension, dimension)
        # With a near-identity initialization, the context starts close to the query and the actions
        # in memory. Random weights need several epochs to reach that point.
        with torch.no_grad():
            self.write.weight.mul_(0.3)[:, dimension : 2 * dimension] += torch.eye(dimension)
            self.combine.weight.mul_(0.3).add_(torch.eye(dimension).repeat(1, 2))
        if settings.feedback == "learned":
            self.kind_and_age = nn.Embedding(len(FeedbackKind) * AGE_BUCKETS, dimension)
            nn.init.normal_(self.kind_and_age.weight, std=0.1)
            # An ignored item may be evidence against its topic, or only against its wording.
            self.ignored_scale = nn.Parameter(torch.zeros(len(FeedbackKind), 1))
        if settings.pointer:
            self.attend_similarity = nn.Linear(2, dimension, bias=False)
            self.pointer_head = nn.Linear(dimension, 1)
        if settings.newcomer_head:
            self.cold_start_head = nn.Sequential(
                nn.Linear(dimension, 2 * dimension), nn.ReLU(), nn.Linear(2 * dimension, dimension)
            )

    def forward(self, query: Tensor, *slots: Tensor) -> MemoryReadOutput:
        """`query` is [B, D], and `slots` are the fields of a `Memory`."""
        memory = Memory(*slots)
        slot_vectors = self._write_slots(memory)  # [B, S, D]
        hidden = self.attend_query(query).unsqueeze(1) + self.attend_slot(slot_vectors)
        if self.settings.pointer:
            hidden = hidden + self.attend_similarity(_compute_similarities(query, memory))
        hidden = torch.tanh(self.norm(hidden))
        energies = self.energy(hidden).squeeze(-1).float()
        if self.settings.feedback == "learned":
            # Or the many weak items of ignored lists would draw the attention from typed queries.
            energies = energies + memory.signals.square().clamp(min=1e-6).log()
        energies = energies.masked_fill(~memory.mask, MASKED_LOGIT)
        # Multiplying by the mask makes an empty memory read as zero, not as the padding's mean.
        attention = torch.softmax(energies, dim=-1) * memory.mask
        read_vector = (attention.unsqueeze(1) @ slot_vectors).squeeze(1)  # [B, D]
        pointer = torch.zeros_like(attention)
        if self.settings.pointer:
            logits = 4 * self.pointer_head(hidden).squeeze(-1).float()
            pointer = logits.clamp(max=30).exp() * memory.mask
        context = self._compute_context(query, read_vector)
        if self.settings.newcomer_head:
            has_memory = memory.mask.any(dim=1, keepdim=True)
            context = torch.where(has_memory, context, self.compute_cold_start_context(query))
        return MemoryReadOutput(context, attention, pointer)

    def compute_cold_start_context(self, query: Tensor) -> Tensor:
        """Return the context [B, D] of `query` for users with an empty memory.

        It has a separate head, because `combine` learns to depend on memory.
        """
        if self.settings.newcomer_head:
            return (query + self.cold_start_head(query)).float()
        return self._compute_context(query, torch.zeros_like(query))

    def _compute_context(self, query: Tensor, read_vector: Tensor) -> Tensor:
        return torch.tanh(self.combine(torch.cat([query, read_vector], dim=-1))).float()

    def _write_slots(self, memory: Memory) -> Tensor:
        is_learned, signals = self.settings.feedback == "learned", memory.signals.unsqueeze(-1)
        actions = memory.actions
        if is_learned:
            # A concatenated signal can only shift a slot. A factor can zero or negate it.
            factors = torch.where(signals > 0, 1, self.ignored_scale[memory.kinds].tanh())
            actions = actions * factors * signals.abs()
        slots = self.write(torch.cat([memory.queries, actions, signals], dim=-1))
        if is_learned:
            age_buckets = torch.log2(1 + memory.ages).long().clamp(max=AGE_BUCKETS - 1)
            slots = slots + self.kind_and_age(memory.kinds * AGE_BUCKETS + age_buckets)
        slots = torch.tanh(slots)
        if self.settings.half_life_days:
            decay = math.log(2) / (self.settings.half_life_days * 86_400)
            slots = slots * torch.exp(-decay * memory.ages).unsqueeze(-1)
        return slots


class Network(nn.Module):
    """The text encoder, the memory reader and the decoder that `card` specifies.

    `tokenizer_size` is `Tokenizer.size`.
    """

    def __init__(self, tokenizer_size: int, card: ModelCard) -> None:
        super().__init__()
        settings = card.settings
        encoder = Projection if settings.pretrained else Encoder
        self.encoder = encoder(tokenizer_size, settings.dimension)
        self.reader = Reader(settings)
        vocabulary_size = DecoderVocabulary(card.words).size
        self.decoder = Decoder(vocabulary_size, settings.dimension) if settings.decoder else None


def _compute_similarities(query: Tensor, memory: Memory) -> Tensor:
    """Return the similarity of `query` to each slot's query and action, as [B, S, 2]."""
    # `F.normalize` would export as twice as many operators, each of which costs a request time.
    query = query.detach().unsqueeze(-1)  # [B, D, 1]
    slot_embeddings = (memory.queries.detach(), memory.actions.detach())
    products = torch.cat([embeddings @ query for embeddings in slot_embeddings], dim=-1)
    norms = torch.cat([item.norm(dim=-1, keepdim=True) for item in slot_embeddings], dim=-1)
    cosines = products / (norms * query.norm(dim=1, keepdim=True) + 1e-6)
    # The exponent separates an identical query from one that is only similar.
    return 4 * cosines.clamp(min=0) ** 8
