"""Converts between a network's state dict and the keys that `weights.pt` stores."""

from collections.abc import Mapping

from torch import Tensor

from fmn_schemas.model import WEIGHT_KEYS


def to_stored_keys(state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the keys of `state_dict` for storage. An undeclared layer raises KeyError."""
    return _rename_layers(state_dict, WEIGHT_KEYS)


def from_stored_keys(stored_weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `stored_weights` as a state dict that the network can load."""
    return _rename_layers(stored_weights, {stored: path for path, stored in WEIGHT_KEYS.items()})


def _rename_layers(tensors: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in tensors.items():
        layer = ".".join(key.split(".")[:2])
        renamed[names[layer] + key.removeprefix(layer)] = tensor
    return renamed
