"""What ranking and training read of an event, as records that are cheap to parse and to keep."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import msgspec
from msgspec import Struct

from fmn import text
from fmn.caches import IdentityCache
from fmn.events.event import Event


class ResultRecord(Struct, frozen=True, gc=False):
    """A `Result`. Its fields are in the order of the Arrow struct."""

    id: str | None = None
    title: str | None = None
    clicked: bool = False
    dwell_s: float | None = None


class SuggestionRecord(Struct, frozen=True, gc=False):
    """A `ShownSuggestion`."""

    text: str
    clicked: bool = False

    @property
    def identity(self) -> str:
        return text.normalize_query(self.text)


class CompletionRecord(Struct, frozen=True, gc=False):
    """A `CompletionList`."""

    prefix: str = ""
    shown: tuple[SuggestionRecord, ...] = ()


class Search(Struct, weakref=True):
    """An `Event` that has been validated. Later steps cache by its identity, so never modify it."""

    normalized_query: str = ""
    timestamp: float = 0
    results: tuple[ResultRecord, ...] = ()
    suggestions: tuple[SuggestionRecord, ...] = ()
    profile: Mapping[str, str] | None = None
    query: str = ""
    user: str = ""
    scope: str | None = None
    result_count: int | None = None
    converted: bool = False
    completions: CompletionRecord | None = None

    @classmethod
    def from_event(cls, event: Event) -> Self:
        """Return the record of `event`. Its `user` is the event's strongest id."""
        search = msgspec.convert(event, cls, from_attributes=True)
        search.user = event.user or event.anonymous_id or event.session_id or ""
        return search

    @classmethod
    def from_query(cls, query: str, timestamp: float = 0) -> Self:
        """Return a search for `query` at `timestamp`, about which nothing else is known."""
        return cls(text.normalize_query(query), timestamp, query=query)

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, UTC)

    @property
    def clicked_ids(self) -> frozenset[str]:
        return frozenset([result.id for result in self.results if result.clicked and result.id])

    def merge_updates(self, *updates: Search) -> Search:
        """Merge later `updates` of this search into it, as `Event.merge_updates` does."""
        first, *later = (
            Event(**msgspec.to_builtins(search) | {"time": search.time, "profile": profile})
            for search in (self, *updates)
            for profile in [search.profile or {}]
        )
        return self.from_event(first.merge_updates(*later))


class HistorySnapshot(tuple[Search, ...]):
    """A user's searches, oldest first. A write or an erasure replaces the whole snapshot."""

    derived: Any = None
    """For a reader's own use, and freed with the snapshot. It must not refer to the snapshot."""

    @cached_property
    def text_cost(self) -> int:
        """The `estimate_text_cost` of the distinct queries."""
        return estimate_text_cost("".join(set(map(attrgetter("normalized_query"), self))))


def estimate_text_cost(queries: str) -> int:
    """Return the relative time for analyzing `queries`. Chinese is segmented and romanized."""
    return len(queries) * (8 if text.has_chinese(queries) else 1)


type UserEvents = Sequence[Event] | HistorySnapshot
"""A user's history, oldest first, as a caller or a store gives it."""

_searches_by_event = IdentityCache[Event, Search]()


def to_snapshot(history: UserEvents) -> HistorySnapshot:
    """Return `history` as records. An event has the same record for as long as it is alive."""
    if isinstance(history, HistorySnapshot):
        return history
    searches = list(map(_searches_by_event.get, history))
    for index, search in enumerate(searches):
        if search is None:
            searches[index] = search = Search.from_event(history[index])
            _searches_by_event.set(history[index], search)
    return HistorySnapshot(filter(None, searches))
