"""The part of a request that depends on its user and time, and not on what is being typed."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from fmn import text
from fmn.events.repeats import RepeatMerger
from fmn.events.search import HistorySnapshot, Search, estimate_text_cost
from fmn.events.session_gap import SessionGap
from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.request.result_titles import ResultTitleFiller
from fmn.suggest.request.user_history import UserHistory

MAX_HISTORY_TEXT_COST = 40_000
"""The most `estimate_text_cost` that the distinct queries of one request's history may sum to.
It bounds the time for segmenting and romanizing a history that no cache holds yet."""
_IDLE_STEP_SECONDS = 20
"""A completion's time since the last search is rounded up to a multiple of this, so that
consecutive keystrokes have the same context."""


@dataclass(frozen=True)
class UserContext:
    """What one user has done up to a request."""

    current_search: Search | None
    """The search that is being answered. For a completion it is the session's last, if any."""
    history: UserHistory
    """The searches in the request's scope. Ends with the current search."""
    earlier_searches: Sequence[Search]
    """Those before the current one, in every scope."""
    stored_events: Sequence[Search]
    """All the user's events. Unlike in `history`, repeats of a search are not merged."""
    other_scope_queries: frozenset[str]
    """The user's queries from outside the request's scope, which `history` lacks."""

    @cached_property
    def events_by_prefix(self) -> dict[str, list[Search]]:
        """The events that report a list of completions, by its normalized prefix."""
        events: dict[str, list[Search]] = {}
        for event in filter(attrgetter("completions"), self.stored_events):
            if event.completions:
                events.setdefault(text.normalize_query(event.completions.prefix), []).append(event)
        return events


class ContextBuilder:
    """Builds contexts for `artifacts`, from histories that are oldest first."""

    def __init__(self, artifacts: ReleaseArtifacts, session_gap: SessionGap) -> None:
        self._session_gap, self._repeat_merger = session_gap, RepeatMerger(session_gap)
        self._title_filler = artifacts.products and ResultTitleFiller(artifacts.products.get_title)
        self._identity = object()  # a snapshot that held `self` would keep the release loaded
        self._empty_context = self._build_context((), [], 0, False, None)

    def build_for_query(
        self, query: str, history: HistorySnapshot, at: datetime, scope: str | None
    ) -> UserContext:
        """Return the context in which the user with `history` searches for `query` in `scope`."""
        timestamp, normalized_query = at.timestamp(), text.normalize_query(query)
        events = self._select_events(history, _count_events_until(history, timestamp))
        # A site may ask before it has posted the search, or after. Both mean the same.
        is_posted = (
            self._is_in_session(events, timestamp)
            and events[-1].normalized_query == normalized_query
        )
        if normalized_query and not is_posted:
            events.append(Search.from_query(query, timestamp))
        return self._build_context(history, events, timestamp, bool(normalized_query), scope)

    def build_for_keystroke(
        self, history: HistorySnapshot, at: datetime, scope: str | None
    ) -> UserContext:
        """Return the context in which the user with `history` types in `scope` at the time `at`."""
        event_count, timestamp = self._round_time(history, at)
        if not event_count:
            return self._empty_context
        key = self._identity, scope, event_count, timestamp
        if (derived := history.derived) is None or derived[0] != key:
            events = self._select_events(history, event_count)
            has_query = self._is_in_session(events, timestamp) and scope in (None, events[-1].scope)
            derived = key, self._build_context(history, events, timestamp, has_query, scope)
            history.derived = derived
        context: UserContext = derived[1]
        return context

    def build_history(self, history: HistorySnapshot, at: datetime) -> UserHistory:
        """Return the part of `history` that a request at the time `at` sees."""
        events = self._select_events(history, _count_events_until(history, at.timestamp()))
        return UserHistory(events, at.timestamp(), self._session_gap)

    def _round_time(self, history: HistorySnapshot, at: datetime) -> tuple[int, float]:
        """Return how many events of `history` precede `at`, and the rounded epoch seconds."""
        timestamp = at.timestamp()
        if not (event_count := _count_events_until(history, timestamp)):
            return 0, timestamp
        last_timestamp = history[event_count - 1].timestamp
        idle_seconds = timestamp - last_timestamp
        rounded_seconds = math.ceil(idle_seconds / _IDLE_STEP_SECONDS) * _IDLE_STEP_SECONDS
        ends_session = self._session_gap.ends_session
        if ends_session(rounded_seconds) != ends_session(idle_seconds):
            return event_count, timestamp
        return event_count, last_timestamp + rounded_seconds

    def _select_events(self, history: HistorySnapshot, event_count: int) -> list[Search]:
        events: Sequence[Search] = history[:event_count]
        if history.text_cost > MAX_HISTORY_TEXT_COST:
            events = _limit_text_cost(events)
        events = self._repeat_merger.merge_repeats(events)
        return self._title_filler.fill_titles(events) if self._title_filler else events

    def _is_in_session(self, events: Sequence[Search], timestamp: float) -> bool:
        return bool(events) and not self._session_gap.ends_session(timestamp - events[-1].timestamp)

    def _build_context(
        self,
        history: Sequence[Search],
        events: list[Search],
        timestamp: float,
        has_current_search: bool,
        scope: str | None,
    ) -> UserContext:
        earlier, current = (events[:-1], events[-1]) if has_current_search else (events, None)
        other_queries = frozenset[str]()
        if scope:
            other_queries = frozenset(e.normalized_query for e in earlier if e.scope != scope)
            events = [event for event in events if event.scope == scope or event is current]
        return UserContext(
            current_search=current,
            history=UserHistory(events, timestamp, self._session_gap),
            earlier_searches=earlier,
            stored_events=list(history),
            other_scope_queries=other_queries,
        )


def _count_events_until(history: Sequence[Search], timestamp: float) -> int:
    if not history or history[-1].timestamp <= timestamp:
        return len(history)
    return bisect_right(history, timestamp, key=attrgetter("timestamp"))


def _limit_text_cost(events: Sequence[Search]) -> Sequence[Search]:
    """Return the latest `events` whose distinct queries fit in MAX_HISTORY_TEXT_COST."""
    seen_queries, total_cost = set[str](), 0
    for index in reversed(range(len(events))):
        if (event := events[index]).normalized_query not in seen_queries:
            seen_queries.add(event.normalized_query)
            total_cost += estimate_text_cost(event.normalized_query)
            if total_cost > MAX_HISTORY_TEXT_COST:
                return events[index + 1 :]
    return events
