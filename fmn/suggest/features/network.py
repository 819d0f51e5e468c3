"""Features from the Feedback Memory Network."""

from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from fmn.index.mmap_table import ABSENT
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.candidates import Slate
from fmn.suggest.features.declaration import ArrayGroup, Feature, FeatureInputs
from fmn.suggest.request import Request, Task
from fmn.typing import FloatArray

MIN_NETWORK_CANDIDATES = 4
"""Fewer are all listed, and the other features order them about as well."""
_MAX_LOG_RATIO = 20


def compute_network_scores(
    artifacts: ReleaseArtifacts, request: Request, slate: Slate
) -> FloatArray:
    """Return the network's score of each candidate of `slate` for `request`."""
    vectors = artifacts.pool.vectors.take(slate.pool_indices, axis=0)  # [C, D]
    is_absent = [index == ABSENT for index in slate.pool_indices]
    vectors[is_absent] = request.network.encode_texts(list(compress(slate.queries, is_absent)))
    encoding = request.network.encoding
    return vectors @ encoding.vector + encoding.compute_pointer_bonuses(slate.queries)


def _compute_retrieval_scores(inputs: FeatureInputs) -> ArrayLike:
    artifacts, request, slate = inputs
    if len(slate.queries) < MIN_NETWORK_CANDIDATES:
        return 0
    # With no query and no memory the network knows only popularity, and the counts are fresher.
    if not (request.normalized_query or request.network.memory):
        return 0
    scores = compute_network_scores(artifacts, request, slate)
    return np.maximum(scores - scores.max(), -_MAX_LOG_RATIO)


def _compute_decoder_scores(inputs: FeatureInputs) -> ArrayLike:
    if (distribution := inputs.request.network.next_query_distribution) is None:
        return 0
    return np.maximum(distribution.score_queries(inputs.slate.words) + _MAX_LOG_RATIO, 0)


GROUP = ArrayGroup[FeatureInputs](
    "Network",
    lambda inputs: inputs,
    [
        Feature(
            "network",
            "The network's score minus that of the request's best candidate, at least -20. "
            f"It is 0 with fewer than {MIN_NETWORK_CANDIDATES} candidates, and for a user with no "
            "history and no query.",
            _compute_retrieval_scores,
        ),
    ],
    rankers=(Task.RELATED, DISCOVERY, Task.EMPTY_PREFIX),
)

DECODER_GROUP = ArrayGroup[FeatureInputs](
    "Decoder",
    lambda inputs: inputs,
    [
        Feature(
            "decoder",
            "With `novel`, the decoder's log probability of the candidate plus 20, at least 0.",
            _compute_decoder_scores,
        ),
    ],
    rankers=[DISCOVERY],
)
