"""The command line of a job that works on an output directory."""

from collections.abc import Callable

from fmn.api.directory_settings import use_directory_settings
from fmn.cli.options import Assignments, Config, OutputDirectoryOption, Preset, build_app, run_app
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout


def launch_job(
    job: Callable[[OutputLayout, Settings], object],
    summary: str | None,
    uses_history_store: bool = False,
) -> None:
    """Run `job` as a command whose help is `summary`, with its output directory's settings.

    `uses_history_store` is passed to `use_directory_settings`.
    """

    def run_job(
        out: OutputDirectoryOption,
        config: Config = None,
        assignments: Assignments = None,
        preset: Preset = None,
    ) -> None:
        output_directory = OutputLayout.from_location(out)
        with use_directory_settings(
            output_directory,
            config,
            assignments or (),
            preset,
            uses_history_store=uses_history_store,
        ) as settings:
            job(output_directory, settings)

    run_job.__doc__ = summary
    run_app(build_app(job=run_job))
