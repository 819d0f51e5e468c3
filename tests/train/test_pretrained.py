"""Tests of pretrained encoders, with a tiny, randomly initialized BERT."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from fmn.errors import UserError
from fmn.model.inference import Model
from fmn.publish import publish_release
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.train.job import train_network
from tests.support.triples_builder import build_ambiguous_triples, write_triples

pytestmark = pytest.mark.integration
LETTERS = "abcdefghijklmnopqrstuvwxyz"
SUBWORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *LETTERS,
    *(f"##{letter}" for letter in LETTERS),
    "苹",
]
SUGGEST_WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, transformers=None)
from fmn import Site
print(len(Site(sys.argv[1]).suggest("apple")))
"""


@pytest.fixture(scope="module")
def bert_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.5}
    config = BertConfig(
        vocab_size=len(SUBWORDS), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    BertModel(config).save_pretrained(directory)
    BertTokenizer(vocab={subword: index for index, subword in enumerate(SUBWORDS)}).save_pretrained(
        directory
    )
    return directory


def create_settings(pretrained, *assignments):
    return load_settings(
        None, [f"model.pretrained={pretrained}", "train.min_steps=75", *assignments]
    )


def test_exported_backbone_matches_transformers_and_training_converges(bert_directory, tmp_path):
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(96))
    assert train_network(tmp_path / "triples", create_settings(bert_directory)).best.mrr == 1
    texts = ["a far longer text than the example", "苹果", "", "pie", "tea"]
    tokenizer, model = (
        BertTokenizer.from_pretrained(bert_directory),
        BertModel.from_pretrained(bert_directory),
    )
    expected = [
        model(**tokenizer(text, return_tensors="pt"))[0].mean(1)[0].tolist() for text in texts
    ]
    (actual,) = Model(tmp_path / "model" / "latest").tokenizer(texts)
    assert np.allclose(actual, expected, atol=1e-4)


def test_pretrained_release_is_served_without_torch(bert_directory, pipeline_output, tmp_path):
    output_directory = OutputLayout(shutil.copytree(pipeline_output, tmp_path / "out"))
    settings = create_settings(
        bert_directory, "train.epochs=1", "replay.fit_searches=1", "replay.test_searches=20"
    )
    train_network(output_directory.triples, settings)
    output_directory.current.unlink()  # or the gate would find a random encoder worse
    assert "backbone.onnx" in publish_release(output_directory, settings).checksums
    command = [sys.executable, "-c", SUGGEST_WITHOUT_TORCH, output_directory.root]
    assert int(subprocess.check_output(command, text=True)) >= 5


def test_train_network_rejects_a_pretrained_directory_without_a_model(tmp_path):
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(3))
    with pytest.raises(UserError, match=r"Cannot load model\.pretrained"):
        train_network(tmp_path / "triples", create_settings(tmp_path))
