"""A ranker as a release stores it. F is the number of features, and H of hidden units."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fmn.release.migrations import RETIRED_FEATURES, migrate_ranker
from fmn.typing import FloatArray
from fmn_schemas.model import RANKER_KEYS, RESIDUAL_KEYS

DISCOVERY = "discovery"
"""The ranker of related searches with `novel`. A release without one uses that of the others."""

_HIDDEN_UNIT_FIELDS = ("hidden_bias", "output_weights")


@dataclass(frozen=True)
class ResidualWeights:
    """A linear term and one ReLU layer over clipped, standardized features."""

    feature_min: FloatArray  # [F]
    feature_max: FloatArray  # [F]
    feature_mean: FloatArray  # [F]
    feature_scale: FloatArray  # [F]
    linear_weights: FloatArray  # [F]
    hidden_weights: FloatArray  # [F, H]
    hidden_bias: FloatArray  # [H]
    output_weights: FloatArray  # [H]


@dataclass(frozen=True)
class RankerWeights:
    """Everything that turns features into scores: base weights, and a learned residual if any."""

    feature_names: tuple[str, ...]
    base_weights: FloatArray  # [F]
    residual: ResidualWeights | None = None
    null_score: float = -math.inf
    """The score of the outcome that the user searches for none of the candidates."""

    @classmethod
    def read(cls, directory: Path, name: str) -> Self:
        """Read and migrate the ranker `name` from a release's `directory`."""
        if name == DISCOVERY and not get_ranker_path(directory, name).exists():
            name = "related"
        arrays: dict[str, np.ndarray] = {}
        if (path := get_ranker_path(directory, name)).exists():
            with np.load(path) as stored_arrays:
                arrays = dict(stored_arrays)
        return cls._from_arrays(migrate_ranker(arrays, name)).drop_features(RETIRED_FEATURES)

    def write(self, directory: Path, name: str) -> None:
        """Store these weights in a release's `directory` as the ranker `name`."""
        arrays = {key: getattr(self, field) for field, key in RANKER_KEYS.items()}
        if self.residual:
            arrays |= {key: getattr(self.residual, field) for field, key in RESIDUAL_KEYS.items()}
        np.savez(get_ranker_path(directory, name), allow_pickle=False, **arrays)

    def drop_features(self, names: Collection[str]) -> Self:
        """Return a ranker that orders candidates as if the features `names` were at their mean."""
        indices = [index for index, name in enumerate(self.feature_names) if name not in names]
        residual = self.residual and ResidualWeights(
            **{
                field: values if field in _HIDDEN_UNIT_FIELDS else values[indices]
                for field, values in vars(self.residual).items()
            }
        )
        return replace(
            self,
            feature_names=tuple(self.feature_names[index] for index in indices),
            base_weights=self.base_weights[indices],
            residual=residual,
        )

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        residual = {field: arrays[key] for field, key in RESIDUAL_KEYS.items() if key in arrays}
        return cls(
            tuple(arrays[RANKER_KEYS["feature_names"]].tolist()),
            arrays[RANKER_KEYS["base_weights"]],
            ResidualWeights(**residual) if residual else None,
            float(arrays[RANKER_KEYS["null_score"]]),
        )


def get_ranker_path(directory: Path, name: str) -> Path:
    """Return the file in a release's `directory` that holds the ranker `name`."""
    return directory / f"ranker-{name}.npz"
