"""Replays the validation slice through the serving code, to build the ranker's training set."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fmn import text
from fmn.evaluation.replay import ReplayRunner
from fmn.evaluation.scoring import build_completion_matcher
from fmn.model.ranking_group import RankingGroup
from fmn.suggest.ranking.learned import get_ranker_name
from fmn.suggest.request import Request, Task
from fmn.suggest.request.prefix import EXACT_MATCH
from fmn.suggest.suggester import Suggester

# These find their target far more often than related searches do, so fewer requests suffice.
_COMPLETION_COUNT, _SESSION_START_COUNT = 24_000, 9_000
_EARLY_FRACTION = 0.7
# Requests also come with no user, or while the history store is down, which no log records.
_ANONYMOUS_FRACTION = 0.2
_MEAN_PREFIX_LENGTH, _MEAN_CHINESE_PREFIX_LENGTH = 6, 2.5


def build_ranking_groups(search_count: int, runner: ReplayRunner) -> Iterator[RankingGroup]:
    """Yield the groups of `runner`, which holds a shard of a sample of `search_count` searches."""
    suggester = runner.create_suggester()
    builder = suggester.request_builder
    for example in runner.iter_examples():
        search, user, history = example.search, example.search.user, example.history
        rng = random.Random(f"{runner.settings.seed} {user} {search.timestamp}")
        is_anonymous = rng.random() < _ANONYMOUS_FRACTION
        if target := example.next_query:
            for events in [[*history, search]] + [[]] * is_anonymous:
                request = builder.build_related(search.query, events, search.time)
                yield from _build_group(suggester, user, request, target)
                if target not in request.history.query_index:
                    yield from _build_group(suggester, user, replace(request, novel=True), target)
        if example.is_typed and rng.random() * search_count < _COMPLETION_COUNT:
            prefix = _sample_prefix(search.query, rng)
            request = builder.build_completion(prefix, () if is_anonymous else history, search.time)
            if request.task is Task.COMPLETION:
                yield from _build_group(suggester, user, request, search.normalized_query)
        # Within a session the empty prefix has the most to learn from, so it is not sampled.
        if example.position > 0 or rng.random() * search_count < _SESSION_START_COUNT:
            # A page may ask as it shows the last results, or when the box gets the focus.
            is_early = example.position > 0 and rng.random() < _EARLY_FRACTION
            request = builder.build_completion(
                "", history, (history[-1] if is_early else search).time
            )
            yield from _build_group(suggester, user, request, search.normalized_query)


def _sample_prefix(query: str, rng: random.Random) -> str:
    """Return the text after a random keystroke of `query`, or "" if it has too few.

    Every keystroke sends a request, so the length must not depend on the query's own, or the ranker
    would learn to prefer short queries.
    """
    mean_length = (
        _MEAN_CHINESE_PREFIX_LENGTH if text.has_chinese(query[:1]) else _MEAN_PREFIX_LENGTH
    )
    length = 1 + int(rng.gammavariate(1.5, (mean_length - 1) / 1.5))
    # After the last keystroke, only an abbreviation is still worth suggesting.
    return query[:length] if length < len(query) or length == len(query) <= 3 else ""


def _build_group(
    suggester: Suggester, user: str, request: Request, target: str
) -> Iterator[RankingGroup]:
    """Yield nothing if `request` has no candidates."""
    # Users do type their last query again, but the log merges that into one search. Left in, it
    # would appear to be the one query that is never completed.
    candidates = [
        candidate
        for candidate in suggester.retrieve_candidates(request)
        if candidate.match_score == EXACT_MATCH
        and candidate.normalized_query != request.normalized_query
    ]
    if candidates:
        is_target: Callable[[str], bool] = target.__eq__
        if request.task is Task.COMPLETION:
            is_target = build_completion_matcher(target, suggester)
        targets = np.array([is_target(candidate.normalized_query) for candidate in candidates])
        ranker, name = suggester.ranker, get_ranker_name(request)
        columns = ranker.learned_rankers[name].columns
        features = ranker.compute_features(request, candidates).take(columns, 1)
        yield RankingGroup(name, user, features.astype(np.float16), targets, target)
