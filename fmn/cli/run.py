"""The `fmn run` command."""

from typing import Annotated

import typer

from fmn.cli.options import Assignments, Config, Day, OutputDirectoryOption, Preset


def run_stages(
    out: OutputDirectoryOption,
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="[LOG]...", help="Files, directories or globs.")
    ] = None,
    catalogue: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A product catalogue, with which LOG may be absent."),
    ] = None,
    day: Day = None,
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Run every stage, from raw search logs to a published release and a report."""
    from fmn.api.directory_settings import use_directory_settings
    from fmn.storage.output_layout import OutputLayout

    output_directory = OutputLayout.from_location(out)
    with use_directory_settings(output_directory, config, assignments or (), preset) as settings:
        # The import is slow, so invalid settings are reported first.
        from fmn.api.pipeline import run_pipeline

        run_pipeline(logs or (), output_directory, settings, day, catalogue or ())
