"""Merges a user's consecutive searches for one query."""

from collections.abc import Sequence
from itertools import compress, count
from operator import attrgetter, eq

from fmn.caches import IdentityCache
from fmn.events.search import Search
from fmn.events.session_gap import SessionGap


class RepeatMerger:
    """Merges consecutive searches for one query, such as further pages, as the tables do.

    Searches that `session_gap` separates, or in two scopes, stay separate. The same events give the
    same merged object each time, since later caches are keyed by an event's identity.
    """

    def __init__(self, session_gap: SessionGap) -> None:
        self._session_gap = session_gap
        self._merged_runs = IdentityCache[Search, tuple[Sequence[Search], Search]]()

    def merge_repeats(self, events: Sequence[Search]) -> list[Search]:
        """Return `events`, which are oldest first, with each run of repeats as one search."""
        queries = list(map(attrgetter("normalized_query"), events))
        run_starts: dict[int, int] = {}  # by the index of each run's last event
        run_scope = None
        for index in compress(count(1), map(eq, queries, queries[1:], strict=False)):
            previous, event = events[index - 1], events[index]
            run_scope = previous.scope or (run_scope if index - 1 in run_starts else None)
            changes_scope = run_scope and event.scope and run_scope != event.scope
            idle_seconds = event.timestamp - previous.timestamp
            if not (changes_scope or self._session_gap.ends_session(idle_seconds)):
                run_starts[index] = run_starts.pop(index - 1, index - 1)
        searches = list(events)
        for last, first in reversed(run_starts.items()):
            searches[first : last + 1] = [self._merge_run(events[first:last], events[last])]
        return searches

    def _merge_run(self, earlier: Sequence[Search], last: Search) -> Search:
        cached = self._merged_runs.get(last)
        if cached is None or list(map(id, cached[0])) != list(map(id, earlier)):
            cached = earlier, earlier[0].merge_updates(*earlier[1:], last)
            self._merged_runs.set(last, cached)
        return cached[1]
