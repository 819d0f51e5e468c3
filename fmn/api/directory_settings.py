"""Gives every job the settings of its output directory, and stores the changes that succeed."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fmn.errors import GateRefusedError, UserError
from fmn.logging import configure_logging
from fmn.release.promotion import find_baseline_manifest
from fmn.release.registry import read_active_name
from fmn.settings import Settings
from fmn.settings.choices import Choices, format_value
from fmn.settings.migration import infer_choices
from fmn.settings.store import StoredSettings, read_stored_settings, write_stored_settings
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.cleaned import MANIFEST_FILE

logger = logging.getLogger(__name__)


@contextmanager
def use_directory_settings(
    output_directory: OutputLayout,
    config: Path | None = None,
    assignments: Iterable[str] = (),
    preset: str | None = None,
    *,
    uses_history_store: bool = True,
) -> Iterator[Settings]:
    """Yield the settings stored in `output_directory`, updated by one command's options.

    The update is stored if the block succeeds or activates a new release. If the gate
    refuses the release, the update is stored only when that release is promoted.

    Args:
        output_directory: The directory that the job writes. It need not exist yet.
        config: A TOML file, which replaces the previous one.
        assignments: `section.key=value` pairs, which add to the previous ones.
        preset: A preset's name, or None for the previous one.
        uses_history_store: Whether the job reads erasures or writes histories, and so must have
            the Redis URL if the directory uses Redis.
    """
    configure_logging()
    stored = read_stored_settings(output_directory)
    previous_choices = read_choices(output_directory)
    choices = previous_choices.apply_options(config, assignments, preset)
    settings, storable_choices = choices.build_settings(), choices.prepare_for_storage()
    if uses_history_store:
        require_redis_url(output_directory, storable_choices, settings)
    previous_release = read_active_name(output_directory) or ""
    if stored or previous_release:
        _log_changes(previous_choices, choices)

    def store_choices() -> None:
        if stored is None or storable_choices != previous_choices:
            write_stored_settings(output_directory, StoredSettings(choices=storable_choices))

    try:
        yield settings
    except GateRefusedError as refusal:
        if refusal.release_name and storable_choices != previous_choices:
            logger.warning("the changed settings are stored only if the release is promoted")
            refused_choices = stored.refused_choices if stored else {}
            refused_choices = refused_choices | {refusal.release_name: storable_choices}
            write_stored_settings(
                output_directory,
                StoredSettings(choices=previous_choices, refused_choices=refused_choices),
            )
        raise
    except BaseException:
        if (read_active_name(output_directory) or "") > previous_release:  # names sort by time
            store_choices()
        raise
    store_choices()


def require_redis_url(output_directory: OutputLayout, choices: Choices, settings: Settings) -> None:
    """Raise `UserError` if the `choices` of `output_directory` use Redis, and `settings` do not."""
    if choices.uses_redis and not settings.memory.redis_url:
        raise UserError(
            f"{output_directory.root} keeps histories and erasures in Redis, whose URL is never "
            "stored. Set FMN_MEMORY_URL or memory.url. To stop using Redis, pass --set memory.url="
        )


def read_choices(output_directory: OutputLayout) -> Choices:
    """Return the stored choices of `output_directory`, or else those of its active release."""
    if stored := read_stored_settings(output_directory):
        return stored.choices
    if (manifest := find_baseline_manifest(output_directory)) is None:
        return Choices()
    window = dict(manifest.settings["window"])
    # Version 1 stored window.days in the ingestion manifest; a later release may lack it.
    with suppress(FileNotFoundError, ValueError):
        ingestion_manifest = json.loads((output_directory.cleaned / MANIFEST_FILE).read_bytes())
        window["days"] = window["days"] or ingestion_manifest.get("window_days")
    return infer_choices(manifest.settings | {"window": window})


def _log_changes(previous_choices: Choices, choices: Choices) -> None:
    """Log each setting whose value differs between `previous_choices` and `choices`."""
    previous_values = previous_choices.dump_values()
    for key, value in choices.dump_values().items():
        if value != previous_values[key]:
            previous_text, text = format_value(previous_values[key]), format_value(value)
            logger.info("setting %s changes from %s to %s", key, previous_text, text)
