"""Counts the distinct people who searched for each query, and applies the thresholds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from fmn import text
from fmn.safety.threshold import PrivacyThreshold
from fmn.trends.vote import Vote

HALF_LIFE_SECONDS = 12 * 3600


class QueryCount(NamedTuple):
    """The people who recently searched for one query. Times are epoch seconds of events."""

    display_text: str
    voters: frozenset[str]
    """One id of each person."""
    decayed_count: float
    """The people, each decayed from their latest search to `last_time`."""
    first_time: float
    """When it passed the threshold."""
    last_time: float
    threshold_time: float
    """The latest time from which its searches still pass the threshold."""

    def merge_count(self, other: QueryCount) -> QueryCount:
        """Return this count with that of `other`, which is another form of the same query."""
        last_time = max(self.last_time, other.last_time)
        return self._replace(
            voters=self.voters | other.voters,
            decayed_count=sum(
                count.decayed_count * 2 ** ((count.last_time - last_time) / HALF_LIFE_SECONDS)
                for count in (self, other)
            ),
            first_time=min(self.first_time, other.first_time),
            last_time=last_time,
            threshold_time=max(self.threshold_time, other.threshold_time),
        )


type TrendCounts = Mapping[str | None, Mapping[str, QueryCount]]
"""By scope, where None is the whole site, and then by normalized query."""


def count_trends(
    votes: Iterable[Vote],
    min_vote_count: int,
    get_threshold: Callable[[str | None, str], PrivacyThreshold],
) -> TrendCounts:
    """Count the queries of `votes` that pass `get_threshold(scope, normalized_query)`.

    No threshold is below `min_vote_count`. A query is omitted if no one spelling passes by itself,
    or if it found nothing for most of its people.
    """
    groups: dict[tuple[str | None, str], list[Vote]] = defaultdict(list)
    for vote in votes:
        if query := text.normalize_query(vote.display_text):
            for scope in {None, vote.scope}:
                groups[scope, query].append(vote)
    counts: dict[str | None, dict[str, QueryCount]] = defaultdict(dict)
    for (scope, query), group in groups.items():
        if len(group) >= min_vote_count and (
            count := _count_query(group, get_threshold(scope, query))
        ):
            counts[scope][query] = count
    return counts


def _count_query(votes: list[Vote], threshold: PrivacyThreshold) -> QueryCount | None:
    votes.sort(key=attrgetter("timestamp"))
    voters = _resolve_voters(votes)
    _, weak_weight, account_weight = threshold.weights
    weights, first_times, last_times = dict[str, int](), dict[str, float](), dict[str, float]()
    has_results, voters_by_text = dict[str, bool](), defaultdict[str, set[str]](set)
    for voter, vote in zip(voters, votes, strict=True):
        weights[voter] = account_weight if vote.is_account else weights.get(voter, weak_weight)
        first_times.setdefault(voter, vote.timestamp)
        last_times[voter] = vote.timestamp
        voters_by_text[vote.display_text].add(voter)
        if vote.has_results is not None:
            has_results[voter] = vote.has_results
    if 2 * sum(not value for value in has_results.values()) > len(weights):
        return None
    if not (display_text := _choose_text(voters_by_text, weights, threshold.min_weight)):
        return None

    def find_passing_time(times: Mapping[str, float], is_descending: bool) -> float:
        ordered = sorted(times, key=times.__getitem__, reverse=is_descending)
        totals = zip(ordered, accumulate(map(weights.__getitem__, ordered)), strict=True)
        return next(times[voter] for voter, total in totals if total >= threshold.min_weight)

    last_time = votes[-1].timestamp
    return QueryCount(
        display_text=display_text,
        voters=frozenset(weights),
        decayed_count=sum(2 ** ((t - last_time) / HALF_LIFE_SECONDS) for t in last_times.values()),
        first_time=find_passing_time(first_times, is_descending=False),
        last_time=last_time,
        threshold_time=find_passing_time(last_times, is_descending=True),
    )


def _resolve_voters(votes: Sequence[Vote]) -> Iterator[str]:
    """Yield an id for each of `votes`, the same for those that a chain of shared ids connects."""
    parents: dict[str, str] = {}

    def find_root(digest: str) -> str:
        while (parent := parents.get(digest, digest)) != digest:
            parents[digest] = digest = parents.get(parent, parent)
        return digest

    for ids in map(attrgetter("ids"), votes):
        for digest in ids[1:]:
            parents[find_root(digest)] = find_root(ids[0])
    return (find_root(vote.ids[0]) for vote in votes)


def _choose_text(
    voters_by_text: Mapping[str, set[str]], weights: Mapping[str, int], min_weight: int
) -> str | None:
    """Return the most typed text of the most typed spelling, if that spelling has `min_weight`."""

    def sum_weights(*display_texts: str) -> int:
        voters = set[str]().union(*map(voters_by_text.__getitem__, display_texts))
        return sum(map(weights.__getitem__, voters))

    texts_by_spelling: dict[str, list[str]] = defaultdict(list)
    for display_text in sorted(voters_by_text):
        texts_by_spelling[text.get_spelling(display_text)].append(display_text)
    best_texts = max(texts_by_spelling.values(), key=lambda texts: sum_weights(*texts))
    if sum_weights(*best_texts) < min_weight:
        return None
    # Ties go to the shortest text, then to lower case, so one user's decoration is never chosen.
    return min(best_texts, key=lambda t: (-sum_weights(t), len(t), t != t.lower()))
