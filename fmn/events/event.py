"""A search event and its actions: the unit of history, of the API and of the event log."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property, partial
from operator import attrgetter
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fmn import text
from fmn.events.scope import ScopeName

MAX_ACTIONS = 200
"""The maximum number of results, and of suggestions, in one event, also after merging."""
MAX_PROFILE_FIELDS = 32
MIN_YEAR, MAX_YEAR = 1970, 2199
"""The range of the times that a caller may give."""


def ensure_timezone(time: datetime) -> datetime:
    """Return `time`, interpreted as UTC if it has no time zone."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


AwareDatetime = Annotated[datetime, AfterValidator(ensure_timezone)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Result(_Record):
    """A displayed search result, with its click, its dwell time in seconds and its category."""

    id: str | None = None
    title: str | None = None
    clicked: bool = False
    dwell_s: float | None = None
    category: str | None = None

    @property
    def identity(self) -> str | None:
        return self.id or self.title

    def merge_updates(self, update: Self) -> Self:
        """Merge a later `update` of this result, keeping any click and the longest dwell time."""
        dwell_times = [result.dwell_s for result in (self, update) if result.dwell_s is not None]
        return type(self)(
            id=update.id or self.id,
            title=update.title or self.title,
            clicked=self.clicked or update.clicked,
            dwell_s=max(dwell_times, default=None),
            category=update.category or self.category,
        )


class ShownSuggestion(_Record):
    """A displayed suggestion, and whether it was clicked."""

    text: str
    clicked: bool = False

    @property
    def identity(self) -> str:
        return text.normalize_query(self.text)

    def merge_updates(self, update: Self) -> Self:
        """Merge a later `update` of this suggestion, keeping any click."""
        return update if update.clicked else self


class CompletionList(_Record):
    """The completions of `prefix` that were visible before a search, in display order.

    Unlike `Event.suggestions`, they precede the query, and say nothing about the next one.
    """

    prefix: str = ""
    request_id: str | None = None
    shown: tuple[ShownSuggestion, ...] = ()

    @property
    def has_click(self) -> bool:
        return any(completion.clicked for completion in self.shown)


class Event(_Record):
    """One search: the ids, time and query, with the displayed results and suggestions."""

    user: str = ""
    time: AwareDatetime = Field(default_factory=partial(datetime.now, UTC))
    query: str
    anonymous_id: str | None = None
    session_id: str | None = None
    address: str | None = None
    request_id: str | None = None
    scope: ScopeName = None
    results: tuple[Result, ...] = ()
    result_count: int | None = None
    converted: bool = False
    suggestions: tuple[ShownSuggestion, ...] = ()
    completions: CompletionList | None = None
    profile: dict[str, str] = Field(default_factory=dict)

    @cached_property
    def normalized_query(self) -> str:
        return text.normalize_query(self.query)

    @cached_property
    def timestamp(self) -> float:
        return self.time.timestamp()

    @cached_property
    def clicked_ids(self) -> frozenset[str]:
        return frozenset(result.id for result in self.results if result.clicked and result.id)

    def merge_updates(self, *updates: Event) -> Event:
        """Merge later `updates` of this search into it. No click is undone, so retries are safe."""
        versions = self, *updates
        result_counts = [event.result_count for event in versions if event.result_count is not None]
        profile = {name: value for event in versions for name, value in event.profile.items()}
        latest_ids = {
            field: next(filter(None, map(attrgetter(field), reversed(versions))), None)
            for field in ("anonymous_id", "session_id", "address", "request_id", "scope")
        }
        # Lists for different prefixes cannot be combined, so the first with a click is kept whole.
        completion_lists = [event.completions for event in versions if event.completions]
        return Event(
            user=self.user,
            time=self.time,
            query=self.query,
            **latest_ids,
            results=_merge_actions(result for event in versions for result in event.results),
            result_count=max(result_counts, default=None),
            converted=any(event.converted for event in versions),
            suggestions=_merge_actions(item for event in versions for item in event.suggestions),
            completions=max(completion_lists, key=attrgetter("has_click"), default=None),
            profile=dict(list(profile.items())[-MAX_PROFILE_FIELDS:]),
        )


def _merge_actions[Action: (Result, ShownSuggestion)](
    actions: Iterable[Action],
) -> tuple[Action, ...]:
    """Merge `actions` by identity, in display order.

    Beyond MAX_ACTIONS, the last unclicked actions are dropped.
    """
    merged: dict[str | None, Action] = {}
    for action in actions:
        existing = merged.get(identity := action.identity)
        merged[identity] = existing.merge_updates(action) if existing else action
    retained = set(sorted(merged, key=lambda identity: not merged[identity].clicked)[:MAX_ACTIONS])
    return tuple(action for identity, action in merged.items() if identity in retained)
