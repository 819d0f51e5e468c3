"""Reads and writes users' histories, with a cache of parsed searches."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, filterfalse
from operator import attrgetter

from cachetools import LRUCache

from fmn.caches import register_text_cache
from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.events.search import HistorySnapshot
from fmn.history.entries import Entry
from fmn.history.parsed_history import ParsedHistory, parse_history
from fmn.history.store import (
    WRITE_TIMEOUT_SECONDS,
    HistoryUnavailableError,
    Record,
    Store,
    hash_user_key,
)
from fmn.history.transaction import PendingEvent, Transaction, list_user_keys
from fmn.history.user_record import Header, History, parse_header
from fmn.settings.history import MemorySettings
from fmn.settings.ingestion import SessionSettings

MAX_USERS_PER_TRANSACTION = 32
"""Bounds the RAM of a batch, and the time for which it holds the database."""

_MAX_EVENTS_PER_TRANSACTION = 2000
_MAX_POLLED_BYTES = 128 << 10  # Parsing such a record takes a few milliseconds.
_CACHE_BYTES = 5 << 20  # Bytes of JSON. The parsed searches take about 4 times as much RAM.
_SNAPSHOT_OVERHEAD_BYTES = 1000  # For what is derived from a snapshot, on the same scale.


class EventHistories:
    """The histories in `store`. Safe to use from several threads and processes at once.

    `get_erasure_time` maps a user's digest to the epoch seconds of the latest erasure. It is
    consulted at every access, so a store that is restored from a snapshot serves nothing erased.
    """

    def __init__(
        self, store: Store, settings: MemorySettings, get_erasure_time: Callable[[str], float]
    ) -> None:
        self.store = store
        self._settings = settings
        self._get_erasure_time = get_erasure_time
        self._cache: LRUCache[str, ParsedHistory] = LRUCache(_CACHE_BYTES, _estimate_size)
        self._cache_lock = threading.Lock()
        register_text_cache(self)

    def read_history(self, user_key: str) -> Sequence[Event]:
        """Return the events of `user_key`, oldest first, each with that key as its `user`."""
        user_key = resolve_user_key(user_key) or ""
        user_digest = hash_user_key(user_key)
        entries = self._read_entries(user_digest, *self.store.read_records([user_digest]))
        return tuple(entry.parse_event(user_key) for entry in entries)

    def read_snapshot(self, user_key: str) -> HistorySnapshot:
        """Return what ranking reads of `read_history`. It is cached until the history changes."""
        user_key = resolve_user_key(user_key) or ""
        user_digest = hash_user_key(user_key)
        cached, erased_at = self._get_cached_history(user_digest)
        if cached and cached.version == self.store.read_version(user_digest):
            return cached.snapshot
        [record] = self.store.read_records([user_digest])
        return self._parse_snapshot(user_key, record, cached, erased_at)

    async def poll_snapshot(self, user_key: str) -> HistorySnapshot | None:
        """Return the same as `read_snapshot`, or None if that would block the event loop."""
        user_key = resolve_user_key(user_key) or ""
        user_digest = hash_user_key(user_key)
        cached, erased_at = self._get_cached_history(user_digest)
        record = await self.store.poll_record(user_digest, cached.version if cached else b"")
        if record is None or len(record.data) > _MAX_POLLED_BYTES:
            return None
        if cached and cached.version == record.version:
            return cached.snapshot
        return self._parse_snapshot(user_key, record, cached, erased_at)

    def write_events(self, events: Iterable[Event], limits: SessionSettings | None = None) -> None:
        """Store posted `events`. One that repeats a user, time and query updates that search.

        An id that exceeds the rates in `limits` permanently loses its history.
        """
        now = time.time()

        def add_events(batch: Sequence[Event], transaction: Transaction) -> None:
            # Events without a `time` arrived together, and count as one search towards the rates.
            pending_events = (
                PendingEvent(
                    event, now, event.timestamp if "time" in event.model_fields_set else now
                )
                for event in batch
            )
            transaction.add_posted_events(pending_events, limits or SessionSettings())

        self._apply_events(sorted(events, key=attrgetter("timestamp")), add_events)

    def restore_events(
        self, events: Iterable[Event], lost_since: float, limits: SessionSettings
    ) -> None:
        """Store `events` again after the database lost its writes from `lost_since` on.

        Workers restore independently, so logins arrive in any order and move no searches.
        """
        now = time.time()

        def add_events(batch: Sequence[Event], transaction: Transaction) -> None:
            # The log does not show which times were defaults, so each second counts once.
            pending_events = (
                PendingEvent(
                    event, min(max(event.timestamp, lost_since), now), event.timestamp // 1
                )
                for event in batch
            )
            transaction.add_posted_events(pending_events, limits, move_searches=False)

        self._apply_events(events, add_events)

    def backfill_events(
        self, events: Iterable[Event], get_stored_at: Callable[[Event], float]
    ) -> None:
        """Store those of a log's `events` that are missing, as if at `get_stored_at(event)`."""

        def add_events(batch: Sequence[Event], transaction: Transaction) -> None:
            transaction.add_logged_events((event, get_stored_at(event)) for event in batch)

        self._apply_events(events, add_events)

    def read_header(self, user_digest: str) -> Header:
        """Return the stored state of the id whose key has `user_digest`."""
        return parse_header(*self.store.read_records([user_digest]))

    def read_headers(self, user_digests: Iterable[str]) -> dict[str, Header]:
        """Return the stored state of each of `user_digests`, fetched in batches."""
        return {
            user_digest: parse_header(record)
            for batch in batched(user_digests, MAX_USERS_PER_TRANSACTION, strict=False)
            for user_digest, record in zip(batch, self.store.read_records(batch), strict=True)
        }

    def erase_users(self, erasures: Mapping[str, float]) -> None:
        """For each digest in `erasures`, delete what precedes its time, and refuse it later."""

        def erase_history(user_digest: str, history: History) -> None:
            erased_at = erasures[user_digest]
            # A user without a record gets a tombstone, which stops a write that is in flight.
            if history.record.data or erased_at > time.time() - self._settings.retention_seconds:
                history.apply_erasure(erased_at)

        self._edit_histories(erasures, erase_history)

    def delete_expired(self) -> None:
        """Delete the expired searches of users who have not written since."""
        if self.store.claim_expiry_scan():
            expired_digests = self.store.list_user_digests(
                stored_before=time.time() - self._settings.retention_seconds
            )
            self._edit_histories(
                expired_digests, lambda *_: None
            )  # Decoding drops what has expired.

    def remove_from_devices(self, should_remove: Callable[[Entry], bool]) -> None:
        """Remove the entries for which `should_remove` is true from every device's history."""

        def remove_entries(_: str, history: History) -> None:
            if history.header.is_device:
                history.entries = list(filterfalse(should_remove, history.entries))

        self._edit_histories(self.store.list_user_digests(stored_before=math.inf), remove_entries)

    def cache_clear(self) -> None:
        """Drop the parsed searches."""
        with self._cache_lock:
            self._cache.clear()

    def close(self) -> None:
        """Close the store's connections."""
        self.store.close()

    def _get_cached_history(self, user_digest: str) -> tuple[ParsedHistory | None, float]:
        """Return it unless a part was erased or has expired, and the latest erasure's time."""
        erased_at = self._get_erasure_time(user_digest)
        with self._cache_lock:
            cached = self._cache.get(user_digest)
        return cached if cached and cached.is_valid(erased_at) else None, erased_at

    def _parse_snapshot(
        self, user_key: str, record: Record, cached: ParsedHistory | None, erased_at: float
    ) -> HistorySnapshot:
        if not record.version:
            return HistorySnapshot()
        user_digest = hash_user_key(user_key)
        read_entries = partial(self._read_entries, user_digest)
        parsed = parse_history(record, user_key, erased_at, cached, read_entries, self._settings)
        with self._cache_lock:
            self._cache[user_digest] = parsed
        return parsed.snapshot

    def _read_entries(self, user_digest: str, record: Record) -> Sequence[Entry]:
        history = self._decode_record(user_digest, record)
        history.trim_entries(self._settings.max_events)
        return history.entries

    def _decode_record(self, user_digest: str, record: Record) -> History:
        history = History(record)
        history.drop_expired(time.time() - self._settings.retention_seconds)
        history.drop_erased(self._get_erasure_time(user_digest))
        return history

    def _edit_histories(
        self, user_digests: Iterable[str], edit: Callable[[str, History], None]
    ) -> None:
        def edit_batch(batch: Sequence[str], transaction: Transaction) -> None:
            for user_digest, history in zip(batch, transaction.load_histories(batch), strict=True):
                edit(user_digest, history)

        for batch in batched(user_digests, MAX_USERS_PER_TRANSACTION, strict=False):
            self._run_transaction(batch, partial(edit_batch, batch))

    def _apply_events(
        self, events: Iterable[Event], apply: Callable[[Sequence[Event], Transaction], None]
    ) -> None:
        for user_keys, batch in _split_by_user_count(events):
            self._run_transaction(list(map(hash_user_key, user_keys)), partial(apply, batch))

    def _run_transaction(
        self, user_digests: Sequence[str], edit: Callable[[Transaction], None]
    ) -> None:
        timeout_seconds = 5 * WRITE_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            transaction = Transaction(self.store, self._decode_record)
            transaction.load_histories(user_digests)
            edit(transaction)
            if transaction.commit(self._settings.max_events):
                return
            time.sleep(random.uniform(0, 0.01))
        raise HistoryUnavailableError(
            f"Concurrent writes to one user's history prevented a commit for {timeout_seconds} s."
        )


def _estimate_size(history: ParsedHistory) -> int:
    return min(len(history.lines) + _SNAPSHOT_OVERHEAD_BYTES, _CACHE_BYTES)


def _split_by_user_count(events: Iterable[Event]) -> Iterator[tuple[set[str], list[Event]]]:
    """Yield consecutive batches of `events` with their user keys. Skip events without an id."""
    user_keys: set[str] = set()
    batch: list[Event] = []
    for event in events:
        if not (keys := list_user_keys(event)):
            continue
        if (
            len(user_keys.union(keys)) > MAX_USERS_PER_TRANSACTION
            or len(batch) == _MAX_EVENTS_PER_TRANSACTION
        ):
            yield user_keys, batch
            user_keys, batch = set(), []
        user_keys.update(keys)
        batch.append(event)
    if batch:
        yield user_keys, batch
