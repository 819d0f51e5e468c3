"""Writes a network that gives every query the score 0, for a site with too few searches."""

import torch

from fmn.model.export import export_network
from fmn.model.metadata import TRAINING_FILE, ModelCard, Training, Validation
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.settings import Settings
from fmn.settings.training import ModelSettings
from fmn.storage.atomic_write import require_replaceable, stage_locally
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_schemas.candidates import LATEST


def write_untrained_network(output_directory: OutputLayout, settings: Settings) -> None:
    """Write the smallest network, with zero weights, as the model of `output_directory`.

    Serving then needs no second path for a release without a network.
    """
    card = ModelCard(
        settings=ModelSettings(dimension=4, ngram_buckets=0, pointer=False, decoder=False),
        triples=settings.triples,
        words=[],
        dictionary=Segmenter.from_file(settings.vocab.user_dictionary).dictionary,
    )
    tokenizer = WordTokenizer(card)
    network = Network(tokenizer.size, card)
    for parameter in network.parameters():
        torch.nn.init.zeros_(parameter)
    metrics = Validation(step=0, loss=0, mrr=0, p_at_1=0, p_at_5=0)
    summary = Training(examples=0, device="cpu", seconds=0, curve=[], best=metrics)
    require_replaceable(output_directory.model, TRAINING_FILE)
    with stage_locally(output_directory.model) as model_directory:
        export_network(network, tokenizer, card, model_directory / LATEST)
        (model_directory / TRAINING_FILE).write_text(summary.model_dump_json(indent=2))
