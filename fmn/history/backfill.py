"""Backfills the histories from the sessions table, to personalize from the first request."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from fmn.events.event import Event
from fmn.events.identity import SPACE_SEPARATOR
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.history import open_histories
from fmn.history.entries import Entry
from fmn.history.erasures import read_erasures, select_newer_erasures
from fmn.history.store import Store, hash_user_key
from fmn.settings import Settings
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn.text import normalize_query
from fmn_schemas.sessions import LogSummary


def backfill_histories(output_directory: OutputLayout, settings: Settings) -> int:
    """Store the unexpired searches of the sessions table, and return the count of their users.

    The table is in `output_directory`, and `settings.memory` selects the store and the limits.
    A search's storage time is its event time plus a fixed offset, so a repeated backfill neither
    extends its retention nor restores it after it has expired.
    """
    retention_seconds = settings.memory.retention_seconds
    erasures = read_erasures(output_directory, settings.memory)
    user_count = 0

    def read_events(row_filter: pc.Expression) -> Iterator[Event]:
        nonlocal user_count
        for rows in read_rows_by_user(output_directory.sessions, row_filter):
            if (erased_at := erasures.get(hash_user_key(rows[0]["user"]))) is not None:
                rows = [row for row in rows if row["time"].timestamp() > erased_at]
            user_count += bool(rows)
            yield from map(parse_event_row, rows[-settings.memory.max_events :])

    with closing(open_histories(output_directory, settings.memory)) as histories:
        offset_seconds = _compute_time_offset(
            histories.store, LogSummary.read(output_directory.sessions), retention_seconds
        )
        now = time.time()
        is_unexpired = pc.field("time") > datetime.fromtimestamp(
            now - retention_seconds - offset_seconds, UTC
        )
        # Remove first, so that the backfill restores a device's search that matches by chance.
        histories.remove_from_devices(
            _AccountSearches(output_directory.sessions, is_unexpired).contains_entry
        )
        histories.backfill_events(
            read_events(is_unexpired), lambda event: min(event.timestamp + offset_seconds, now)
        )
        # A user may have been erased meanwhile, and no service may be maintaining this store.
        if recent_erasures := select_newer_erasures(
            read_erasures(output_directory, settings.memory), erasures
        ):
            histories.erase_users(recent_erasures)
            histories.store.purge_deleted()
        histories.delete_expired()
    return user_count


class _AccountSearches:
    """The searches that the rows of `sessions` which pass `row_filter` attribute to accounts.

    They include a device's searches before a login that only the site's own log shows.
    """

    def __init__(self, sessions: StoragePath, row_filter: pc.Expression) -> None:
        self._sessions = sessions
        self._row_filter = row_filter & ~pc.match_substring(pc.field("user"), SPACE_SEPARATOR)

    def contains_entry(self, entry: Entry) -> bool:
        """Return whether an account has a search with the time and query of `entry`."""
        entry_hash = hash((entry.timestamp, entry.normalized_query))
        index = self._sorted_hashes.searchsorted(entry_hash)
        return entry_hash in self._sorted_hashes[index : index + 1]

    @cached_property
    def _sorted_hashes(self) -> NDArray[np.int64]:
        batches = open_dataset(self._sessions).to_batches(["time", "text"], filter=self._row_filter)
        rows = (row for batch in batches for row in batch.to_pylist())
        hashes = (hash((row["time"].timestamp(), normalize_query(row["text"]))) for row in rows)
        return np.sort(np.fromiter(hashes, np.int64))


def _compute_time_offset(store: Store, log_summary: LogSummary, retention_seconds: float) -> float:
    """Return the seconds to add to the times of `log_summary`: zero, except for an archive.

    An archive ended more than `retention_seconds` before `store` was created, and is shifted to
    end at that creation. Logs that overlap in time count as one, so the offset never grows.
    """
    start, end = log_summary.first_time.timestamp(), log_summary.last_time.timestamp()
    disjoint_ranges = []
    for loaded_start, loaded_end in json.loads(store.read_metadata("loaded_ranges") or "[]"):
        if loaded_start <= end and start <= loaded_end:
            start, end = min(start, loaded_start), max(end, loaded_end)
        else:
            disjoint_ranges.append((loaded_start, loaded_end))
    store.write_metadata("loaded_ranges", json.dumps([*disjoint_ranges, (start, end)]).encode())
    age_seconds = float(store.read_metadata("created_at") or 0) - end
    return age_seconds if age_seconds > retention_seconds else 0.0
