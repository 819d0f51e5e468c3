"""Removes keystrokes from a history as searches are written to it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from itertools import filterfalse
from operator import attrgetter

from fmn.events.keystrokes import (
    MAX_KEYSTROKE_GAP_SECONDS,
    MAX_LOOKAHEAD,
    TypedQuery,
    find_keystrokes,
)
from fmn.history.entries import Entry
from fmn.history.user_record import History

_WINDOW_SECONDS = 2 * MAX_KEYSTROKE_GAP_SECONDS
_WINDOW_ENTRIES = 2 * MAX_LOOKAHEAD
# The `PendingEvent.counted_time` of an event with a time, one without, and a restored one.
_COUNTED_TIME_GETTERS: Sequence[Callable[[Entry], float]] = (
    lambda entry: entry.timestamp,
    lambda entry: entry.stored_at,
    lambda entry: entry.timestamp // 1,
)


def drop_keystrokes(history: History, timestamp: float, new_search_times: list[float]) -> None:
    """Remove the keystrokes near `timestamp` from `history`, and from the counts of its rates.

    `new_search_times` holds the counted times that the header does not have yet. Only a fixed
    number of entries is parsed, whatever the length of `history`.
    """
    header, window = history.header, _find_window(history, timestamp)
    if len(entries := history.entries[window]) < 2:
        return
    is_typing = abs(timestamp - header.last_keystroke_time) <= _WINDOW_SECONDS
    if not (keystrokes := find_keystrokes([entry.typed_query for entry in entries], is_typing)):
        return
    kept_entries = [entry for entry in entries if entry.typed_query not in keystrokes]
    history.entries[window] = kept_entries
    header.last_keystroke_time = max(header.last_keystroke_time, max(keystrokes).timestamp)
    dropped_times = set[float]()
    for get_time in _COUNTED_TIME_GETTERS:
        dropped_times |= set(map(get_time, entries)) - set(map(get_time, kept_entries))
    for times in (header.search_times, new_search_times):
        times[:] = filterfalse(dropped_times.__contains__, times)


def find_missing_searches(history: History, searches: Collection[TypedQuery]) -> set[TypedQuery]:
    """Return those of `searches`, given without clicks, for which `history` has no entry."""
    timestamps = {search.timestamp for search in searches}
    return set(searches) - {
        TypedQuery(entry.timestamp, entry.normalized_query)
        for entry in history.entries
        if entry.timestamp in timestamps
    }


def _find_window(history: History, timestamp: float) -> slice:
    """Return the slice of `history.entries` that can be in a burst with a search at `timestamp`."""
    start, middle, stop = (
        bisect_right(history.entries, timestamp + offset, key=attrgetter("timestamp"))
        for offset in (-_WINDOW_SECONDS, 0, _WINDOW_SECONDS)
    )
    return slice(max(start, middle - _WINDOW_ENTRIES), min(stop, middle + MAX_LOOKAHEAD))
