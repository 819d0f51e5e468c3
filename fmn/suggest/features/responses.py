"""Features from what users did after the same input: what they searched, took and ignored."""

from collections.abc import Mapping
from math import log1p
from typing import NamedTuple

from fmn.suggest.features.declaration import CandidateGroup, Feature, FeatureInputs
from fmn.suggest.request import Request, Task
from fmn.suggest.request.ignores import find_ignored_related

_RECENT_SEARCHES, _MAX_IGNORES = 5, 3


class _Responses(NamedTuple):
    """Each is keyed by normalized query."""

    next_users: Mapping[str, int]
    click_ratios: Mapping[str, float]
    ignore_weights: Mapping[str, float]


def _find_responses(inputs: FeatureInputs) -> _Responses | None:
    artifacts, request, _ = inputs
    if not (request.normalized_query or request.ignored_ranks or request.task is Task.RELATED):
        return None
    query = request.topic.pool_query
    click_ratios = artifacts.click_through[query] if request.task is Task.RELATED else {}
    responses = artifacts.pool.next_queries[query], click_ratios, _weigh_ignores(request)
    return _Responses(*responses) if any(responses) else None


def _weigh_ignores(request: Request) -> dict[str, float]:
    ranks = request.ignored_ranks
    if request.task is Task.RELATED:
        other_searches = [
            event
            for event in request.history.events[-_RECENT_SEARCHES:]
            if event.normalized_query != request.normalized_query
        ]
        recent_ranks = find_ignored_related(other_searches, request.history)
        ranks = ranks | {q: [*r, *ranks.get(q, ())] for q, r in recent_ranks.items()}
    return {q: min(sum(1 / rank for rank in r), _MAX_IGNORES) for q, r in ranks.items()}


GROUP = CandidateGroup[_Responses](
    "Responses to the input",
    _find_responses,
    [
        Feature(
            "followers",
            "Log count of users who searched for the candidate right after the current query.",
            lambda s, c: log1p(s.next_users.get(c.normalized_query, 0)),
        ),
        Feature(
            "click_through",
            "Log ratio of the users who took it as a related search for the current query, to the "
            "number that its ranks explain.",
            lambda s, c: s.click_ratios.get(c.normalized_query, 0),
        ),
        Feature(
            "ignored",
            "Times that the user ignored it since last taking it, each divided by its rank, at "
            "most 3: for the same input, or as a related search in the last 5 searches.",
            lambda s, c: s.ignore_weights.get(c.normalized_query, 0),
        ),
    ],
)
