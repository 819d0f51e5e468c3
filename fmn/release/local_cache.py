"""Caches locally the releases and rule files of a URI, and migrated copies of older releases."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fmn.runner.fingerprint import compute_fingerprint
from fmn.safety.policy import RULE_FILES
from fmn.safety.stock import STOCK_FILE
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_bytes, write_atomically
from fmn.storage.output_layout import OutputLayout


def get_release_path(output_directory: OutputLayout, name: str) -> Path:
    """Return the local directory of the release `name` of `output_directory`."""
    return output_directory.local_directory / output_directory.releases.name / name


def fetch_files(output_directory: OutputLayout, name: str, files: Collection[str]) -> None:
    """Download `files` of the release `name`, and delete the copies of pruned releases.

    Several workers may download at once, while others have the old files open.
    """
    if not (output_directory.is_remote and files):
        return
    output_directory.create_local_directory()
    path = get_release_path(output_directory, name)
    for local_copy in filesystem.list_children(path.parent):
        if not (output_directory.releases / local_copy.name).exists():
            filesystem.remove_path(local_copy)
    for file in files:
        with write_atomically(path / file) as staging_path:
            filesystem.copy_file(output_directory.releases / name / file, staging_path)


def fetch_rules(output_directory: OutputLayout) -> None:
    """Download each rule or stock file of `output_directory` whose size or time has changed."""
    if not output_directory.is_remote:
        return
    output_directory.create_local_directory()
    for name in (*RULE_FILES, STOCK_FILE):
        source = output_directory.root / name
        local_copy = output_directory.local_directory / name
        version_file = output_directory.local_directory / f".{name}"
        source_info = filesystem.get_file_info(source)
        version = f"{source_info.size} {source_info.mtime_ns}".encode()
        if not source_info.is_file:
            local_copy.unlink(missing_ok=True)
        elif not (
            local_copy.exists() and version_file.exists() and version_file.read_bytes() == version
        ):
            replace_bytes(local_copy, source.read_bytes())
            replace_bytes(version_file, version)


def create_migration_directory(output_directory: OutputLayout, name: str) -> Path:
    """Return a writable directory for the migrated copies of release `name`.

    It is in `output_directory` if possible, or else in the user's cache. If both are read-only, it
    is temporary, and lasts as long as this process.
    """
    if output_directory.is_remote:
        output_directory.create_local_directory()
    for root in _list_migration_roots(output_directory):
        with suppress(OSError):
            filesystem.create_directory(root / name)
            if os.access(root / name, os.W_OK):
                return root / name
    return Path(_create_temporary_directory().name)


def delete_pruned_copies(output_directory: OutputLayout) -> None:
    """Delete the migrated copies of the releases that `output_directory` no longer has."""
    for root in _list_migration_roots(output_directory):
        for directory in root.glob("*"):
            if not (output_directory.releases / directory.name).exists():
                shutil.rmtree(directory, ignore_errors=True)


def _list_migration_roots(output_directory: OutputLayout) -> list[Path]:
    local_directory = output_directory.local_directory.absolute()
    roots = [local_directory / ".migrated-releases"]
    with suppress(RuntimeError):  # a container's user may have no home directory
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        roots.append(cache_home / "fmn" / compute_fingerprint(str(local_directory))[:16])
    return roots


@cache
def _create_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="fmn-migrated-")
