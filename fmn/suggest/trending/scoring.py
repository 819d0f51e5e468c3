"""Updates the ranker's probabilities with what users have searched for since the release."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fmn.caches import IdentityCache
from fmn.index.mmap_table import ABSENT
from fmn.release.pool import Pool
from fmn.suggest.candidates import Candidate, Slate
from fmn.suggest.features.popularity import get_user_counts
from fmn.suggest.request import Request, Task
from fmn.suggest.request.trends import ActiveTrends
from fmn.typing import FloatArray
from fmn_schemas.candidates import TREND_HALF_LIFE_DAYS

# The release's counts weigh as much as this many live votes, plus this fraction of them.
_PRIOR_VOTES, _PRIOR_FRACTION = 200, 0.25
# A query below the threshold is assumed to have the votes that the release predicts, up to this
# many. Its real count would reveal one person's search.
_MAX_ASSUMED_VOTES = 1
_SMOOTHING_USERS, _UNSEEN_USERS = 0.5, 3
_MIN_COVERAGE, _MIN_SCORE = 0.1, 1e-30
# What follows a query depends on that query, and so less on popularity.
_FOLLOW_UP_EXPONENT = 0.5

_users_by_pool = IdentityCache[Pool, FloatArray]()


def apply_trends(
    pool: Pool, request: Request, candidates: Sequence[Candidate], log_scores: Sequence[float]
) -> Sequence[float]:
    """Return the log probabilities `log_scores` of `candidates`, given the trends of `request`.

    A query's probability is multiplied by the ratio of its share of searches now to its share in
    `pool`. A new query gets the probability that the others have for an equal share.
    """
    trends = request.trends
    if not (trends and candidates):
        return log_scores
    is_follow_up = request.normalized_query and request.task is not Task.COMPLETION
    exponent = _FOLLOW_UP_EXPONENT if is_follow_up else 1
    user_share = 1 / (pool.totals["users"] + _SMOOTHING_USERS * len(pool.queries))
    released_users = _estimate_released_users(pool, request, candidates)
    scores = list(map(math.exp, log_scores))
    # The probability that the ranker leaves for queries outside the pool stands for a few users.
    # That sets the scale where no pool query is a candidate.
    unseen_score = null_score = max(1 - sum(scores), 0)
    total_odds = unseen_odds = (_UNSEEN_USERS * user_share) ** exponent
    reference_score, unreleased_odds = 0.0, {}
    for index, candidate in enumerate(candidates):
        is_released, is_own = candidate.pool_index != ABSENT, candidate.history_index != ABSENT
        old_share = is_released * released_users[index] * user_share
        new_share = _update_share(trends, candidate.normalized_query, old_share)
        match_odds = math.exp(candidate.match_score)
        if request.task is Task.RELATED:
            match_odds *= max(candidate.relevance.query_coverage, _MIN_COVERAGE)
        if not is_released:
            unreleased_odds[index] = match_odds * new_share**exponent
            unseen_score += 0 if is_own else scores[index]
        elif is_own:  # a user returns to a query whether or not others still search for it
            scores[index] *= max((new_share / old_share) ** exponent, 1)
        else:
            total_odds += match_odds * old_share**exponent
            reference_score += scores[index]
            scores[index] *= (new_share / old_share) ** exponent
    scale = (reference_score + unseen_score * unseen_odds / total_odds) / total_odds
    for index, odds in unreleased_odds.items():
        scores[index] += scale * odds
    total = sum(scores) + null_score
    return [math.log(max(score / total, _MIN_SCORE)) for score in scores]


def _estimate_released_users(
    pool: Pool, request: Request, candidates: Sequence[Candidate]
) -> list[float]:
    """Return the users of `candidates` at the end of the release's log, as the ranker sees them."""
    if request.scope_pool:
        counts = get_user_counts(pool, request, Slate(candidates))
        return list(_combine_counts(pool, counts).tolist())
    if (users := _users_by_pool.get(pool)) is None:
        _users_by_pool.set(pool, users := _combine_counts(pool, pool.counts))
    return [users.item(candidate.pool_index) for candidate in candidates]


def _combine_counts(pool: Pool, counts: Mapping[str, FloatArray]) -> FloatArray:
    totals = pool.totals
    shares = sum(counts[name] / totals[name] for name in TREND_HALF_LIFE_DAYS)
    return np.asarray(shares) * (totals["users"] / len(TREND_HALF_LIFE_DAYS)) + _SMOOTHING_USERS


def _update_share(trends: ActiveTrends, normalized_query: str, old_share: float) -> float:
    """Return the posterior mean of a query's share of searches, with the prior `old_share`."""
    total_votes = trends.total_weight
    assumed_votes = min(total_votes * old_share, _MAX_ASSUMED_VOTES)
    votes = max(trends.get_weight(normalized_query), assumed_votes)
    prior_votes = _PRIOR_VOTES + _PRIOR_FRACTION * total_votes
    return (votes + prior_votes * old_share) / (total_votes + prior_votes)
