"""Features from the counts of distinct users in the release."""

import numpy as np
from numpy.typing import ArrayLike

from fmn.index.mmap_table import ABSENT
from fmn.release.pool import Pool
from fmn.suggest.candidates import Slate
from fmn.suggest.features.declaration import Feature, FeatureInputs, PrecomputedGroup, TableLookup
from fmn.suggest.request import Request
from fmn.typing import FloatArray


def get_user_counts(pool: Pool, request: Request, slate: Slate) -> dict[str, FloatArray]:
    """Return the counts of `slate` in `pool`, or in the scope of `request`, by column: [C]."""
    if request.scope_pool:
        return request.scope_pool.get_scaled_counts(slate.queries)
    return {name: column[slate.pool_indices] for name, column in pool.counts.items()}


def _locate_candidates(inputs: FeatureInputs) -> TableLookup:
    """The table is the whole pool's. With a scope's counts, it holds only the candidates."""
    pool, slate = inputs.artifacts.pool, inputs.slate
    if inputs.request.scope_pool:
        return slate, len(slate.queries), range(len(slate.queries))
    return pool, len(pool.rows) + 1, slate.pool_indices


class _Signals:
    def __init__(self, inputs: FeatureInputs) -> None:
        pool, slate = inputs.artifacts.pool, inputs.slate
        scope, self.totals = inputs.request.scope_pool, pool.totals
        self.counts = scope.get_scaled_counts(slate.queries) if scope else pool.counts
        rows = slate.pool_indices if scope else np.append(np.arange(len(pool.rows)), ABSENT)
        self.is_in_pool = np.not_equal(rows, ABSENT)

    def compute_log_trend(self, column: str) -> ArrayLike:
        # Scaled to the same total as `users`, so that a quiet last day changes nothing.
        return np.log1p(self.counts[column] * (self.totals["users"] / self.totals[column]))


GROUP = PrecomputedGroup[_Signals](
    "Popularity",
    _locate_candidates,
    _Signals,
    [
        Feature("in_pool", "Whether the candidate is in the pool.", lambda s: s.is_in_pool),
        Feature("users", "Log count of its users.", lambda s: np.log1p(s.counts["users"])),
        Feature(
            "trend_fast",
            "Log count of its users, with a half-life of 1 day.",
            lambda s: s.compute_log_trend("trend_fast"),
        ),
        Feature(
            "trend_slow",
            "Log count of its users, with a half-life of 6 days.",
            lambda s: s.compute_log_trend("trend_slow"),
        ),
        Feature(
            "follows_for_others",
            "Fraction of its users who searched for it after another query.",
            lambda s: s.counts["follow_users"] / (s.counts["users"] + 2),
        ),
    ],
)
