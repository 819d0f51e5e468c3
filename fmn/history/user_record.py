"""The stored record of one user key: a header about the id, then its searches, oldest first."""

import math
import secrets
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from operator import attrgetter

from pydantic import BaseModel, Field

from fmn.events.event import Event
from fmn.history.entries import Entry, parse_entries
from fmn.history.store import Change, Record

# These two bound the time that it takes to parse a history.
MAX_HISTORY_BYTES = 512 << 10
MAX_HISTORY_ACTIONS = 6000

CLOCK_TOLERANCE_SECONDS = 5.0
"""The maximum difference between the logged time and the posted time of one search."""

_get_timestamp = attrgetter("timestamp")


class Header(BaseModel):
    """The state of an id. Times are epoch seconds, and event times unless named `*_at`."""

    updated_at: float = -math.inf
    """The header expires `memory.days` after this."""
    erased_at: float = -math.inf
    """The latest erasure. Events up to this time are refused."""
    is_shared_id: bool = False
    """Many people share the id, so it has no history. This flag never expires."""
    search_times: list[float] = Field(default_factory=list)
    """The search times of the latest 24 hours, which are checked against the rate limits."""
    last_keystroke_time: float = -math.inf
    """The time of the latest search that was removed as a keystroke."""
    logins: dict[str, float] = Field(default_factory=dict)
    """The latest login time with each of an account's devices, or of a device's accounts."""
    is_device: bool = False
    """The id is not an account id."""
    has_multiple_accounts: bool = False
    """For a device: its anonymous searches no longer move to any account."""
    owner: str | None = None
    """For a device: the account to which its searches up to `owned_until` belong."""
    owned_until: float = -math.inf


def parse_header(record: Record) -> Header:
    """Return the header of `record`, without reading its searches."""
    return Header.model_validate_json(record.data.partition(b"\n")[0] or b"{}")


class History:
    """A mutable, decoded `record`. Entries with equal times keep their insertion order."""

    def __init__(self, record: Record) -> None:
        self.record, self.header = record, parse_header(record)
        self.entries = parse_entries(record.data.split(b"\n")[1:])

    def add_event(self, event: Event, stored_at: float) -> bool:
        """Insert `event`, or merge it into the entry with the same time and query.

        Return whether it is a new search, rather than an update, a refused event, or a repeat of
        the latest query such as a further page.
        """
        if not self.accepts_timestamp(event.timestamp):
            return False
        for index in self._find_indices(event.timestamp, 0):
            if self.entries[index].normalized_query == event.normalized_query:
                self.entries[index] = self.entries[index].merge_event(event)
                return False
        is_repeat = (
            bool(self.entries) and self.entries[-1].normalized_query == event.normalized_query
        )
        # An erasure may be dated slightly ahead, and must not cover an event that follows it.
        stored_at = max(stored_at, math.nextafter(self.header.erased_at, math.inf))
        insort(self.entries, Entry.from_event(event, stored_at), key=_get_timestamp)
        self.header.updated_at = max(self.header.updated_at, stored_at)
        return not is_repeat

    def add_missing_entries(self, entries: Iterable[Entry]) -> None:
        """Insert those of `entries` that the history lacks, and change none that it has."""
        self.entries += [
            entry
            for entry in entries
            if self.accepts_timestamp(entry.timestamp) and not self._contains_entry(entry)
        ]
        self.entries.sort(key=_get_timestamp)

    def pop_entries(self, until: float) -> list[Entry]:
        """Remove and return the entries dated `until` or earlier."""
        entry_count = bisect_right(self.entries, until, key=_get_timestamp)
        removed, self.entries = self.entries[:entry_count], self.entries[entry_count:]
        return removed

    def accepts_timestamp(self, timestamp: float) -> bool:
        """Return whether a search at `timestamp` may be stored."""
        return timestamp > self.header.erased_at and not self.header.is_shared_id

    def mark_shared(self) -> None:
        """Drop the searches, and accept no more."""
        self.entries, self.header.search_times, self.header.owner = [], [], None
        self.header.is_shared_id = True

    def drop_erased(self, erased_at: float) -> None:
        """Drop the searches that were made or stored at or before `erased_at`."""
        if erased_at > self.header.erased_at:
            self.header.erased_at = erased_at
            self.entries = [
                entry for entry in self.entries if min(entry.timestamp, entry.stored_at) > erased_at
            ]

    def apply_erasure(self, erased_at: float) -> None:
        """Drop the searches, and the header's ids and times, up to `erased_at`."""
        self.drop_erased(erased_at)
        header = self.header
        header.search_times = [
            timestamp for timestamp in header.search_times if timestamp > erased_at
        ]
        header.logins = {key: time for key, time in header.logins.items() if time > erased_at}
        if header.last_keystroke_time <= erased_at:
            header.last_keystroke_time = -math.inf
        if header.owned_until <= erased_at:
            header.owner, header.owned_until = None, -math.inf
        header.updated_at = max(header.updated_at, erased_at)

    def drop_expired(self, stored_before: float) -> None:
        """Drop whatever was stored at or before `stored_before`."""
        self.entries = [entry for entry in self.entries if entry.stored_at > stored_before]
        if self.header.updated_at <= stored_before:
            self.header = Header(**self.header.model_dump(include={"is_shared_id", "is_device"}))

    def trim_entries(self, max_events: int) -> None:
        """Keep `max_events` searches. Past the size limits, compact the oldest, then drop them."""
        del self.entries[:-max_events]
        excess_bytes = sum([len(entry.line) for entry in self.entries]) - MAX_HISTORY_BYTES
        excess_actions = sum([entry.action_count for entry in self.entries]) - MAX_HISTORY_ACTIONS
        for index, entry in enumerate(self.entries):
            if excess_bytes <= 0 and excess_actions <= 0:
                return
            if not entry.is_compact:
                compacted = self.entries[index] = entry.compact_event()
                excess_bytes -= len(entry.line) - len(compacted.line)
                excess_actions -= entry.action_count - compacted.action_count
        while excess_bytes > 0 or excess_actions > 0:
            dropped = self.entries.pop(0)
            excess_bytes -= len(dropped.line)
            excess_actions -= dropped.action_count

    def build_change(self, user_digest: str) -> Change:
        """Return the change that replaces the record of `user_digest` with this history."""
        storage_times = [entry.stored_at for entry in self.entries]
        if self.header.updated_at > -math.inf:
            storage_times.append(self.header.updated_at)
        record = Record()
        if storage_times or self.header.is_shared_id:
            header = self.header.model_dump_json(exclude_defaults=True).encode()
            data = b"\n".join([header, *(entry.line for entry in self.entries)])
            record = Record(secrets.token_bytes(8), data)
        oldest_stored_at = min(storage_times, default=math.inf)
        newest_stored_at = (
            math.inf if self.header.is_shared_id else max(storage_times, default=math.inf)
        )
        return Change(user_digest, self.record.version, record, oldest_stored_at, newest_stored_at)

    def _contains_entry(self, entry: Entry) -> bool:
        indices = self._find_indices(entry.timestamp, CLOCK_TOLERANCE_SECONDS)
        return any(
            self.entries[index].normalized_query == entry.normalized_query for index in indices
        )

    def _find_indices(self, timestamp: float, tolerance: float) -> range:
        start = bisect_left(self.entries, timestamp - tolerance, key=_get_timestamp)
        return range(start, bisect_right(self.entries, timestamp + tolerance, key=_get_timestamp))
