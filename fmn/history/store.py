"""The database interface: one versioned record per user, replaced by compare-and-swap.

It also holds one bounded log, of the votes for live trends.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple, Protocol

from fmn.errors import ResourceUnavailableError, UserError

WRITE_TIMEOUT_SECONDS = 2.0


class HistoryUnavailableError(ResourceUnavailableError):
    """The database is down, slow or full. The message holds no secret and no user's data."""


class IncompatibleStoreError(UserError, HistoryUnavailableError):
    """The database belongs to another site, or has a newer format."""


def hash_user_key(user_key: str) -> str:
    """Return the SHA-256 of `user_key`, by which stores and erasure records identify the user."""
    return sha256(user_key.encode()).hexdigest()


class Record(NamedTuple):
    """A stored history. The defaults describe a user who has no record."""

    version: bytes = b""
    data: bytes = b""


class Change(NamedTuple):
    """Replaces the record of `user_digest` if it has `expected_version`. Empty `data` deletes it.

    `oldest_stored_at` and `newest_stored_at` are the epoch seconds from which the first and the
    last part of the record expire. Infinity means never.
    """

    user_digest: str
    expected_version: bytes
    record: Record
    oldest_stored_at: float
    newest_stored_at: float


class RecordTable(Protocol):
    """The records of all users."""

    def read_records(self, user_digests: Sequence[str]) -> list[Record]:
        """Return one record for each of `user_digests`, in order."""

    def commit_changes(self, changes: Sequence[Change]) -> bool:
        """Apply all `changes` atomically. On a version conflict, apply none and return False."""


class Store(RecordTable, Protocol):
    """A history database. Every method raises `HistoryUnavailableError` if it fails."""

    def verify_database(self) -> None:
        """Check now, instead of at the first use, that this site may use the database."""

    def read_version(self, user_digest: str) -> bytes:
        """Return the version of the record of `user_digest`, or `b""` if there is none."""

    async def poll_record(self, user_digest: str, known_version: bytes) -> Record | None:
        """Return the record of `user_digest` without blocking the event loop, or else None.

        Its data is left out if it has `known_version`. This never raises: after None,
        `read_records` either succeeds or reports the failure.
        """

    async def stop_polling(self) -> None:
        """Close the connections for polling, on the event loop that used them."""

    def list_user_digests(self, stored_before: float) -> Iterator[str]:
        """Yield the digests of the records whose `oldest_stored_at` precedes `stored_before`."""

    def claim_expiry_scan(self) -> bool:
        """Return True unless another process has recently scanned for expired records."""

    def read_metadata(self, name: str) -> bytes | None:
        """Return the store-wide value called `name`. `created_at` is always present."""

    def write_metadata(self, name: str, value: bytes) -> None:
        """Set the store-wide value called `name`."""

    def publish_erasures(self, erasures: Mapping[str, float]) -> None:
        """Publish `erasures` to the replicas that have output directories of their own."""

    def read_erasures(self, since: float = ...) -> dict[str, float]:
        """Return the published erasures dated `since` or later, by default all."""

    def append_votes(self, votes: Sequence[bytes], max_count: int) -> None:
        """Append `votes` to the log, and delete all but its latest `max_count`."""

    def read_votes(self, after_position: int, limit: int) -> list[tuple[int, bytes]]:
        """Return the first `limit` votes after `after_position`, each with its position.

        Positions are positive, rise in the order of appending, and are never used again.
        """

    def delete_votes(self, positions: Sequence[int]) -> None:
        """Delete those votes at `positions` that are still in the log."""

    def purge_deleted(self) -> bool:
        """Remove deleted data from the database's files. Return False if a reader prevents it."""

    def detect_lost_writes(self) -> float | None:
        """If the database has lost writes since the last call, return the time of the earliest."""

    def close(self) -> None:
        """Close the idle connections."""
