"""Erasure records, which map the SHA-256 of each erased user key to the erasure's epoch seconds.

Each digest has one file, so any number of processes can write concurrently. Redis holds a
copy for replicas and batch jobs that have output directories of their own. So does an output
directory that is a URI.
"""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from operator import itemgetter
from pathlib import Path

from fmn.history.backends import open_store
from fmn.history.store import Store, hash_user_key
from fmn.settings.history import MemorySettings
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout

# Not under memory/, which an operator may delete to reset the histories.
_DIRECTORY_NAME, _SUFFIX = "erasures", ".erased"

SHARED_DEVICE_SUFFIX = ".shared"
"""Follows the digest of a device that is erased with one of several accounts that used it."""


def read_erasures(output_directory: OutputLayout, settings: MemorySettings) -> dict[str, float]:
    """Return the erasures that `output_directory` or the store in `settings` records.

    Shared devices are omitted, since the batch jobs erase every row that has an erased id.
    """
    with closing(open_store(output_directory, settings)) as store:
        erasures = read_published_erasures(output_directory, store)
    erasures |= select_newer_erasures(read_local_erasures(output_directory), erasures)
    return {
        name: erased_at
        for name, erased_at in erasures.items()
        if not name.endswith(SHARED_DEVICE_SUFFIX)
    }


def index_by_digest(erasures: Mapping[str, float]) -> dict[str, float]:
    """Return the latest of `erasures` for each digest, with or without `SHARED_DEVICE_SUFFIX`."""
    oldest_first = sorted(erasures.items(), key=itemgetter(1))
    return {name.removesuffix(SHARED_DEVICE_SUFFIX): erased_at for name, erased_at in oldest_first}


def read_published_erasures(output_directory: OutputLayout, store: Store) -> dict[str, float]:
    """Return the erasures in `store`, and in `output_directory` if it is a URI."""
    erasures = store.read_erasures()
    if output_directory.is_remote:
        erasures |= select_newer_erasures(_read_records(output_directory.root), erasures)
    return erasures


def publish_erasures(
    output_directory: OutputLayout, store: Store, erasures: Mapping[str, float]
) -> None:
    """Publish `erasures` where `read_published_erasures` finds them."""
    if output_directory.is_remote:
        for user_digest, erased_at in erasures.items():
            _write_record(output_directory.root, user_digest, erased_at)
    store.publish_erasures(erasures)


def get_records_directory(output_directory: OutputLayout) -> Path:
    """Return the directory of this machine's records."""
    return output_directory.local_directory / _DIRECTORY_NAME


def get_records_mtime(output_directory: OutputLayout) -> float:
    """Return when this machine's records last changed in epoch nanoseconds, or minus infinity."""
    try:
        return get_records_directory(output_directory).stat().st_mtime_ns
    except FileNotFoundError:
        return -math.inf


def read_local_erasures(output_directory: OutputLayout) -> dict[str, float]:
    """Return the erasures that this machine has recorded."""
    return _read_records(output_directory.local_directory)


def read_erasure_time(output_directory: OutputLayout, user_digest: str) -> float:
    """Return this machine's erasure time for `user_digest`, or minus infinity."""
    root = output_directory.local_directory
    names = user_digest, user_digest + SHARED_DEVICE_SUFFIX
    erased_at = -math.inf
    for name in names:
        # Each request checks this, and building a `Path` costs several times the system call.
        if os.access(f"{root}/{_get_relative_path(name)}", os.F_OK):
            erased_at = max(erased_at, _read_record(_get_record_path(root, name)))
    return erased_at


def read_user_erasure_time(output_directory: OutputLayout, user_key: str) -> float:
    """Return this machine's erasure time for `user_key`, or minus infinity."""
    return read_erasure_time(output_directory, hash_user_key(user_key))


def record_erasure(output_directory: OutputLayout, user_digest: str, erased_at: float) -> None:
    """Record on this machine that `user_digest` was erased at `erased_at`."""
    _write_record(output_directory.local_directory, user_digest, erased_at)


def select_newer_erasures(
    erasures: Mapping[str, float], existing: Mapping[str, float]
) -> dict[str, float]:
    """Return the `erasures` that are missing from `existing`, or are later than its times."""
    return {
        name: erased_at
        for name, erased_at in erasures.items()
        if erased_at > existing.get(name, -math.inf)
    }


def _get_relative_path(user_digest: str) -> str:
    return f"{_DIRECTORY_NAME}/{user_digest}{_SUFFIX}"


def _get_record_path(root: StoragePath, user_digest: str) -> StoragePath:
    return root / _get_relative_path(user_digest)


def _write_record(root: StoragePath, user_digest: str, erased_at: float) -> None:
    if erased_at > _read_record(path := _get_record_path(root, user_digest)):
        replace_text(path, str(erased_at))


def _read_record(path: StoragePath) -> float:
    return float(path.read_bytes()) if path.exists() else -math.inf


def _read_records(root: StoragePath) -> dict[str, float]:
    files = filesystem.list_files(root / _DIRECTORY_NAME)
    digests = [name.removesuffix(_SUFFIX) for name in files if name.endswith(_SUFFIX)]

    def read_time(user_digest: str) -> float:
        path = _get_record_path(root, user_digest)
        return _read_cached_record(path, files[path.name].mtime_ns)

    with ThreadPoolExecutor(16) as pool:
        return dict(zip(digests, pool.map(read_time, digests), strict=True))


@cache
def _read_cached_record(path: StoragePath, mtime_ns: int) -> float:
    """Cached by `mtime_ns`, since the service polls and an object store read is a request."""
    return float(path.read_bytes())
