"""A history as a worker caches it. After a write, only the lines that changed are parsed."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fmn.events.search import HistorySnapshot, Search
from fmn.history.entries import Entry, parse_searches
from fmn.history.store import Record
from fmn.settings.history import MemorySettings

_MAX_CHANGED_LINES = 3


class ParsedHistory(NamedTuple):
    """The `snapshot` of the stored `lines` of one `version`, after the erasure at `erased_at`."""

    version: bytes
    erased_at: float
    expires_at: float
    lines: bytes
    snapshot: HistorySnapshot
    is_whole: bool
    """Whether each of its lines has a search."""

    def is_valid(self, erased_at: float) -> bool:
        """Return whether it reflects the erasure at `erased_at`, and has nothing expired."""
        return self.erased_at == erased_at and time.time() < self.expires_at


def parse_history(
    record: Record,
    user_key: str,
    erased_at: float,
    previous: ParsedHistory | None,
    read_entries: Callable[[Record], Sequence[Entry]],
    settings: MemorySettings,
) -> ParsedHistory:
    """Parse the `record` of `user_key`, apart from the searches that a valid `previous` has too.

    Those keep their identity, by which their consumers cache derived values. `read_entries` drops
    what `erased_at` and `settings` exclude from the others.
    """
    header, _, lines = record.data.partition(b"\n")
    known_searches: Sequence[Search] = ()
    offset, expires_at = 0, math.inf
    if previous and previous.is_whole:
        known_indices, offset = find_common_lines(previous.lines, lines)
        known_searches, expires_at = previous.snapshot[known_indices], previous.expires_at
    new_searches, storage_times = parse_searches(lines[offset:], user_key)
    line_count = len(known_searches) + len(new_searches)
    if new_searches and (
        min(storage_times) <= max(time.time() - settings.retention_seconds, erased_at)
        or new_searches[0].timestamp <= erased_at
    ):
        entries = read_entries(Record(record.version, b"%b\n%b" % (header, lines[offset:])))
        remaining_lines = b"\n".join([entry.line for entry in entries])
        new_searches, storage_times = parse_searches(remaining_lines, user_key)
    expires_at = min(expires_at, min(storage_times, default=math.inf) + settings.retention_seconds)
    snapshot = HistorySnapshot([*known_searches, *new_searches][-settings.max_events :])
    is_whole = len(snapshot) == line_count
    return ParsedHistory(record.version, erased_at, expires_at, lines, snapshot, is_whole)


def find_common_lines(old_lines: bytes, new_lines: bytes) -> tuple[slice, int]:
    """Return which of a record's `old_lines` start its `new_lines`, and the offset after them.

    It finds them after the usual writes, which drop the first lines and change or add the last.
    """
    # With a line break before and after each line, no match starts or ends inside one.
    old, new = b"\n%b\n" % old_lines, b"\n%b\n" % new_lines
    start, end = old.find(new[: new.index(b"\n", 1) + 1]), len(old) - 1
    for _ in range(_MAX_CHANGED_LINES + 1):
        if not 0 <= start < end:
            break
        if new.startswith(old[start : end + 1]):
            changed_count = old.count(b"\n", end + 1)
            return slice(old.count(b"\n", 0, start), -changed_count or None), end - start
        end = old.rfind(b"\n", 0, end)
    return slice(0), 0
