"""Tests of the network against its formulas, and of its ONNX export against PyTorch."""

import math

import numpy as np
import pytest
import torch

from fmn.events.feedback import Feedback, FeedbackKind
from fmn.model.export import export_network
from fmn.model.inference import Model
from fmn.model.metadata import ModelCard
from fmn.model.network import Memory, Network, Reader
from fmn.model.tokenizer import WordTokenizer
from fmn.settings.training import ModelSettings

BASELINE_SETTINGS = {
    "feedback": "scalar",
    "pointer": False,
    "ngram_buckets": 0,
    "newcomer_head": False,
}


def create_card(**settings):
    return ModelCard(
        settings=ModelSettings(**{"dimension": 8, "ngram_buckets": 64} | settings),
        triples={},
        words=["apple", "pie", "苹果"],
        dictionary="",
    )


def build_network(model_card):
    torch.manual_seed(0)
    tokenizer = WordTokenizer(model_card)
    network = Network(tokenizer.size, model_card).requires_grad_(False)
    return network, lambda texts: network.encoder(*map(torch.from_numpy, tokenizer(texts)))


def build_scalar_reader(**settings):
    reader = Reader(ModelSettings.model_construct(dimension=1, **BASELINE_SETTINGS, **settings))
    weights = {
        "write.weight": [[0.5, -0.25, 1.0]],
        "write.bias": [0.1],
        "attend_query.weight": [[0.3]],
        "attend_query.bias": [-0.2],
        "attend_slot.weight": [[2.0]],
        "energy.weight": [[1.5]],
        "combine.weight": [[0.7, -0.9]],
        "combine.bias": [0.05],
    }
    reader.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return reader.requires_grad_(False)


def build_two_slot_memory(mask):
    return Memory(
        queries=torch.tensor([[[1.0], [0.2]]]),
        actions=torch.tensor([[[0.4], [0.8]]]),
        kinds=torch.tensor([[0, 2]]),
        signals=torch.tensor([[1.0, -1.0]]),
        ages=torch.tensor([[86_400.0, 0.0]]),
        mask=torch.tensor([mask]),
    )


@pytest.mark.parametrize(("half_life_days", "decay"), [(None, 1), (1, 0.5)])
def test_reader_matches_the_write_attention_and_context_formulas(half_life_days, decay):
    slots = [decay * math.tanh(0.5 - 0.1 + 1 + 0.1), math.tanh(0.1 - 0.2 - 1 + 0.1)]
    odds = [math.exp(1.5 * math.tanh(0.3 * 0.6 + 2 * slot - 0.2)) for slot in slots]
    alpha = [value / sum(odds) for value in odds]
    context = math.tanh(0.7 * 0.6 - 0.9 * (alpha[0] * slots[0] + alpha[1] * slots[1]) + 0.05)

    reader = build_scalar_reader(half_life_days=half_life_days)
    output = reader(torch.tensor([[0.6]]), *build_two_slot_memory([True, True]))
    assert output.attention[0].tolist() == pytest.approx(alpha, abs=1e-6)
    assert output.context.item() == pytest.approx(context, abs=1e-6)


def test_reader_reads_an_empty_memory_as_zero():
    output = build_scalar_reader()(torch.tensor([[0.6]]), *build_two_slot_memory([False, False]))
    assert output.attention.tolist() == [[0, 0]]
    assert output.context.item() == pytest.approx(math.tanh(0.7 * 0.6 + 0.05))


def test_reader_starts_with_attention_in_proportion_to_the_squared_signal():
    reader = Reader(ModelSettings.model_construct(dimension=1)).requires_grad_(False)
    reader.energy.weight.zero_()
    memory = build_two_slot_memory([True, True])._replace(signals=torch.tensor([[1.0, -0.25]]))
    attention = reader(torch.tensor([[0.6]]), *memory).attention
    assert attention[0].tolist() == pytest.approx([16 / 17, 1 / 17])


def test_encoder_output_is_independent_of_other_texts_in_the_batch():
    _, encode = build_network(create_card())
    batch_vectors = encode(["apple", "a much longer query than the others", "苹果 pie", ""])
    assert torch.allclose(
        batch_vectors[[0, 2]], torch.cat([encode(["apple"]), encode(["苹果 pie"])]), atol=1e-6
    )


def test_encoder_distinguishes_unknown_words_only_with_ngrams():
    for settings, should_differ in (({}, True), (BASELINE_SETTINGS, False)):
        first, second = build_network(create_card(**settings))[1](["walrus", "kettle"])
        assert (not torch.allclose(first, second)) == should_differ


@pytest.mark.parametrize(
    "settings", [{}, BASELINE_SETTINGS, {"half_life_days": 0.01, "attention_norm": True}]
)
def test_onnx_export_matches_torch(settings, tmp_path):
    network, encode = build_network(create_card(**settings))
    export_network(
        network, WordTokenizer(create_card(**settings)), create_card(**settings), tmp_path
    )
    model = Model(tmp_path)
    texts = ["pie", "苹果apple pie with far more words than the example had", "x", "apple"]
    assert np.allclose(model.encode(texts), encode(texts), atol=1e-5)

    memory = [
        Feedback("apple", "pie", FeedbackKind.TYPED, 1, 0),
        Feedback("pie", "x", FeedbackKind.RESULT_SKIPPED, -1, 900),
    ]
    expected = network.reader(
        encode(["apple"]),
        encode(["apple", "pie"])[None],
        encode(["pie", "x"])[None],
        torch.tensor([[0, 4]]),
        torch.tensor([[1.0, -1.0]]),
        torch.tensor([[1000.0, 100.0]]),
        torch.tensor([[True, True]]),
    )
    context = model.encode_context("apple", memory, 1000)
    assert np.allclose(context.vector, expected.context[0], atol=1e-5)
    assert np.allclose(context.attention, expected.attention[0], atol=1e-5)
    assert context.pointer_weights.get("pie", 0) == pytest.approx(
        expected.pointer[0, 0].item(), rel=1e-4
    )
    assert "x" not in context.pointer_weights
