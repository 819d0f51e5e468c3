"""Fetches a pretrained text encoder, and writes it as ONNX for training and serving alike."""

from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

from fmn.errors import UserError
from fmn.model.export import write_onnx
from fmn.model.metadata import BACKBONE_FILE, BACKBONE_TOKENIZER_FILE
from fmn_schemas.model import BACKBONE_INPUT, BACKBONE_OUTPUT

# One ONNX file holds 2 GB.
MAX_PARAMETERS = 500_000_000


class _MeanPooling(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, token_ids: Tensor) -> Tensor:
        """Map unpadded `token_ids` [texts, tokens] to their mean state [texts, width]."""
        return self.model(input_ids=token_ids).last_hidden_state.mean(dim=1)


def export_backbone(name: str, output_directory: Path) -> None:
    """Write the model `name`, a Hugging Face hub id or a directory, to `output_directory`.

    None of the model's code or pickles is executed.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",
            dtype=torch.float32,
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load model.pretrained '{name}': {error}") from None
    if model.num_parameters() > MAX_PARAMETERS:
        raise UserError(
            f"model.pretrained '{name}' has {model.num_parameters():,} parameters; "
            f"the maximum is {MAX_PARAMETERS:,}."
        )
    tokenizer.backend_tokenizer.save(str(output_directory / BACKBONE_TOKENIZER_FILE))
    example = torch.tensor(tokenizer(["an example"] * 2)["input_ids"])
    inputs, outputs = {BACKBONE_INPUT: {0: "texts", 1: "tokens"}}, {BACKBONE_OUTPUT: {0: "texts"}}
    write_onnx(
        _MeanPooling(model).eval(), (example,), inputs, outputs, output_directory / BACKBONE_FILE
    )
