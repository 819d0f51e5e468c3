"""The declared names must be those that the stored samples use."""

import json

import pytest
import torch

from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.onnx_session import open_graph
from fmn.model.tokenizer import WordTokenizer
from fmn.model.weights import from_stored_keys, to_stored_keys
from fmn.settings import load_settings
from fmn_schemas import model as names
from scripts.golden_lists import SAMPLE

MODEL = SAMPLE / "model" / "latest"


def test_onnx_names_match_the_stored_graphs():
    for file, inputs, outputs in (
        ("encoder.onnx", names.ENCODER_INPUTS, (names.ENCODER_OUTPUT,)),
        ("reader.onnx", names.READER_INPUTS, names.READER_OUTPUTS),
    ):
        graph = open_graph(MODEL / file)
        assert tuple(tensor.name for tensor in graph.get_inputs()) == inputs
        assert tuple(tensor.name for tensor in graph.get_outputs()) == outputs


def test_weight_keys_match_the_stored_weights():
    card, stored = ModelCard.read(MODEL), torch.load(MODEL / "weights.pt")
    card.settings = card.settings.model_copy(update={"decoder": False})
    network = Network(WordTokenizer(card).size, card)
    network.load_state_dict(from_stored_keys(stored))
    assert list(to_stored_keys(network.state_dict())) == list(stored)
    with pytest.raises(KeyError, match=r"reader\.undeclared"):
        to_stored_keys({"reader.undeclared.weight": torch.zeros(1)})


def test_every_stored_setting_keeps_its_key_and_value():
    (manifest,) = SAMPLE.glob("releases/*/manifest.json")
    stored = json.loads(manifest.read_bytes())["settings"]
    loaded = load_settings(base=stored).model_dump(mode="json")
    assert loaded.pop("seed") == stored.pop("seed")
    assert {name: {key: loaded[name][key] for key in stored[name]} for name in stored} == stored
