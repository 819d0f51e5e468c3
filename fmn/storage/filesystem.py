"""Reads and writes local paths and URIs through `pyarrow.fs`.

Every operation here that changes a file first verifies the lease that covers it, and local moves
and new directories are flushed to disk.

This is not `fsspec` or `universal_pathlib`: Arrow's Parquet readers and writers need a `pyarrow.fs`
file system in any case, and those libraries would add a second S3 client to every install, with a
configuration of its own. The lease check would still need a wrapper around them.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self, cast
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from fmn.errors import ResourceUnavailableError, UserError

STAGING_SUFFIX = ".draft"
DIRECTORY_MODE = 0o770
"""The mode of new directories, before the umask: users outside the group get no access."""

_OBJECT_STORE_TYPES = ("s3", "gcs", "abfs")
_URI_WITH_OPTIONS = re.compile(r"(?P<path>.*?)(?:\?(?P<options>\w+=[^?]*))?", re.DOTALL)


@dataclass(frozen=True)
class RemotePath:
    """A URI, with the subset of `Path` that an object store supports.

    `uri` has no query string. `options` is that string, such as `endpoint_override=host:9000`,
    which configures the file system.
    """

    uri: str
    options: str = ""

    def __str__(self) -> str:
        return f"{self.uri}?{self.options}" if self.options else self.uri

    def __truediv__(self, name: str) -> Self:
        return replace(self, uri=f"{self.uri}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, uri=self.uri.rpartition("/")[0])

    def exists(self) -> bool:
        """Return whether the URI exists, counting a replacement that is still pending."""
        return any(
            get_file_info(path).type != fs.FileType.NotFound for path in self._list_read_paths()
        )

    def is_dir(self) -> bool:
        """Return whether the URI is a directory."""
        return bool(get_file_info(self).type == fs.FileType.Directory)

    def read_bytes(self) -> bytes:
        """Return the file's content, or that of its pending replacement if the file is missing."""
        *earlier_paths, last_path = self._list_read_paths()
        for path in earlier_paths:
            with suppress(FileNotFoundError):
                return _read_file(path)
        return _read_file(last_path)

    def write_bytes(self, content: bytes) -> None:
        """Replace the file with `content`. A reader gets the old content or the new, in full."""
        if _is_object_store(self):
            _write_file(self, content)
            return
        staging_path = build_staging_path(self)
        _write_file(staging_path, content)
        move_file(staging_path, self._pending_path)
        move_file(self._pending_path, self)

    @property
    def _pending_path(self) -> Self:
        """Holds the new content during a move onto this file, which on HDFS deletes it first."""
        return self.parent / f".{self.name}.pending"

    def _list_read_paths(self) -> list[Self]:
        # The pending file may be moved between two reads, so the file itself is tried again.
        return [self] if _is_object_store(self) else [self, self._pending_path, self]


StoragePath = Path | RemotePath


@dataclass(frozen=True)
class Lease:
    """The right to change the directory of `file`, for as long as `file` contains `token`."""

    file: RemotePath
    token: bytes

    def is_valid(self) -> bool:
        """Read `file`, and return whether it still contains `token`."""
        try:
            return self.file.read_bytes() == self.token
        except FileNotFoundError:
            return False


held_leases: list[Lease] = []
"""The leases of this process. Not a context variable, since thread pools must see them too."""


def parse_path(location: str | StoragePath) -> StoragePath:
    """Parse `location`, a local path or a URI with optional `?name=value` file system options."""
    if not isinstance(location, str):
        return location
    scheme, is_uri, rest = location.partition("://")
    if not is_uri or scheme == "file":
        return Path(rest if is_uri else location)
    parts = _URI_WITH_OPTIONS.fullmatch(rest)
    assert parts
    scheme = "s3" if scheme == "s3a" else scheme
    return RemotePath(f"{scheme}://{parts['path'].rstrip('/')}", parts["options"] or "")


def make_absolute(path: StoragePath) -> StoragePath:
    """Return `path` in a form that is valid in a process with another working directory."""
    return path.absolute() if isinstance(path, Path) else path


def to_hadoop_uri(path: StoragePath) -> str:
    """Return `path` for Spark: with a scheme, and without percent-encoding or Arrow's options."""
    if isinstance(path, Path):
        return f"file://{path.absolute()}"
    return path.uri.replace("s3://", "s3a://", 1)


def resolve_filesystem(path: StoragePath) -> tuple[fs.FileSystem, str]:
    """Return the Arrow file system of `path`, and the path within it."""
    if isinstance(path, Path):
        return fs.LocalFileSystem(), str(path.absolute())
    scheme, _, rest = path.uri.partition("://")
    authority, _, key = rest.partition("/")
    file_system, root = _open_file_system(str(replace(path, uri=f"{scheme}://{authority}/")))
    return file_system, f"{root.rstrip('/')}/{key}".rstrip("/")


def get_file_info(path: StoragePath) -> fs.FileInfo:
    """Return the type, size and modification time of `path`, which need not exist."""
    file_system, native_path = resolve_filesystem(path)
    return file_system.get_file_info(native_path)


def list_children(directory: StoragePath) -> list[StoragePath]:
    """List the entries of `directory`, sorted by name. A missing directory has none."""
    names = sorted(name for name, _ in _list_entries(directory, recursive=False))
    return [directory / name for name in names]


def list_files(directory: StoragePath) -> dict[str, fs.FileInfo]:
    """Return the files at any depth in `directory`, keyed and sorted by relative path."""
    entries = _list_entries(directory, recursive=True)
    return dict(sorted((name, entry) for name, entry in entries if entry.is_file))


def build_staging_path[P: StoragePath](target: P) -> P:
    """Return a unique hidden path next to `target`, at which to write its replacement."""
    return cast(P, target.parent / f".{target.name}-{uuid4().hex[:8]}{STAGING_SUFFIX}")


def copy_file(source: StoragePath, target: StoragePath) -> None:
    """Copy the file `source` to `target`, creating its parent directories."""
    (source_system, source_path), (target_system, target_path) = (
        resolve_filesystem(source),
        resolve_filesystem(target),
    )
    create_directory(target.parent)
    _verify_leases(target)
    fs.copy_files(source_path, target_path, source_system, target_system)


def move_file(source: StoragePath, target: StoragePath) -> None:
    """Durably move the file `source` to `target` on the same file system, replacing it."""
    create_directory(target.parent)
    sync_path(source)
    file_system, source_path = resolve_filesystem(source)
    _verify_leases(target)
    file_system.move(source_path, resolve_filesystem(target)[1])
    sync_path(target.parent)


def remove_path(path: StoragePath) -> None:
    """Delete the file or directory tree at `path`, if it exists."""
    file_system, native_path = resolve_filesystem(path)
    delete = file_system.delete_dir if path.is_dir() else file_system.delete_file
    _verify_leases(path)
    if isinstance(path, RemotePath) and not _is_object_store(path) and path._pending_path.exists():
        file_system.delete_file(resolve_filesystem(path._pending_path)[1])
    with suppress(FileNotFoundError):
        delete(native_path)


def create_directory(directory: StoragePath) -> None:
    """Durably create `directory` and its missing parents."""
    if isinstance(directory, RemotePath):
        file_system, native_path = resolve_filesystem(directory)
        if file_system.type_name != "s3":  # where it would need permissions on the whole bucket
            file_system.create_dir(native_path)
    elif not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(DIRECTORY_MODE, exist_ok=True)
        sync_path(directory.parent)


def sync_path(path: StoragePath) -> None:
    """Flush the content of the file, or the entries of the directory, at a local `path`."""
    if isinstance(path, Path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _verify_leases(path: StoragePath) -> None:
    if isinstance(path, RemotePath):
        for lease in tuple(held_leases):
            directory = lease.file.parent
            if f"{path.uri}/".startswith(f"{directory.uri}/") and not lease.is_valid():
                raise ResourceUnavailableError(
                    f"This run lost its lease on {directory} to another run, "
                    f"and stopped before changing {path}."
                )


def _is_object_store(path: RemotePath) -> bool:
    return resolve_filesystem(path)[0].type_name in _OBJECT_STORE_TYPES


def _read_file(path: RemotePath) -> bytes:
    file_system, native_path = resolve_filesystem(path)
    with file_system.open_input_stream(native_path, compression=None) as stream:
        return bytes(stream.read())


def _write_file(path: RemotePath, content: bytes) -> None:
    file_system, native_path = resolve_filesystem(path)
    create_directory(path.parent)
    _verify_leases(path)
    with file_system.open_output_stream(native_path, compression=None) as stream:
        stream.write(content)


def _list_entries(directory: StoragePath, recursive: bool) -> Iterator[tuple[str, fs.FileInfo]]:
    file_system, native_path = resolve_filesystem(directory)
    selector = fs.FileSelector(native_path, allow_not_found=True, recursive=recursive)
    for entry in file_system.get_file_info(selector):
        yield entry.path.removeprefix(native_path).lstrip("/"), entry


@cache
def _open_file_system(uri: str) -> tuple[fs.FileSystem, str]:
    try:
        file_system, root = fs.FileSystem.from_uri(uri)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Cannot open {uri}: {error}") from None
    return file_system, root
