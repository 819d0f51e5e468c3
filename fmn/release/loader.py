"""Opens and verifies releases. Each is an immutable directory; `current` names the active one."""

import hashlib
import json
import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from fmn.errors import UserError
from fmn.release import local_cache
from fmn.release.manifest import FORMAT_VERSION, MANIFEST, Manifest
from fmn.release.migrations import migrate_tables
from fmn.release.registry import read_active_name
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint
from fmn.settings import load_settings
from fmn.storage.atomic_write import delete_staging_files, replace_directory
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.candidates import HELD_OUT

logger = logging.getLogger(__name__)

# The files of versions 1 and 2 that `write_indexes` derives from the others.
_DERIVED_FILE_SUFFIXES = (".arrow", "index.faiss", "index.json", "vectors.npy")
_COPY_CHECKSUMS = "checksums.json"


@dataclass(frozen=True)
class Release:
    """The release of `output_directory` that `manifest` describes."""

    output_directory: OutputLayout
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.manifest.name

    @cached_property
    def path(self) -> Path:
        """The local directory of the artifacts. For an older format, this migrates a copy."""
        return self._get_artifact_directory("")

    @property
    def _stored_path(self) -> Path:
        return local_cache.get_release_path(self.output_directory, self.name)

    def fetch_held_out(self) -> Path:
        """Verify and return the directory of the artifacts from before the validation slice.

        Evaluation measures these artifacts.
        """
        self.verify_checksums(f"{HELD_OUT}/")
        return self._get_artifact_directory(f"{HELD_OUT}/")

    def get_settings_sections(self, *sections: str) -> dict[str, Any]:
        """Return the named `sections` of the settings that the release was built with."""
        settings = load_settings(base=self.manifest.settings)
        return {section: getattr(settings, section) for section in sections}

    def verify_checksums(self, subdirectory: str = "") -> None:
        """Verify the files directly in `subdirectory`, first downloading them if remote.

        `subdirectory` is empty or ends with a slash. A mismatch raises UserError.
        """

        def find_mismatches(checksums: Mapping[str, str]) -> dict[str, str]:
            return {
                file: checksum
                for file, checksum in checksums.items()
                if _compute_sha256(self._stored_path / file) != checksum
            }

        mismatches = find_mismatches(self._select_checksums(subdirectory))
        try:
            local_cache.fetch_files(self.output_directory, self.name, mismatches)
        except FileNotFoundError as error:
            raise UserError(f"Release {self.name} is damaged: {error}") from None
        if mismatches := find_mismatches(mismatches):
            raise UserError(f"Release {self.name} is damaged: {', '.join(mismatches)} changed.")

    def _select_checksums(self, subdirectory: str) -> dict[str, str]:
        return {
            file: checksum
            for file, checksum in self.manifest.checksums.items()
            if file[: file.rfind("/") + 1] == subdirectory
        }

    def _get_artifact_directory(self, subdirectory: str) -> Path:
        """Return the verified `subdirectory`, or its migrated copy, which is written once."""
        if self.manifest.format_version == FORMAT_VERSION:
            return self._stored_path / subdirectory
        checksums = self._select_checksums(subdirectory)
        parent = local_cache.create_migration_directory(self.output_directory, self.name)
        path = parent / compute_fingerprint(compute_code_fingerprint(), checksums)[:16]
        with FileLock(parent / ".lock", mode=0o660):
            if not _is_intact_copy(path):
                logger.info("Migrating release %s to %s.", self.name, path)
                delete_staging_files(parent)
                with replace_directory(path) as staging_path:
                    self._write_migrated_copy(list(checksums), staging_path)
        return path

    def _write_migrated_copy(self, files: list[str], directory: Path) -> None:
        # Spark jobs read manifests through this module, and must not load FAISS.
        from fmn.release.artifacts import write_indexes

        for file in files:
            if not file.endswith(_DERIVED_FILE_SUFFIXES):
                shutil.copyfile(self._stored_path / file, directory / Path(file).name)
        migrate_tables(directory)
        write_indexes(directory, self.get_settings_sections("index")["index"])
        checksums = compute_checksums(directory)
        (directory / _COPY_CHECKSUMS).write_text(json.dumps(checksums))


def open_release(output_directory: OutputLayout, name: str | None = None) -> Release:
    """Open release `name`, by default the active one, verifying every file that serving reads."""
    release = Release(output_directory, read_manifest(output_directory, name))
    local_cache.fetch_rules(output_directory)
    local_cache.delete_pruned_copies(output_directory)
    release.verify_checksums()
    return release


def read_manifest(output_directory: OutputLayout, name: str | None = None) -> Manifest:
    """Read the manifest of release `name` in `output_directory`, by default the active one."""
    name = name or read_active_name(output_directory)
    if not name:
        if not output_directory.root.is_dir():
            raise UserError(
                f"There is no directory {output_directory.root}. Name the --out of `fmn run`."
            )
        raise UserError(f"There is no release in {output_directory.root}. `fmn run` publishes one.")
    if not (path := output_directory.releases / name).is_dir():
        raise UserError(f"There is no release '{name}' in {output_directory.releases}.")
    try:
        stored_manifest = json.loads((path / MANIFEST).read_bytes())
        if stored_manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"Release {name} has format_version {stored_manifest['format_version']}, "
                f"from a newer version of fmn-suggest. This one reads up to {FORMAT_VERSION}."
            )
        return Manifest.model_validate(stored_manifest | {"name": name})
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Release {name} is damaged: {error}") from None


def compute_checksums(path: Path) -> dict[str, str]:
    """Return the SHA-256 of every file under `path`, by relative path."""
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return {file.relative_to(path).as_posix(): _compute_sha256(file) for file in files}


def _is_intact_copy(directory: Path) -> bool:
    try:
        checksums = json.loads((directory / _COPY_CHECKSUMS).read_bytes())
    except FileNotFoundError, ValueError:
        return False
    return all(_compute_sha256(directory / file) == checksums[file] for file in checksums)


def _compute_sha256(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
