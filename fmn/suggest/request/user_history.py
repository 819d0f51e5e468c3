"""Statistics of one user's history at the time of a request."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from operator import attrgetter

import numpy as np

from fmn import text
from fmn.events.search import Search
from fmn.events.session_gap import SessionGap
from fmn.text.lines import find_lines
from fmn.typing import FloatArray, IntArray

HOUR_SECONDS, DAY_SECONDS = 3600.0, 86_400.0
_MIN_LIFT, _MIN_NEIGHBOR_COUNT = 3, 2


class UserHistory:
    """E `events`, oldest first and none later than `timestamp`. They hold Q distinct queries.

    An array of length Q + 1 ends in a zero, which is what the index ABSENT reads.
    """

    def __init__(self, events: Sequence[Search], timestamp: float, session_gap: SessionGap) -> None:
        self.events, self.timestamp = events, timestamp
        query_index = defaultdict[str, int](count().__next__)
        event_queries = map(attrgetter("normalized_query"), events)
        self.event_query_indices = np.fromiter(
            map(query_index.__getitem__, event_queries), np.int64
        )  # [E]
        self.queries, self.query_index = list(query_index), dict(query_index)
        """In the order in which they were first searched."""
        self.last_event_indices = np.zeros(len(query_index), np.int64)  # [Q]
        np.maximum.at(self.last_event_indices, self.event_query_indices, np.arange(len(events)))
        timestamps = np.fromiter(map(attrgetter("timestamp"), events), float)
        self.ages: FloatArray = timestamp - timestamps  # [E], in seconds
        idle_seconds = self.ages.copy()  # after each event; after the last, until the request
        idle_seconds[:-1] -= self.ages[1:]
        self.ends_session = session_gap.ends_session(idle_seconds)  # [E]
        self.sessions_ago: IntArray = self.ends_session[::-1].cumsum()[::-1]  # [E]
        self.session = events[int(np.count_nonzero(self.sessions_ago)) :]
        self.recency = np.exp2(self.ages / (-14 * DAY_SECONDS))  # [E]
        self._event_indices: dict[str, list[int]] = {}

    def get_last_event(self, query_index: int) -> Search:
        """Return the latest search for the query at `query_index`."""
        return self.events[self.last_event_indices.item(query_index)]

    def sum_by_query(self, event_weights: FloatArray) -> FloatArray:
        """Sum `event_weights`, [E], over the events of each query: [Q + 1]."""
        sums = np.bincount(self.event_query_indices, event_weights, len(self.queries) + 1)
        return sums.astype(np.float64, copy=False)

    @cached_property
    def counts(self) -> list[int]:
        """How often each query was searched: [Q]."""
        return list(np.bincount(self.event_query_indices).tolist())

    @property
    def frecency(self) -> FloatArray:
        """How often and how recently each query was searched: [Q + 1]."""
        return self.sum_by_query(self.recency)

    @cached_property
    def previous_occurrences(self) -> IntArray:
        """For each event, the index of the last earlier one with the same query, or -1: [E]."""
        narrow_type = np.min_scalar_type(len(self.queries))  # NumPy has a radix sort for 16 bits
        order = self.event_query_indices.astype(narrow_type).argsort(kind="stable")
        sorted_queries = self.event_query_indices[order]
        previous = np.full(len(order), -1)
        previous[order[1:]] = np.where(sorted_queries[1:] == sorted_queries[:-1], order[:-1], -1)
        return previous

    def find_events(self, normalized_query: str) -> list[int]:
        """Return the indices of the events that searched for `normalized_query`."""
        if normalized_query not in self._event_indices:
            matches = self.event_query_indices == self.query_index.get(normalized_query, -1)
            self._event_indices[normalized_query] = matches.nonzero()[0].tolist()
        return self._event_indices[normalized_query]

    def weight_neighbors(self, normalized_query: str, offset: int) -> FloatArray:
        """Weight by recency each event that came `offset` after the query in one session: [E]."""
        weights = np.zeros(len(self.events))
        for index in self._list_neighbors(normalized_query, offset):
            weights[index] = 0.5 ** (self.ages.item(index) / (30 * DAY_SECONDS))
        return weights

    def find_associated_queries(self, normalized_query: str) -> list[int]:
        """Return the indices of the queries that this user's behavior links to `normalized_query`.

        They led to a result that its latest search did, or were next to it in several sessions, and
        far more often than the user's habit of searching for them explains.
        """
        if not (event_indices := self.find_events(normalized_query)):
            return []
        neighbors = {
            *self._list_neighbors(normalized_query, 1),
            *self._list_neighbors(normalized_query, -1),
        }
        neighbor_counts = Counter(map(self.event_query_indices.item, neighbors))
        min_fraction = _MIN_LIFT * 2 * len(event_indices) / len(self.events)
        indices = {
            index
            for index, neighbor_count in neighbor_counts.items()
            if neighbor_count >= _MIN_NEIGHBOR_COUNT
            and neighbor_count >= min_fraction * self.counts[index]
        }
        if clicked_ids := self.events[event_indices[-1]].clicked_ids:
            last_events = map(self.events.__getitem__, self.last_event_indices.tolist())
            indices |= {
                self.query_index[event.normalized_query]
                for event in filter(attrgetter("results"), last_events)
                for result in event.results
                if result.id in clicked_ids and result.clicked
            }
        return sorted(indices)

    def _list_neighbors(self, normalized_query: str, offset: int) -> list[int]:
        """Return the indices of the events that came `offset` after the query in one session."""
        sessions_ago = self.sessions_ago.data
        return [
            index + offset
            for index in self.find_events(normalized_query)
            if 0 <= index + offset < len(self.events)
            and sessions_ago[index + offset] == sessions_ago[index]
        ]

    def count_phrase(self, normalized_phrase: str) -> int:
        """Return how often the user's distinct queries have `normalized_phrase` as whole words."""
        if not self.queries:
            return 0
        start, end = _get_separator(normalized_phrase[:1]), _get_separator(normalized_phrase[-1:])
        return self._joined_queries.count(start + normalized_phrase + end)

    def find_queries_with_prefix(self, typed: str) -> list[int]:
        """Return the indices of the queries with a word that starts `typed`, the latest first."""
        indices = find_lines(self._joined_queries, _get_separator(typed[:1]) + typed)
        return sorted(indices, key=self.last_event_indices.item, reverse=True)

    @cached_property
    def _joined_queries(self) -> str:
        """The distinct queries, each on a line between spaces, for substring search."""
        return "\n " + " \n ".join(self.queries) + " "


def _get_separator(character: str) -> str:
    """Return what separates a word with `character` at its edge from the next. Chinese has none."""
    return "" if text.has_chinese(character) else " "
