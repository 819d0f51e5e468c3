"""Lists, promotes and rolls back releases, without waiting for a running pipeline."""

import logging
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from fmn.errors import UserError
from fmn.release import registry
from fmn.release.loader import open_release, read_manifest
from fmn.release.manifest import Manifest
from fmn.settings.store import StoredSettings, read_stored_settings, write_stored_settings
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.evaluation import SYSTEM_NAME

logger = logging.getLogger(__name__)


class ReleaseSummary(BaseModel):
    """One row of `fmn releases`."""

    name: str
    state: str
    log_end: datetime | None = None
    searches: int = 0
    queries: int = 0
    mrr: dict[str, float] = {}
    protected: bool = False
    """Whether a service registered it as an experiment arm, which exempts it from pruning."""


def list_release_summaries(output_directory: OutputLayout) -> list[ReleaseSummary]:
    """Summarize the releases in `output_directory`, newest first."""
    if not (names := registry.list_releases(output_directory)):
        raise UserError(f"There is no release in {output_directory.root}. `fmn run` publishes one.")
    active_name = registry.read_active_name(output_directory)
    return [_summarize_release(output_directory, name, name == active_name) for name in names]


def find_baseline_manifest(output_directory: OutputLayout) -> Manifest | None:
    """Return the active release's manifest or, if unreadable, the latest readable before it."""
    if not (active_name := registry.read_active_name(output_directory)):
        return None
    with suppress(UserError):
        return read_manifest(output_directory, active_name)
    logger.warning("the manifest of the live release %s is unreadable", active_name)
    for name in registry.list_previous_releases(output_directory, active_name):
        with suppress(UserError):
            return read_manifest(output_directory, name)
    return None


def promote_release(output_directory: OutputLayout, name: str) -> None:
    """Activate release `name`, and store any changed settings that the gate refused.

    A newer release that it replaces is marked as rolled back, so that later rollbacks skip it.
    """
    name = open_release(output_directory, name).name
    active_name = registry.read_active_name(output_directory)
    registry.activate_release(output_directory, name)
    if active_name and active_name > name:
        registry.write_status(output_directory, active_name, registry.ROLLED_BACK)
    stored_settings = read_stored_settings(output_directory)
    if stored_settings and name in stored_settings.refused_choices:
        write_stored_settings(
            output_directory, StoredSettings(choices=stored_settings.refused_choices[name])
        )


def roll_back_release(output_directory: OutputLayout) -> None:
    """Promote the latest previously active release in `output_directory`."""
    active_name = registry.read_active_name(output_directory) or ""
    if not (previous_names := registry.list_previous_releases(output_directory, active_name)):
        raise UserError(f"{output_directory.root} has no earlier release that went live.")
    promote_release(output_directory, previous_names[0])


def _summarize_release(
    output_directory: OutputLayout, name: str, is_active: bool
) -> ReleaseSummary:
    try:
        manifest = read_manifest(output_directory, name)
    except UserError:
        return ReleaseSummary(
            name=name, state="live, but unreadable" if is_active else "unreadable"
        )
    return ReleaseSummary(
        name=name,
        state="live"
        if is_active
        else registry.read_status(output_directory, name) or "not yet judged",
        log_end=manifest.log.last_time,
        searches=manifest.log.searches,
        queries=manifest.index.size,
        protected=registry.is_protected(output_directory, name),
        mrr={
            task: result.systems[SYSTEM_NAME].mrr
            for task, result in manifest.evaluation.tasks.items()
        },
    )
