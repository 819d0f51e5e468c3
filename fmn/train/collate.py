"""Turns rows of triples into tensors. B examples, S slots, T distinct texts, C candidates."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from fmn.events.feedback import ISSUED_QUERY_KINDS
from fmn.model.decoder_inputs import DecoderVocabulary, list_prefixes
from fmn.model.network import Memory
from fmn.model.tokenizer import Tokenizer
from fmn.train.dataset import CandidateFrequencies
from fmn.typing import BoolArray

# The decoder reads one example in this many with an empty memory, which is what a new user has.
_EMPTY_MEMORY_INTERVAL = 8


@dataclass(frozen=True)
class Batch:
    """A training batch. Tensors refer to texts by index; the first C texts are the candidates."""

    tokens: tuple[Tensor, ...]
    query: Tensor  # [B]
    positive: Tensor  # [B]
    memory: Memory  # with text indices [B, S] instead of query and action vectors
    pointer_mask: Tensor  # [B, S]: the slots whose action is a candidate
    negatives: Tensor  # [B, C]: each example's explicit negatives
    log_weights: Tensor  # [B, C]: the logQ correction of each candidate; -inf masks it
    cold_start_log_weights: Tensor  # [B, C]: the same for a user with no memory
    decoder_inputs: tuple[Tensor, ...]  # the arguments of `Decoder.forward`


def collate_batch(
    rows: pa.Table,
    tokenizer: Tokenizer,
    vocabulary: DecoderVocabulary | None,
    frequencies: CandidateFrequencies,
    device: torch.device,
) -> Batch:
    """Convert the triples `rows` to a batch on `device`, with texts encoded by `tokenizer`.

    `vocabulary` is the decoder's, or None to omit its inputs. `frequencies` gives the probabilities
    for the logQ correction.
    """
    batch_size = len(rows)
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    slots = columns["memory"].flatten()
    is_issued_query = np.isin(
        slots.field("kind").to_numpy(zero_copy_only=False), ISSUED_QUERY_KINDS
    )
    groups = [
        columns["positive"],
        columns["random_negatives"].flatten(),
        columns["hard_negatives"].flatten(),
        slots.field("action").filter(is_issued_query),
        columns["query"],
        slots.field("query"),
        slots.field("action"),
    ]
    # Texts are numbered as they first appear, which puts the candidates first.
    encoded = pa.concat_arrays(groups).fill_null("").dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    text_indices = encoded.indices.to_numpy().astype(np.int64)
    (
        positive,
        random_negatives,
        hard_negatives,
        memory_queries,
        query,
        slot_queries,
        slot_actions,
    ) = np.split(text_indices, np.cumsum([len(group) for group in groups[:-1]]))
    sampled_count = max(positive.max(), random_negatives.max(initial=0)) + 1
    candidate_count = text_indices[: sum(map(len, groups[:4]))].max() + 1

    def get_parent_indices(name: str) -> np.ndarray:
        return np.asarray(pc.list_parent_indices(columns[name]))

    negatives = np.zeros((batch_size, candidate_count), bool)
    negatives[get_parent_indices("random_negatives"), random_negatives] = True
    negatives[get_parent_indices("hard_negatives"), hard_negatives] = True

    # A sampled negative is weighted by its inverse sampling probability. Hard negatives and queries
    # in memory are always present, so their weight is 1.
    log_weights = np.full((batch_size, candidate_count), -np.inf, np.float32)
    log_weights[:, :sampled_count] = -frequencies.compute_log_probabilities(
        texts[:sampled_count], batch_size
    )
    users = columns["user"].fill_null("").dictionary_encode().indices.to_numpy()
    example_indices, same_user_indices = np.nonzero(users[:, None] == users)
    log_weights[example_indices, positive[same_user_indices]] = -np.inf
    # A cold-start user gets only pool queries. Hard negatives and queries in memory are mostly
    # popular, so without the memory that explains them the context would learn to penalize
    # popularity.
    in_pool = frequencies.is_in_pool(texts[:candidate_count])
    cold_start_log_weights = np.where(in_pool & in_pool[positive, None], log_weights, -np.inf)
    log_weights[get_parent_indices("hard_negatives"), hard_negatives] = 0
    log_weights[get_parent_indices("memory")[is_issued_query], memory_queries] = 0
    (query_candidate_rows,) = np.nonzero(query < candidate_count)
    for weights in (log_weights, cold_start_log_weights):
        weights[query_candidate_rows, query[query_candidate_rows]] = -np.inf
        weights[np.arange(batch_size), positive] = 0

    lengths = np.bincount(get_parent_indices("memory"), minlength=batch_size)
    mask: BoolArray = np.arange(lengths.max(initial=1)) < lengths[:, None]

    def to_tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    def pad_slots(values: np.ndarray | pa.Array, dtype: type) -> np.ndarray:
        array: np.ndarray = np.zeros(mask.shape, dtype)
        array[mask] = values
        return array

    actions, kinds = pad_slots(slot_actions, np.int64), pad_slots(slots.field("kind"), np.int64)
    ages, signals = (pad_slots(slots.field(name), np.float32) for name in ("age_s", "signal"))
    decoder_inputs: tuple[np.ndarray, ...] = ()
    if vocabulary:
        text_ids = vocabulary.encode_texts(list(map(tokenizer.segmenter.split_words, texts)), {})
        has_memory = np.arange(1, batch_size + 1)[:, None] % _EMPTY_MEMORY_INTERVAL > 0
        context = vocabulary.build_context(text_ids, query, actions, kinds, ages, mask & has_memory)
        targets = vocabulary.to_tokens(text_ids[positive], context.word_ids)
        targets = targets[:, : np.count_nonzero(targets, axis=1).max()]
        decoder_inputs = context.tokens, context.features, list_prefixes(targets), targets
    memory = pad_slots(slot_queries, np.int64), actions, kinds, signals, ages, mask

    return Batch(
        tokens=tuple(map(to_tensor, tokenizer(texts))),
        query=to_tensor(query),
        positive=to_tensor(positive),
        memory=Memory(*map(to_tensor, memory)),
        pointer_mask=to_tensor(pad_slots(is_issued_query, bool)),
        negatives=to_tensor(negatives),
        log_weights=to_tensor(log_weights),
        cold_start_log_weights=to_tensor(cold_start_log_weights),
        decoder_inputs=tuple(map(to_tensor, decoder_inputs)),
    )
