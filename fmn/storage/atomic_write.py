"""Replaces files and directories atomically, and durably before the old copy is deleted."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fmn.errors import UserError
from fmn.storage import filesystem
from fmn.storage.filesystem import STAGING_SUFFIX, RemotePath, StoragePath, build_staging_path

UNFINISHED = "_unfinished"
"""Marks a remote directory that is being replaced, since an object store cannot rename one.

It contains the name of the staging directory, from which an interrupted replacement is completed.
"""


def is_committed(directory: StoragePath) -> bool:
    """Return whether `directory` exists and is not in the middle of a replacement."""
    return directory.is_dir() and not (directory / UNFINISHED).exists()


def sync_tree(path: StoragePath) -> None:
    """Flush the file or directory tree at `path`, and its entry in the parent directory, to disk.

    A URI needs no flush: an object store or HDFS acknowledges a file once it is stored.
    """
    if isinstance(path, Path):
        for entry in (*path.rglob("*"), path, path.parent):
            filesystem.sync_path(entry)


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a staging path, whose file durably replaces `target` if the block raises nothing.

    The block must create and close the file. Missing parent directories are created. A killed
    process leaves the staging file next to `target`, for `delete_staging_files` to delete.
    """
    filesystem.create_directory(target.parent)
    staging_path = build_staging_path(target)
    try:
        yield staging_path
        filesystem.move_file(staging_path, target)
    finally:
        staging_path.unlink(missing_ok=True)


def replace_text(target: StoragePath, content: str) -> None:
    """Atomically and durably replace the file `target` with `content` in UTF-8."""
    replace_bytes(target, content.encode())


def replace_bytes(target: StoragePath, content: bytes) -> None:
    """Atomically and durably replace the file `target` with `content`."""
    if isinstance(target, RemotePath):
        target.write_bytes(content)
        return
    with write_atomically(target) as staging_path:
        staging_path.write_bytes(content)


@contextmanager
def replace_directory(target: Path) -> Iterator[Path]:
    """Yield an empty directory that durably replaces `target` if the block raises nothing."""
    staging_path, backup_path = build_staging_path(target), target.with_name(f".{target.name}.old")
    _resolve_backup(backup_path, target)  # an earlier process may have died between its renames
    filesystem.create_directory(staging_path)
    try:
        yield staging_path
        sync_tree(staging_path)
        if target.exists():
            target.rename(backup_path)
        staging_path.rename(target)
    finally:
        _resolve_backup(backup_path, target)
        shutil.rmtree(staging_path, ignore_errors=True)


@contextmanager
def stage_beside_target(target: StoragePath) -> Iterator[StoragePath]:
    """Like `replace_directory` for any `target`. A cluster can write to the yielded path."""
    if isinstance(target, Path):
        with replace_directory(target) as local_path:
            yield local_path
        return
    staging_path = build_staging_path(target)
    try:
        yield staging_path
    except BaseException:
        filesystem.remove_path(staging_path)
        raise
    (target / UNFINISHED).write_bytes(staging_path.name.encode())
    _complete_replacement(staging_path, target)
    filesystem.remove_path(staging_path)


@contextmanager
def stage_locally(target: StoragePath) -> Iterator[Path]:
    """Like `replace_directory` for any `target`. The yielded directory is always local."""
    if isinstance(target, Path):
        with replace_directory(target) as local_path:
            yield local_path
        return
    with TemporaryDirectory() as temporary_directory:
        yield Path(temporary_directory)
        with stage_beside_target(target) as staging_path:
            _copy_tree(Path(temporary_directory), staging_path)


def require_replaceable(target: StoragePath, marker_name: str) -> None:
    """Raise unless the directory `target` is empty or contains a file named `marker_name`."""
    names = {name.rpartition("/")[2] for name in filesystem.list_files(target)}
    if names and names.isdisjoint([marker_name, UNFINISHED]):
        raise UserError(f"{target} holds files that fmn did not write. Move them, or change --out.")


def delete_staging_files(directory: StoragePath) -> None:
    """Complete or discard the replacements that killed processes left in `directory`.

    The caller must hold a lock that excludes every other writer of `directory`.
    """
    for child in filesystem.list_children(directory):
        if child.name.startswith(".") and child.name.endswith(STAGING_SUFFIX):
            target = directory / child.name[1:].rpartition("-")[0]
            if target.is_dir() and _read_marker(target) == child.name:
                _complete_replacement(child, target)
            filesystem.remove_path(child)


def _read_marker(directory: StoragePath) -> str | None:
    with suppress(FileNotFoundError):
        return (directory / UNFINISHED).read_bytes().decode()
    return None


def _complete_replacement(staging_path: StoragePath, target: StoragePath) -> None:
    for child in filesystem.list_children(target):
        if child.name != UNFINISHED:
            filesystem.remove_path(child)
    _copy_tree(staging_path, target)
    sync_tree(target)
    filesystem.remove_path(target / UNFINISHED)


def _copy_tree(source: StoragePath, target: StoragePath) -> None:
    names = filesystem.list_files(source)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: filesystem.copy_file(source / name, target / name), names))


def _resolve_backup(backup_path: Path, target: Path) -> None:
    """Restore `backup_path` if `target` is missing, or else delete it once `target` is durable."""
    if target.exists():
        filesystem.sync_path(target.parent)
        shutil.rmtree(backup_path, ignore_errors=True)
    elif backup_path.exists():
        backup_path.rename(target)
