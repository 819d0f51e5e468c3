"""Scores that need no fitting: those of the network alone, and of the baselines."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.candidates import Slate
from fmn.suggest.features.network import compute_network_scores
from fmn.suggest.features.popularity import get_user_counts
from fmn.suggest.request import Request
from fmn.typing import FloatArray


def _score_by_popularity(artifacts: ReleaseArtifacts, request: Request, slate: Slate) -> FloatArray:
    """The scores are below 1, so that they only break ties between transition counts."""
    pool = artifacts.pool
    return get_user_counts(pool, request, slate)["users"] / (pool.totals["users"] + 1)


def _score_by_cooccurrence(
    artifacts: ReleaseArtifacts, request: Request, slate: Slate
) -> FloatArray:
    next_queries = artifacts.pool.next_queries[request.topic.pool_query]
    user_counts = np.array([next_queries.get(query, 0) for query in slate.queries])
    return user_counts + _score_by_popularity(artifacts, request, slate)


class HeuristicStrategy(NamedTuple):
    """A value of `suggest.ranking`: its scoring function, and the retrievers that it uses."""

    compute_scores: Callable[[ReleaseArtifacts, Request, Slate], FloatArray]
    retriever_names: tuple[str, ...]


HEURISTIC_STRATEGIES: Mapping[str, HeuristicStrategy] = {
    "network": HeuristicStrategy(compute_network_scores, ("prefix", "network")),
    "cooccurrence": HeuristicStrategy(
        _score_by_cooccurrence, ("prefix", "cooccurrence", "popular")
    ),
    "popular": HeuristicStrategy(_score_by_popularity, ("prefix", "popular")),
}
