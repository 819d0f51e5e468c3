"""Writes a network as ONNX, so that serving needs no torch."""

import warnings
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from fmn.model.decoder import Decoder
from fmn.model.decoder_inputs import END, FEATURE_SIZES, MAX_SEQUENCE_LENGTH
from fmn.model.metadata import (
    CARD_FILE,
    CONTEXT_ENCODER_FILE,
    ENCODER_FILE,
    PREDICTOR_FILE,
    READER_FILE,
    ModelCard,
)
from fmn.model.network import Memory, Network
from fmn.model.tokenizer import Tokenizer
from fmn_schemas.model import (
    CONTEXT_ENCODER_INPUTS,
    CONTEXT_ENCODER_OUTPUT,
    ENCODER_OUTPUT,
    PREDICTOR_INPUTS,
    PREDICTOR_OUTPUT,
    READER_INPUTS,
    READER_OUTPUTS,
)


def export_network(
    network: Network, tokenizer: Tokenizer, card: ModelCard, output_directory: Path
) -> None:
    """Write `card`, and each part of `network` as ONNX, to `output_directory`.

    `tokenizer` provides the encoder's example inputs and input names.
    """
    network = deepcopy(network).cpu().eval()
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")

    tokens = tokenizer(["an example", "text"])
    text_axis, word_axis = {0: "texts"}, {0: "words"}
    axes = {"pieces": word_axis, "weights": word_axis, "words": text_axis | {1: "longest"}}
    write_onnx(
        network.encoder,
        tuple(map(torch.from_numpy, tokens)),
        {name: axes.get(name, text_axis) for name in tokenizer.input_names},
        {ENCODER_OUTPUT: text_axis},
        output_directory / ENCODER_FILE,
    )

    vectors, scalars = torch.ones(2, 3, card.settings.dimension), torch.ones(2, 3)
    memory = Memory(vectors, vectors + 1, scalars.long(), scalars, scalars + 1, scalars.bool())
    batch_axis, slot_axes = {0: "batch"}, {0: "batch", 1: "slots"}
    write_onnx(
        network.reader,
        (vectors[:, 0], *memory),
        {READER_INPUTS[0]: batch_axis} | dict.fromkeys(READER_INPUTS[1:], slot_axes),
        dict(zip(READER_OUTPUTS, (batch_axis, slot_axes, slot_axes), strict=True)),
        output_directory / READER_FILE,
    )
    if network.decoder:
        _export_decoder(network.decoder, output_directory)


def _export_decoder(decoder: Decoder, output_directory: Path) -> None:
    tokens = torch.full((1, 4), END)
    inputs = tokens, torch.zeros(*tokens.shape, len(FEATURE_SIZES)).long()
    token_axis, prefix_axis = {1: "context_tokens"}, {1: "prefix_count"}
    write_onnx(
        decoder.context_encoder,
        inputs,
        dict.fromkeys(CONTEXT_ENCODER_INPUTS, token_axis),
        {CONTEXT_ENCODER_OUTPUT: token_axis},
        output_directory / CONTEXT_ENCODER_FILE,
    )
    write_onnx(
        decoder.predictor,
        (decoder.context_encoder(*inputs), *inputs, torch.full((1, 3, MAX_SEQUENCE_LENGTH), END)),
        dict.fromkeys(PREDICTOR_INPUTS[:-1], token_axis) | {PREDICTOR_INPUTS[-1]: prefix_axis},
        {PREDICTOR_OUTPUT: prefix_axis | {2: "columns"}},
        output_directory / PREDICTOR_FILE,
    )


def write_onnx(
    module: nn.Module,
    example_inputs: tuple[Tensor, ...],
    input_axes: dict[str, dict[int, str]],
    output_axes: dict[str, dict[int, str]],
    path: Path,
) -> None:
    """Trace `module` on `example_inputs`, and write the graph to `path`.

    `input_axes` and `output_axes` map each tensor's name to its dynamic axes.
    """
    # The tracing exporter takes a fraction of a second, and needs no further package.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            example_inputs,
            path,
            input_names=list(input_axes),
            output_names=list(output_axes),
            dynamic_axes=input_axes | output_axes,
            dynamo=False,
        )
