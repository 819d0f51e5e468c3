"""An append-only log of JSON lines, in one file per day and process."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import filterfalse
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel

from fmn.events.event import Event
from fmn.storage.filesystem import DIRECTORY_MODE, sync_path
from fmn.storage.jsonl import read_json_lines


class EventLog:
    """The log in `directory`. Any number of processes may append to it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # Random, since containers repeat host names and process ids.
        self._suffix = f".{secrets.token_hex(6)}.jsonl"

    def append_records[Record: BaseModel](
        self, records: Sequence[Record], is_erased: Callable[[Record], bool] = lambda _: False
    ) -> None:
        """Write and sync `records`. A failure leaves no partial line.

        `is_erased` is evaluated under the file's lock, so a concurrent erasure is either seen
        here, or finds the lines in `remove_lines`.
        """
        self._directory.mkdir(DIRECTORY_MODE, parents=True, exist_ok=True)
        path = self._directory / f"{datetime.now(UTC):%Y-%m-%d}{self._suffix}"
        with _open_locked(path, "ab") as file:
            unwritten = "".join(
                f"{record.model_dump_json(exclude_none=True)}\n"
                for record in records
                if not is_erased(record)
            ).encode()
            size = file.seek(0, os.SEEK_END)
            try:
                while unwritten:
                    unwritten = unwritten[os.write(file.fileno(), unwritten) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def read_process_events(self, since: float) -> Iterator[Event]:
        """Yield what this process has logged since the start of the day of `since`."""
        first_day = f"{datetime.fromtimestamp(since, UTC):%Y-%m-%d}"
        for path in sorted(self._directory.glob(f"*{self._suffix}")):
            if path.name >= first_day:
                yield from read_json_lines(path, Event)

    def read_lines(self) -> Iterator[bytes]:
        """Yield the lines of every process."""
        for path in self._directory.glob("*.jsonl"):
            yield from _read_lines(path, _get_committed_size(path))

    def remove_lines(self, should_remove: Callable[[bytes], bool]) -> None:
        """Remove the lines for which `should_remove` is true. Calls must not overlap.

        Appends continue while a file is copied, and wait only while its new tail is.
        """
        for path in self._directory.glob("*.jsonl"):
            size = _get_committed_size(path)
            if not any(map(should_remove, _read_lines(path, size))):
                continue
            temporary_path = path.with_name(f".{path.name}.part")
            # Held open so that this thread, not a waiting append, frees the old file's blocks.
            with path.open("rb"), temporary_path.open("wb") as copy:
                shutil.copymode(path, temporary_path)
                _write_synced(copy, filterfalse(should_remove, _read_lines(path, size)))
                with _open_locked(path, "rb") as file:
                    file.seek(size)
                    _write_synced(copy, filterfalse(should_remove, file))
                    temporary_path.replace(path)
                sync_path(self._directory)


def _get_committed_size(path: Path) -> int:
    """Return the size of `path` while no append is in progress."""
    with _open_locked(path, "rb") as file:
        return file.seek(0, os.SEEK_END)


def _read_lines(path: Path, byte_count: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while byte_count > 0 and (line := file.readline(byte_count)):
            byte_count -= len(line)
            yield line


def _write_synced(file: BinaryIO, lines: Iterator[bytes]) -> None:
    file.writelines(lines)
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _open_locked(path: Path, mode: Literal["ab", "rb"]) -> Iterator[BinaryIO]:
    """Open the file that is at `path` once the lock is held: an erasure may have replaced it."""
    while True:
        with path.open(mode) as file:
            fcntl.flock(file, fcntl.LOCK_EX if mode == "ab" else fcntl.LOCK_SH)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield file
                return
