"""The ranker's features. Fitting and serving both compute them here."""

from collections.abc import Collection
from itertools import accumulate, pairwise

import numpy as np

from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.candidates import Slate
from fmn.suggest.features import (
    network,
    popularity,
    relevance,
    responses,
    result_words,
    sessions,
    string_similarity,
    term_edits,
    user_history,
)
from fmn.suggest.features.declaration import FeatureGroup, FeatureInputs
from fmn.suggest.request import Request
from fmn.typing import FloatArray

FEATURE_GROUPS: tuple[FeatureGroup, ...] = (
    network.GROUP,
    network.DECODER_GROUP,
    popularity.GROUP,
    responses.GROUP,
    user_history.GROUP,
    sessions.GROUP,
    term_edits.GROUP,
    result_words.GROUP,
    string_similarity.GROUP,
    relevance.GROUP,
)
FEATURE_NAMES = tuple(feature.name for group in FEATURE_GROUPS for feature in group.features)

_GROUP_OFFSETS = list(accumulate((len(group.features) for group in FEATURE_GROUPS), initial=0))


class FeatureExtractor:
    """Computes the features `names` from `artifacts`, with the others of their groups."""

    def __init__(self, artifacts: ReleaseArtifacts, names: Collection[str]) -> None:
        self._artifacts = artifacts
        self._groups = [
            (group, slice(*offsets))
            for group, offsets in zip(FEATURE_GROUPS, pairwise(_GROUP_OFFSETS), strict=True)
            if any(feature.name in names for feature in group.features)
        ]

    def compute_features(self, request: Request, slate: Slate) -> FloatArray:
        """Return the features of a non-empty `slate`, as [C, FEATURE_NAMES]. The rest are 0."""
        inputs = FeatureInputs(self._artifacts, request, slate)
        matrix = np.zeros((len(slate.queries), len(FEATURE_NAMES)), np.float32)
        for group, columns in self._groups:
            if (values := group.compute_values(inputs)) is not None:
                matrix[:, columns] = values
        return matrix


def list_unused_features(ranker_name: str) -> list[str]:
    """Return the names of the features that the ranker `ranker_name` does not read."""
    groups = [group for group in FEATURE_GROUPS if ranker_name not in group.rankers]
    return [feature.name for group in groups for feature in group.features]
