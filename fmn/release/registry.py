"""Tracks the active release, and the status and retention of the others."""

import logging
import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from fmn.errors import UserError
from fmn.release.local_cache import delete_pruned_copies
from fmn.storage import filesystem
from fmn.storage.atomic_write import is_committed, replace_text
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout

logger = logging.getLogger(__name__)

ACTIVATED, ROLLED_BACK, REFUSED = "went live", "rolled back", "refused"
_NAME_TIME_FORMAT = "%Y%m%dT%H%M%SZ"
_RETAINED_PREVIOUS_COUNT = 2


def create_release_name(created: datetime) -> str:
    """Return a unique release name that sorts by the time `created`."""
    return f"{created:{_NAME_TIME_FORMAT}}-{uuid4().hex[:4]}"


def list_releases(output_directory: OutputLayout) -> list[str]:
    """Return the names of the committed releases in `output_directory`, newest first."""
    return [
        name
        for name in reversed(_list_release_directories(output_directory))
        if is_committed(output_directory.releases / name)
    ]


def read_active_name(output_directory: OutputLayout) -> str | None:
    """Return the name of the active release in `output_directory`, if there is one."""
    return _read_optional_text(output_directory.current)


def read_status(output_directory: OutputLayout, name: str) -> str | None:
    """Return the status of release `name`, or None if the gate has not evaluated it.

    A status starts with ACTIVATED, ROLLED_BACK or REFUSED.
    """
    return _read_optional_text(_get_status_path(output_directory, name))


def write_status(output_directory: OutputLayout, name: str, status: str) -> None:
    """Store `status` for release `name`."""
    replace_text(_get_status_path(output_directory, name), f"{status}\n")


def activate_release(output_directory: OutputLayout, name: str) -> None:
    """Make release `name` the active one in `output_directory`."""
    replace_text(output_directory.current, f"{name}\n")
    write_status(output_directory, name, ACTIVATED)


def list_previous_releases(output_directory: OutputLayout, before: str) -> list[str]:
    """Return the rollback targets that are older than release `before`, newest first."""
    return [
        name
        for name in list_releases(output_directory)
        if name < before and read_status(output_directory, name) == ACTIVATED
    ]


def protect_releases(output_directory: OutputLayout, release_names: Iterable[str]) -> None:
    """Exempt `release_names` from pruning until `unprotect_release` is called for them.

    A service calls this at start with the values of `experiment.arms`. Values that name no
    release are ignored. If `output_directory` is read-only, a warning is logged.
    """
    for name in sorted(set(release_names).intersection(list_releases(output_directory))):
        try:
            if not is_protected(output_directory, name):
                replace_text(_get_protection_marker(output_directory, name), "")
        except OSError as error:
            logger.warning(
                "Cannot protect release %s from pruning, so give the jobs experiment.arms: %s",
                name,
                error,
            )


def unprotect_release(output_directory: OutputLayout, name: str) -> None:
    """Let release `name` be pruned again once it is older than `retention.release_days`."""
    if not is_protected(output_directory, name):
        raise UserError(f"{output_directory.releases} has no protected release '{name}'.")
    filesystem.remove_path(_get_protection_marker(output_directory, name))


def is_protected(output_directory: OutputLayout, name: str) -> bool:
    """Return whether `protect_releases` has exempted release `name` from pruning."""
    return _get_protection_marker(output_directory, name).exists()


def prune_releases(
    output_directory: OutputLayout, days: float, in_use: Collection[str]
) -> list[str]:
    """Remove the releases older than `days`, unless protected or `in_use`. Return their names."""
    active_name = read_active_name(output_directory) or ""
    # The newest is retained too: its status stops an identical run from publishing it again.
    retained = {
        active_name,
        *list_previous_releases(output_directory, active_name)[:_RETAINED_PREVIOUS_COUNT],
        *list_releases(output_directory)[:1],
        *in_use,
    }
    cutoff_name = f"{datetime.now(UTC) - timedelta(days=days):{_NAME_TIME_FORMAT}}~"
    expired = [
        name
        for name in _list_release_directories(output_directory)
        if name < cutoff_name and name not in retained and not is_protected(output_directory, name)
    ]
    for name in expired:
        filesystem.remove_path(_get_status_path(output_directory, name))
        filesystem.remove_path(output_directory.releases / name)
    delete_pruned_copies(output_directory)
    return expired


def _list_release_directories(output_directory: OutputLayout) -> list[str]:
    """Return the names of committed and uncommitted releases, ignoring unrelated entries."""
    names = (path.name for path in filesystem.list_children(output_directory.releases))
    return [name for name in names if re.match(r"\d{8}T\d{6}Z-", name)]


def _get_status_path(output_directory: OutputLayout, name: str) -> StoragePath:
    return output_directory.releases / f".{name}.fate"


def _get_protection_marker(output_directory: OutputLayout, name: str) -> StoragePath:
    return output_directory.releases / f".{name}.protected"


def _read_optional_text(file: StoragePath) -> str | None:
    try:
        return file.read_bytes().decode(errors="replace").strip()
    except FileNotFoundError, NotADirectoryError:
        return None
