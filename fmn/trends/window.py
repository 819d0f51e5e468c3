"""One process's copy of the shared log of votes."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import batched, islice

from fmn import text
from fmn.history import erasures
from fmn.history.store import Store
from fmn.storage.output_layout import OutputLayout
from fmn.trends.vote import ID_LENGTH, STORED_VOTES_RATIO, Vote

_PAGE_SIZE = 2000
# Expired votes are deleted together, so that not every poll writes to the store.
_EXPIRY_INTERVAL_SECONDS = 600
_MAX_CLOCK_SKEW_SECONDS = 120
# An eviction leaves this fraction of the limit, so that not every poll needs one.
_RETAINED_FRACTION = 0.9
_MIN_PROTECTED_USERS = 3


class VoteWindow:
    """At most `max_votes` of the votes in `store`, for `retention_seconds` after they were stored.

    It drops the votes that the erasure records of `output_directory` or `store` cover. It is not
    thread-safe.
    """

    def __init__(
        self, output_directory: OutputLayout, store: Store, max_votes: int, retention_seconds: float
    ) -> None:
        self._output_directory, self._store = output_directory, store
        self._max_votes, self._retention_seconds = max_votes, retention_seconds
        self.votes: dict[int, Vote] = {}
        """By their positions in the log, in that order."""
        self.version = self.removal_count = 0
        """`version` rises with each change, and `removal_count` with each that withdraws votes."""
        self._position = 0
        self._erasure_times: dict[str, float] = {}
        self._erasures_mtime: float | None = None
        self._stored_after = self._read_at = -math.inf
        # A process that only reads never deletes them.
        self._removed_positions: deque[int] = deque(maxlen=STORED_VOTES_RATIO * max_votes)
        self._is_purge_due = False

    def read_changes(self) -> None:
        """Read the new votes, and drop those that were erased, retracted or have expired."""
        now = time.time()
        stored_after = now - now % _EXPIRY_INTERVAL_SECONDS - self._retention_seconds
        if stored_after != self._stored_after:
            self._stored_after = stored_after
            self._remove_votes(set())
        self._apply_erasures(self._read_local_erasures())
        self._apply_erasures(self._store.read_erasures(self._read_at - _MAX_CLOCK_SKEW_SECONDS))
        self._read_at = now
        while page := self._store.read_votes(self._position, _PAGE_SIZE):
            retracted_ids = set()
            for position, data in page:
                if not (vote := Vote.from_bytes(data)).display_text:
                    retracted_ids.add(vote.ids[0])
                if self._is_valid(vote):
                    self.votes[position] = vote
                else:
                    self._removed_positions.append(position)
            self._position, self.version = page[-1][0], self.version + 1
            if retracted_ids:
                self._remove_votes(retracted_ids)
            if len(self.votes) > self._max_votes:
                self._evict_votes()
            if len(page) < _PAGE_SIZE:
                break

    def delete_removed(self) -> None:
        """Delete from the store the votes that this window has dropped."""
        for positions in batched(self._removed_positions, _PAGE_SIZE, strict=False):
            self._store.delete_votes(positions)
            self._is_purge_due = True
        self._removed_positions.clear()
        self._is_purge_due = self._is_purge_due and not self._store.purge_deleted()

    def _read_local_erasures(self) -> dict[str, float]:
        """Return this machine's erasure records, or none if they are unchanged."""
        mtime = erasures.get_records_mtime(self._output_directory)
        if mtime == self._erasures_mtime:
            return {}
        # A record that is written within the clock's resolution leaves the time as it is.
        self._erasures_mtime = mtime if time.time_ns() - mtime > 10**9 else None
        return erasures.read_local_erasures(self._output_directory)

    def _apply_erasures(self, records: Mapping[str, float]) -> None:
        erasure_times = {
            digest[:ID_LENGTH]: erased_at
            for digest, erased_at in erasures.index_by_digest(records).items()
        }
        if new_times := erasures.select_newer_erasures(erasure_times, self._erasure_times):
            self._erasure_times |= new_times
            self._remove_votes(set())

    def _is_valid(self, vote: Vote) -> bool:
        erased_at = max(self._erasure_times.get(digest, -math.inf) for digest in vote.ids)
        return vote.stored_at > self._stored_after and vote.timestamp > erased_at

    def _remove_votes(self, retracted_ids: set[str]) -> None:
        """Drop the invalid votes, and those of `retracted_ids`. A retraction itself stays."""
        positions = [
            position
            for position, vote in self.votes.items()
            if not self._is_valid(vote) or (vote.display_text and vote.ids[0] in retracted_ids)
        ]
        if positions:
            self._drop_positions(positions)
            self.version, self.removal_count = self.version + 1, self.removal_count + 1

    def _evict_votes(self) -> None:
        """Drop the oldest votes, but for the latest of those whose query has several users.

        These keep up to half of the window, so a flood of distinct queries ends no trend.
        """
        queries = {p: text.normalize_query(vote.display_text) for p, vote in self.votes.items()}
        users: dict[str, set[str]] = defaultdict(set)
        for position, query in queries.items():
            users[query].add(self.votes[position].ids[0])
        shared_positions = (
            position
            for position, query in reversed(queries.items())
            if query and len(users[query]) >= _MIN_PROTECTED_USERS
        )
        protected_positions = set(islice(shared_positions, self._max_votes // 2))
        excess_count = len(self.votes) - math.ceil(_RETAINED_FRACTION * self._max_votes)
        self._drop_positions([p for p in self.votes if p not in protected_positions][:excess_count])

    def _drop_positions(self, positions: list[int]) -> None:
        for position in positions:
            del self.votes[position]
        self._removed_positions += positions
