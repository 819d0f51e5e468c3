"""An exclusive write lock on an output directory."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from fmn.errors import ResourceUnavailableError
from fmn.storage import filesystem
from fmn.storage.atomic_write import delete_staging_files
from fmn.storage.filesystem import Lease, RemotePath
from fmn.storage.output_layout import OutputLayout

HEARTBEAT_SECONDS = 5.0
_MAX_MISSED_HEARTBEATS = 6
_locked_directory: ContextVar[OutputLayout | None] = ContextVar("locked_directory", default=None)


@contextmanager
def lock_output_directory(output_directory: OutputLayout) -> Iterator[None]:
    """Hold the reentrant lock of `output_directory`, or raise if another job has it.

    A killed job's lock is released, and its staging files are cleaned up by the next holder.
    """
    if _locked_directory.get() == output_directory:
        yield
        return
    output_directory.create_local_directory()
    lock_path = output_directory.root / ".lock"
    busy_error = ResourceUnavailableError(
        f"Another run is writing to {output_directory.root}. Try again when it has ended."
    )
    with (
        _hold_file_lock(lock_path, busy_error)
        if isinstance(lock_path, Path)
        else _hold_lease(lock_path, busy_error)
    ):
        token = _locked_directory.set(output_directory)
        try:
            for parent in (
                output_directory.root,
                output_directory.releases,
                output_directory.stage_markers,
                output_directory.cleaned,
                output_directory.checkpoints,
            ):
                delete_staging_files(parent)
            yield
        finally:
            _locked_directory.reset(token)


@contextmanager
def _hold_file_lock(lock_path: Path, busy_error: Exception) -> Iterator[None]:
    try:
        lock = FileLock(lock_path, blocking=False).acquire()
    except Timeout:
        raise busy_error from None
    with lock:
        yield


@contextmanager
def _hold_lease(lock_path: RemotePath, busy_error: Exception) -> Iterator[None]:
    """Hold a lease, since `pyarrow.fs` has neither locks nor conditional writes.

    `lock_path` is written once, with the holder's token. Heartbeats go to a second file, so that a
    stalled holder's late heartbeat cannot take the lease back from its successor.
    """
    heartbeat_file = lock_path.parent / f"{lock_path.name}-heartbeat"
    initial_state = _read_if_exists(lock_path), _read_if_exists(heartbeat_file)
    for _ in range(_MAX_MISSED_HEARTBEATS if initial_state[0] else 0):
        time.sleep(HEARTBEAT_SECONDS)
        if (_read_if_exists(lock_path), _read_if_exists(heartbeat_file)) != initial_state:
            raise busy_error
    lease = Lease(lock_path, uuid4().bytes)
    lock_path.write_bytes(lease.token)
    time.sleep(HEARTBEAT_SECONDS / 5)  # of two simultaneous claims, the later one wins
    if not lease.is_valid():
        raise busy_error
    stop_event = threading.Event()

    def send_heartbeats() -> None:
        # A lost lease ends the heartbeats. The job's next write reports it.
        with suppress(ResourceUnavailableError):
            while not stop_event.wait(HEARTBEAT_SECONDS):
                with suppress(OSError):
                    heartbeat_file.write_bytes(uuid4().bytes)

    filesystem.held_leases.append(lease)
    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        heartbeat_thread.join()
        filesystem.held_leases.remove(lease)
        if lease.is_valid():
            filesystem.remove_path(heartbeat_file)
            filesystem.remove_path(lock_path)


def _read_if_exists(path: RemotePath) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None
