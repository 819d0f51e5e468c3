"""Derives the feedback items of the network's memory from searches, for training and serving."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import chain, islice, pairwise
from operator import attrgetter
from typing import NamedTuple

from fmn import text
from fmn.caches import cache_text
from fmn.events.search import ResultRecord, Search
from fmn.events.session_gap import SessionGap
from fmn.settings.training import TripleSettings

# Limits per search, so that one page of results and suggestions cannot evict the whole memory.
MAX_ITEMS_PER_KIND = 3
MAX_PROFILE_ITEMS = 8
SATISFIED_DWELL_S = 30.0
# The signal of an ignored suggestion at the top of its list. It halves with each rank, so a whole
# list weighs less than half of a typed query.
IGNORED_SIGNAL = -0.25
# The encoder reads only the first words, and segmenting a long text would delay a request.
MAX_ACTION_LENGTH, MAX_CHINESE_ACTION_LENGTH = 200, 48
# Compaction scans at most this many feedback items per slot, which bounds its cost.
_LOOKBACK_PER_SLOT = 4


class FeedbackKind(IntEnum):
    """The type of a feedback item. The values are stored in the triples table."""

    TYPED = 0
    SUGGESTION_CLICKED = 1
    SUGGESTION_IGNORED = 2
    RESULT_CLICKED = 3
    RESULT_SKIPPED = 4
    PROFILE = 5


# The kinds whose action is a query that the user issued, and therefore may repeat.
ISSUED_QUERY_KINDS = (FeedbackKind.TYPED, FeedbackKind.SUGGESTION_CLICKED)


class Feedback(NamedTuple):
    """One memory slot: an `action` taken on `query`, with a `signal` from -1 to 1."""

    query: str
    action: str
    kind: FeedbackKind
    signal: float
    timestamp: float


class FeedbackMemoryBuilder:
    """Builds memories with the limits in `settings`, splitting sessions by `session_gap`."""

    def __init__(self, settings: TripleSettings, session_gap: SessionGap) -> None:
        self._settings, self._session_gap = settings, session_gap

    def build_memory(
        self, earlier_events: Sequence[Search], current_event: Search | None
    ) -> list[Feedback]:
        """Return the memory for predicting the query after `current_event`.

        Profile items come first, then the feedback of `earlier_events` and the result feedback of
        `current_event`, oldest first.
        """
        items = self.build_result_feedback(current_event)[::-1] if current_event else []
        max_items = self._settings.memory_slots * (
            _LOOKBACK_PER_SLOT if self._settings.most_alike else 1
        )
        next_query = current_event.normalized_query if current_event else ""
        for event, previous in pairwise(chain(reversed(earlier_events), [None])):
            if event is None or len(items) >= max_items:
                break
            items += reversed(self.build_query_feedback(event, previous, next_query))
            items += reversed(self.build_result_feedback(event))
            next_query = event.normalized_query
        events = [*earlier_events, current_event] if current_event else earlier_events
        profile_event = next(filter(attrgetter("profile"), reversed(events)), None)
        profile = self.build_profile_feedback(profile_event) if profile_event else []
        items.reverse()
        return [*profile, *map(items.__getitem__, self.select_slot_indices(items))]

    def select_slot_indices(self, items: Sequence[Feedback], start_index: int = 0) -> Sequence[int]:
        """Return the indices in `items[start_index:]` to keep: at most `memory_slots`.

        Items and indices are oldest first. Only the latest `most_alike` duplicates of an item are
        kept, so repeating an action refreshes it and a full memory evicts the least recently used.
        """
        slot_count, max_duplicates = self._settings.memory_slots, self._settings.most_alike
        if not max_duplicates:
            return range(max(start_index, len(items) - slot_count), len(items))
        group_counts: dict[tuple[FeedbackKind, str], int] = {}

        def is_retained(index: int) -> bool:
            group = items[index].kind, _compute_dedup_key(items[index].action)
            group_counts[group] = count = group_counts.get(group, 0) + 1
            return count <= max_duplicates

        indices = range(max(start_index, len(items) - _LOOKBACK_PER_SLOT * slot_count), len(items))
        return list(islice(filter(is_retained, reversed(indices)), slot_count))[::-1]

    def build_result_feedback(self, event: Search) -> list[Feedback]:
        """Return the clicked, then the skipped, results of `event` as feedback.

        They precede the user's next query, so they may be used to predict it.
        """
        if not event.results or "results" not in self._settings.feedback:
            return []
        clicked: list[Feedback] = []
        skipped: list[Feedback] = []
        for result in event.results:
            items = clicked if result.clicked else skipped
            if len(items) < MAX_ITEMS_PER_KIND and (name := _to_action(result.title or result.id)):
                kind = (
                    FeedbackKind.RESULT_CLICKED if result.clicked else FeedbackKind.RESULT_SKIPPED
                )
                items.append(
                    Feedback(
                        event.normalized_query,
                        name,
                        kind,
                        self._compute_signal(result),
                        event.timestamp,
                    )
                )
        return clicked + skipped

    def build_query_feedback(
        self, event: Search, previous: Search | None, next_query: str
    ) -> list[Feedback]:
        """Return the typed query and the suggestions of `event`, which follows `previous`.

        A suggestion that equals `next_query` was taken, even if it was typed.
        Use this only for past searches: a clicked suggestion would leak the next query.
        """
        is_same_session = previous is not None and not self._session_gap.ends_session(
            event.timestamp - previous.timestamp
        )
        source_query = (
            previous.normalized_query if previous and is_same_session else event.normalized_query
        )
        items = [
            Feedback(source_query, event.normalized_query, FeedbackKind.TYPED, 1.0, event.timestamp)
        ]
        if not event.suggestions or "suggestions" not in self._settings.feedback:
            return items
        taken: list[Feedback] = []
        ignored: list[Feedback] = []
        for index, suggestion in enumerate(event.suggestions):
            if suggestion.clicked or suggestion.identity == next_query:
                group, kind, signal = taken, FeedbackKind.SUGGESTION_CLICKED, 1.0
            else:
                signal = IGNORED_SIGNAL / 2**index if "ranks" in self._settings.feedback else -1.0
                group, kind = ignored, FeedbackKind.SUGGESTION_IGNORED
            if len(group) < MAX_ITEMS_PER_KIND and (action := _to_action(suggestion.text)):
                group.append(
                    Feedback(event.normalized_query, action, kind, signal, event.timestamp)
                )
        return items + taken + ignored

    def build_profile_feedback(self, event: Search) -> list[Feedback]:
        """Return the profile attributes of `event` as feedback, for cold-start users.

        These items do not count towards `memory_slots`.
        """
        if not event.profile or "profile" not in self._settings.feedback:
            return []
        return [
            Feedback(name, value, FeedbackKind.PROFILE, 1.0, event.timestamp)
            for attribute in sorted(event.profile.items())[:MAX_PROFILE_ITEMS]
            for name, value in [map(_to_action, attribute)]
        ]

    def _compute_signal(self, result: ResultRecord) -> float:
        """Return -1 for a skipped `result`, or 0.5 to 1 by dwell time for a clicked one."""
        if not result.clicked:
            return -1.0
        if result.dwell_s is None or "dwell" not in self._settings.feedback:
            return 1.0
        return 0.5 + 0.5 * min(result.dwell_s / SATISFIED_DWELL_S, 1.0)


@cache_text(10_000)
def _to_action(raw_text: str | None) -> str:
    """Return `raw_text`, normalized and cut to the length that the encoder reads."""
    action = text.normalize_query(raw_text or "")
    max_length = MAX_CHINESE_ACTION_LENGTH if text.has_chinese(action) else MAX_ACTION_LENGTH
    return action[:max_length].rstrip()


@cache_text(10_000)
def _compute_dedup_key(action: str) -> str:
    """Return a key for `action` that ignores plurals and word order."""
    return " ".join(sorted(map(text.stem_word, action.split())))
