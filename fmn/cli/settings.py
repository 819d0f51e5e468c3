"""The `fmn settings` command."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fmn.cli.options import AsJson, Assignments, Config, OutputDirectoryArgument, Preset
from fmn.console import print_table
from fmn.errors import UserError

if TYPE_CHECKING:
    from fmn.settings.choices import Choices


def manage_settings(
    directory: OutputDirectoryArgument,
    unset: Annotated[
        list[str] | None,
        typer.Option(metavar="SECTION[.KEY]", help="Reset to the default. May be repeated."),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Show the settings stored in an output directory, or change them for its next run."""
    from fmn.api.directory_settings import read_choices
    from fmn.runner.lock import lock_output_directory
    from fmn.settings.store import StoredSettings, write_stored_settings
    from fmn.storage.output_layout import OutputLayout

    output_directory = OutputLayout.from_location(directory)
    if not output_directory.root.is_dir():
        raise UserError(f"There is no directory {directory}. Pass the --out of `fmn run`.")
    if unset or config or assignments or preset:
        with lock_output_directory(output_directory):
            choices = read_choices(output_directory).unset_keys(unset or ())
            choices = choices.apply_options(config, assignments or (), preset).prepare_for_storage()
            write_stored_settings(output_directory, StoredSettings(choices=choices))
    _print_choices(read_choices(output_directory), as_json)


def _print_choices(choices: Choices, as_json: bool) -> None:
    from fmn.settings.choices import format_value

    values, sources = choices.dump_values(), choices.get_sources()
    if as_json:
        result = {"values": values, "sources": sources, "uses_redis": choices.uses_redis}
        print(json.dumps(result, indent=2, ensure_ascii=False))
        return
    rows = [[key, format_value(values[key]), sources[key]] for key in values if key in sources]
    if choices.uses_redis:
        rows.append(["memory.url", "a Redis URL, which is not stored", "each run"])
    print_table("Effective settings", ["key", "value", "from"], rows)
    print("Every other setting has its default. --json lists them all.")
