"""Detects queries that differ only in plurals, word order, spacing, punctuation or stop words."""

from collections.abc import Sequence

import numpy as np

from fmn.suggest.candidates import Candidate
from fmn.text.terms import list_variant_keys


def compute_signatures(words: tuple[str, ...]) -> frozenset[str]:
    """Return the signatures of a query's `words`. Queries that share one are near-duplicates."""
    return frozenset(list_variant_keys(words))


def pool_duplicate_scores(
    candidates: Sequence[Candidate], scores: Sequence[float], order: Sequence[int]
) -> Sequence[float]:
    """Add the odds in `scores` of near-duplicate `candidates` to the first of each in `order`.

    Without near-duplicates, `scores` itself is returned.
    """
    signatures = [key for candidate in candidates for key in candidate.signatures]
    if len(set(signatures)) == len(signatures):
        return scores
    pooled_scores = list(scores)
    best_indices: dict[str, int] = {}
    for index in order:
        if best_indices.keys().isdisjoint(keys := candidates[index].signatures):
            for key in keys:
                best_indices[key] = index
        else:
            best_index = min(best_indices[key] for key in keys if key in best_indices)
            pooled_scores[best_index] = float(
                np.logaddexp(pooled_scores[best_index], scores[index])
            )
    return pooled_scores
