"""An optimistic transaction over a few users' histories."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fmn.events.event import Event
from fmn.events.identity import IdSpace, get_id_space, resolve_user_key
from fmn.history.entries import Entry
from fmn.history.keystrokes import drop_keystrokes
from fmn.history.linking import get_login_device, get_owner, record_login
from fmn.history.shared_ids import detect_shared_id
from fmn.history.store import Record, Store, hash_user_key
from fmn.history.user_record import History
from fmn.settings.ingestion import SessionSettings

logger = logging.getLogger(__name__)


class PendingEvent(NamedTuple):
    """A posted `event`, and the epoch seconds by which it expires and counts towards a rate."""

    event: Event
    stored_at: float
    counted_time: float


def list_user_keys(event: Event) -> list[str]:
    """Return the user key of `event`, then its device's key if it is a login."""
    ids = event.user, event.anonymous_id, event.session_id
    return [key for key in (resolve_user_key(*ids), get_login_device(*ids)) if key]


class Transaction:
    """Reads histories from `store` through `decode`, edits them, and commits the changed ones."""

    def __init__(self, store: Store, decode: Callable[[str, Record], History]) -> None:
        self._store, self._decode = store, decode
        self._now = time.time()
        self._histories: dict[str, History] = {}

    def load_histories(self, user_digests: Iterable[str]) -> list[History]:
        """Return the histories of `user_digests`, fetching the missing ones in one request."""
        digests = list(user_digests)
        if missing_digests := list(set(digests) - self._histories.keys()):
            for user_digest, record in zip(
                missing_digests, self._store.read_records(missing_digests), strict=True
            ):
                self._histories[user_digest] = self._decode(user_digest, record)
        return [self._histories[user_digest] for user_digest in digests]

    def add_logged_events(self, events: Iterable[tuple[Event, float]]) -> None:
        """Add each `(event, stored_at)` that the histories lack."""
        entries: dict[History, list[Entry]] = defaultdict(list)
        for event, stored_at in events:
            entries[self._link_event(event)].append(Entry.from_event(event, stored_at))
        for history, logged_entries in entries.items():
            history.add_missing_entries(logged_entries)

    def add_posted_events(
        self,
        pending_events: Iterable[PendingEvent],
        limits: SessionSettings,
        move_searches: bool = True,
    ) -> None:
        """Add `pending_events`, and mark the ids that exceed `limits` as shared."""
        search_times: dict[History, list[float]] = defaultdict(list)
        for event, stored_at, counted_time in pending_events:
            # Check a device before its login, which would move the searches of all who share it.
            for device in map(self._get_history, list_user_keys(event)[1:]):
                if device in search_times:
                    _enforce_limits(device, search_times.pop(device), limits)
            history = self._link_event(event, move_searches)
            if history.add_event(event, stored_at):
                search_times[history].append(counted_time)
            drop_keystrokes(history, event.timestamp, search_times[history])
        for history in self._histories.values():
            _enforce_limits(history, search_times[history], limits)

    def commit(self, max_events: int) -> bool:
        """Trim to `max_events` and store. Return False if another writer committed first."""
        changes = []
        for user_digest, history in self._histories.items():
            history.trim_entries(max_events)
            change = history.build_change(user_digest)
            if change.record.data != history.record.data:
                changes.append(change)
        return not changes or self._store.commit_changes(changes)

    def _get_history(self, user_key: str) -> History:
        """Return the history of `user_key`."""
        [history] = self.load_histories([hash_user_key(user_key)])
        history.header.is_device = get_id_space(user_key) is not IdSpace.ACCOUNT
        return history

    def _link_event(self, event: Event, move_searches: bool = True) -> History:
        """Record `event` as a login if it is one, and return the history that it belongs to.

        Unless `move_searches`, the searches that would move to an account are discarded.
        """
        user_key, *device_keys = list_user_keys(event)
        history = self._get_history(user_key)
        if not history.accepts_timestamp(event.timestamp):
            return history
        for device_key in device_keys:
            device = self._get_history(device_key)
            moved_entries = record_login(user_key, history, device_key, device, event.timestamp)
            history.add_missing_entries(moved_entries if move_searches else [])
            history.header.updated_at = device.header.updated_at = self._now
        if owner := get_owner(history, event.timestamp):
            return self._get_history(owner) if move_searches else History(Record())
        return history


def _enforce_limits(history: History, new_times: list[float], limits: SessionSettings) -> None:
    """Count the searches at `new_times`, and mark `history` as shared if it exceeds `limits`."""
    if not history.header.is_shared_id and detect_shared_id(history.header, new_times, limits):
        logger.warning("An id exceeds the `sessions` limits, so it is shared and gets no history.")
        history.mark_shared()
