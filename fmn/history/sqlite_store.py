"""The default store: one SQLite file, shared by the processes that use the output directory."""

import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock

from fmn.history.migrations import migrate_sqlite
from fmn.history.store import (
    WRITE_TIMEOUT_SECONDS,
    Change,
    HistoryUnavailableError,
    IncompatibleStoreError,
    Record,
)
from fmn.settings.history import MemorySettings
from fmn.storage.filesystem import DIRECTORY_MODE

FORMAT_VERSION = 3
_VOTES_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS votes (
        position INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL)""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_SCHEMA = (
    # `data` is last, so that reading a version does not read the overflow pages.
    """CREATE TABLE histories (
        user TEXT PRIMARY KEY, version BLOB NOT NULL,
        oldest_stored_at REAL NOT NULL, data BLOB NOT NULL)""",
    "CREATE INDEX histories_by_age ON histories (oldest_stored_at)",
    "CREATE TABLE metadata (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    *_VOTES_SCHEMA,
)
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afp", "afs", "webdav", "9p", "virtiofs", "vboxsf", "fuse."),
    *("ceph", "glusterfs", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "wekafs", "panfs"),
)
"""Prefixes of the file system types that another kernel may have mounted too."""
_CHECKPOINT_ATTEMPTS = 20


class SqliteStore:
    """A `Store` in `directory`, which is created at the first write."""

    def __init__(self, directory: Path, settings: MemorySettings) -> None:
        self._path = directory / "memory.sqlite"
        self._max_events = settings.max_events
        self._idle_connections: list[sqlite3.Connection] = []
        self._polling_connection: sqlite3.Connection | None = None
        # The file lock is polled, so the writers of this process queue here first.
        self._thread_lock = threading.Lock()
        self._polling_lock = threading.Lock()
        self._file_lock = FileLock(self._path.with_suffix(".lock"), thread_local=False)

    def verify_database(self) -> None:
        if self._path.exists():
            with self._borrow_connection():
                pass

    def read_version(self, user_digest: str) -> bytes:
        if not self._has_database():
            return b""
        with self._borrow_connection() as connection:
            return _Table(connection).read_version(user_digest)

    async def poll_record(self, user_digest: str, known_version: bytes) -> Record | None:
        if (connection := self._polling_connection) is None:
            return None if self._has_database() else Record()
        try:
            return _Table(connection).read_record(user_digest, known_version)
        except sqlite3.Error:
            return None

    async def stop_polling(self) -> None:
        """Do nothing: `close` closes that connection too."""

    def read_records(self, user_digests: Sequence[str]) -> list[Record]:
        if not self._has_database():
            return [Record()] * len(user_digests)
        with self._borrow_connection() as connection:
            return _Table(connection).read_records(user_digests)

    def commit_changes(self, changes: Sequence[Change]) -> bool:
        with self._begin_transaction() as connection:
            return _Table(connection).commit_changes(changes)

    def list_user_digests(self, stored_before: float) -> Iterator[str]:
        if not self._has_database():
            return iter(())
        with self._borrow_connection() as connection:
            query = "SELECT user FROM histories WHERE oldest_stored_at < ?"
            return iter(
                [user_digest for (user_digest,) in connection.execute(query, [stored_before])]
            )

    def claim_expiry_scan(self) -> bool:
        return True  # The scan uses an index.

    def read_metadata(self, name: str) -> bytes | None:
        with self._borrow_connection() as connection:
            rows = connection.execute("SELECT value FROM metadata WHERE name = ?", [name])
            return next((value for (value,) in rows.fetchall()), None)

    def write_metadata(self, name: str, value: bytes) -> None:
        with self._begin_transaction() as connection:
            connection.execute("REPLACE INTO metadata VALUES (?, ?)", [name, value])

    def publish_erasures(self, erasures: Mapping[str, float]) -> None:
        """Do nothing: processes that share this file also share the erasure records."""

    def read_erasures(self, since: float = -math.inf) -> dict[str, float]:
        return {}

    def append_votes(self, votes: Sequence[bytes], max_count: int) -> None:
        with self._begin_transaction() as connection:
            connection.executemany("INSERT INTO votes (data) VALUES (?)", zip(votes))
            query = """DELETE FROM votes WHERE position <=
                (SELECT position FROM votes ORDER BY position DESC LIMIT 1 OFFSET ?)"""
            connection.execute(query, [max_count])

    def read_votes(self, after_position: int, limit: int) -> list[tuple[int, bytes]]:
        if not self._has_database():
            return []
        with self._borrow_connection() as connection:
            query = "SELECT position, data FROM votes WHERE position > ? ORDER BY position LIMIT ?"
            return connection.execute(query, [after_position, limit]).fetchall()

    def delete_votes(self, positions: Sequence[int]) -> None:
        with self._begin_transaction() as connection:
            connection.executemany("DELETE FROM votes WHERE position = ?", zip(positions))

    def purge_deleted(self) -> bool:
        """Truncate the write-ahead log, which holds the pages as they were before an erasure."""
        if not self._has_database():
            return True
        for _ in range(_CHECKPOINT_ATTEMPTS):
            with self._borrow_connection() as connection, self._lock_writers():
                # A checkpoint that waited for readers would block every writer meanwhile.
                connection.execute("PRAGMA busy_timeout = 0")
                try:
                    is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {WRITE_TIMEOUT_SECONDS * 1000:.0f}")
            if not is_busy:
                return True
            time.sleep(0.01)
        return False

    def detect_lost_writes(self) -> float | None:
        return None

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()
        with self._polling_lock:
            if connection := self._polling_connection:
                self._polling_connection = None
                connection.close()

    def _has_database(self) -> bool:
        return bool(self._idle_connections) or self._path.exists()

    @contextmanager
    def _begin_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._borrow_connection() as connection, self._lock_writers(), connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _lock_writers(self) -> Iterator[None]:
        """Serialize commits and checkpoints, which can race in SQLite before 3.51.3."""
        if not self._thread_lock.acquire(timeout=WRITE_TIMEOUT_SECONDS):
            raise HistoryUnavailableError(
                f"The history database {self._path} stayed locked for {WRITE_TIMEOUT_SECONDS} s."
            )
        try:
            with self._file_lock.acquire(timeout=WRITE_TIMEOUT_SECONDS, poll_interval=0.002):
                yield
        finally:
            self._thread_lock.release()

    @contextmanager
    def _borrow_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            try:
                connection = self._idle_connections.pop()
            except IndexError:
                connection = self._open_connection()
            try:
                yield connection
            finally:
                self._idle_connections.append(connection)
        except (sqlite3.Error, OSError) as error:
            message = f"Cannot use the history database {self._path}: {error}"
            raise HistoryUnavailableError(message) from None

    def _open_connection(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._create_database()
        connection = sqlite3.connect(
            self._path, timeout=WRITE_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            if is_on_network_file_system(self._path):
                # WAL needs memory that all processes share. The mode persists in the file.
                connection.execute("PRAGMA journal_mode = DELETE")
            if _read_format_version(connection) != FORMAT_VERSION:
                self._migrate_database(connection)
            if connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                self._open_polling_connection()
        except BaseException:
            connection.close()
            raise
        return connection

    def _open_polling_connection(self) -> None:
        """In WAL mode a reader waits for no writer. Where it would wait, this one fails."""
        with self._polling_lock:
            self._polling_connection = self._polling_connection or sqlite3.connect(
                self._path, timeout=0, isolation_level=None, check_same_thread=False
            )

    def _migrate_database(self, connection: sqlite3.Connection) -> None:
        with self._lock_writers(), connection:
            connection.execute("BEGIN IMMEDIATE")
            if (version := _read_format_version(connection)) > FORMAT_VERSION:
                raise IncompatibleStoreError(
                    f"{self._path} has format {version}, from a newer version of fmn-suggest. "
                    f"This version reads formats up to {FORMAT_VERSION}."
                )
            if version == 1:
                _create_tables(connection)
                migrate_sqlite(connection, _Table(connection), self._max_events)
            if version == 2:
                for statement in _VOTES_SCHEMA:
                    connection.execute(statement)

    def _create_database(self) -> None:
        """Create the file atomically, so that no concurrent worker sees it without tables."""
        self._path.parent.mkdir(DIRECTORY_MODE, parents=True, exist_ok=True)
        with self._lock_writers():
            if self._path.exists():
                return
            temporary_path = self._path.with_suffix(".new")
            temporary_path.unlink(missing_ok=True)
            with closing(sqlite3.connect(temporary_path, isolation_level=None)) as connection:
                _create_tables(connection)
                if not is_on_network_file_system(self._path):
                    connection.execute("PRAGMA journal_mode = WAL")
            temporary_path.replace(self._path)


class _Table:
    """The `RecordTable` of `connection`. The caller of `commit_changes` holds a transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def read_version(self, user_digest: str) -> bytes:
        query = "SELECT version FROM histories WHERE user = ?"
        rows = self._connection.execute(query, [user_digest]).fetchall()
        return rows[0][0] if rows else b""

    def read_records(self, user_digests: Sequence[str]) -> list[Record]:
        return list(map(self.read_record, user_digests))

    def commit_changes(self, changes: Sequence[Change]) -> bool:
        if any(
            self.read_version(change.user_digest) != change.expected_version for change in changes
        ):
            return False
        for user_digest, _, (version, data), oldest_stored_at, _ in changes:
            if data:
                row = user_digest, version, oldest_stored_at, data
                self._connection.execute("REPLACE INTO histories VALUES (?, ?, ?, ?)", row)
            else:
                self._connection.execute("DELETE FROM histories WHERE user = ?", [user_digest])
        return True

    def read_record(self, user_digest: str, known_version: bytes = b"") -> Record:
        query = """SELECT version, CASE version WHEN ? THEN x'' ELSE data END
            FROM histories WHERE user = ?"""
        rows = self._connection.execute(query, [known_version, user_digest]).fetchall()
        return Record(*rows[0]) if rows else Record()


def is_on_network_file_system(path: Path) -> bool:
    """Return whether processes on another machine may have `path` open too."""
    resolved_path = path.resolve()
    mount_types = {
        mount.mountpoint: mount.fstype
        for mount in psutil.disk_partitions(all=True)
        if resolved_path.is_relative_to(mount.mountpoint)
    }
    return bool(mount_types) and mount_types[max(mount_types, key=len)].startswith(
        _NETWORK_FILE_SYSTEMS
    )


def _read_format_version(connection: sqlite3.Connection) -> int:
    [(version,)] = connection.execute("PRAGMA user_version")
    return int(version)


def _create_tables(connection: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        connection.execute(statement)
    connection.execute("INSERT INTO metadata VALUES ('created_at', ?)", [b"%r" % time.time()])
