"""The layout of an output directory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, quote

from fmn.errors import UserError
from fmn.storage.filesystem import DIRECTORY_MODE, StoragePath, parse_path
from fmn.storage.permissions import is_shared_with_group, restrict_access
from fmn_schemas.catalogue import CATALOGUE_SUMMARY

_STATE_DIRECTORIES = ("checkpoints", "erasures", "events", "exposures", "memory")
_TABLE_DIRECTORIES = ("cleaned", "sessions", "rejected", "vocab", "candidates", "triples")
_PRIVATE_DIRECTORIES = (*_STATE_DIRECTORIES, *_TABLE_DIRECTORIES, "model", "releases", "cases")


@dataclass(frozen=True)
class OutputLayout:
    """The paths in the output directory `root`, which is a local path or a URI."""

    root: StoragePath

    @classmethod
    def from_location(cls, location: str | StoragePath) -> Self:
        """Return the layout of the path or URI `location`."""
        return cls(parse_path(location))

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.root, Path)

    @property
    def local_directory(self) -> Path:
        """The directory for state that needs a local disk: `root` itself, unless it is a URI."""
        if isinstance(self.root, Path):
            return self.root
        state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        # Two S3 servers may have buckets of the same name.
        endpoints = parse_qs(self.root.options).get("endpoint_override", [])
        return state_home / "fmn" / quote("@".join([self.root.uri.replace("://", "/"), *endpoints]))

    def create_local_directory(self) -> None:
        """Create `local_directory`, restricted to its owner and any group it is shared with.

        If its own mode cannot be changed, as on a volume that root owns, the subdirectories with
        users' data are restricted instead. Raises if a writable one stays open to other users.
        """
        self.local_directory.mkdir(DIRECTORY_MODE, parents=True, exist_ok=True)
        keep_group = is_shared_with_group(self.local_directory)
        if restrict_access(self.local_directory, keep_group) or not os.access(
            self.local_directory, os.W_OK
        ):
            return
        for name in _PRIVATE_DIRECTORIES:
            directory = self.local_directory / name
            if name in _STATE_DIRECTORIES:
                directory.mkdir(DIRECTORY_MODE, exist_ok=True)
            is_world_accessible = directory.is_dir() and not restrict_access(directory, keep_group)
            if is_world_accessible and os.access(directory, os.W_OK):
                raise UserError(
                    f"Every user of this machine has access to {directory}, which is for users' "
                    f"data. As its owner, run: chmod o-rwx {directory}"
                )

    @property
    def cleaned(self) -> StoragePath:
        return self.root / "cleaned"

    @property
    def sessions(self) -> StoragePath:
        return self.root / "sessions"

    @property
    def rejected(self) -> StoragePath:
        return self.root / "rejected"

    @property
    def vocab(self) -> StoragePath:
        return self.root / "vocab"

    @property
    def candidates(self) -> StoragePath:
        return self.root / "candidates"

    @property
    def triples(self) -> StoragePath:
        return self.root / "triples"

    @property
    def catalogue(self) -> StoragePath:
        return self.root / "catalogue"

    @property
    def has_catalogue(self) -> bool:
        """Whether a product catalogue has been read. A user's own directory is none."""
        return (self.catalogue / CATALOGUE_SUMMARY).exists()

    @property
    def model(self) -> StoragePath:
        return self.root / "model"

    @property
    def stage_markers(self) -> StoragePath:
        return self.root / "stamps"

    @property
    def releases(self) -> StoragePath:
        return self.root / "releases"

    @property
    def current(self) -> StoragePath:
        """The file with the active release's name. Unlike a symlink, it survives any copy."""
        return self.root / "current"

    @property
    def report(self) -> StoragePath:
        return self.root / "report.html"

    @property
    def refusal_report(self) -> StoragePath:
        """The report on the latest release, if the gate refused it."""
        return self.root / "report-refused.html"

    @property
    def cases(self) -> StoragePath:
        return self.root / "cases"

    @property
    def checkpoints(self) -> Path:
        return self._get_state_directory("checkpoints")

    @property
    def memory(self) -> Path:
        return self._get_state_directory("memory")

    @property
    def events(self) -> Path:
        return self._get_state_directory("events")

    @property
    def exposures(self) -> Path:
        return self._get_state_directory("exposures")

    def _get_state_directory(self, name: str) -> Path:
        """Return the local subdirectory `name`, restricting access to its parent first.

        A missing local `root` is not created, since it may be mistyped.
        """
        if self.is_remote or self.local_directory.is_dir():
            self.create_local_directory()
        return self.local_directory / name
