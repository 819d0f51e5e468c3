"""Ingest search logs: spark-submit jobs/sessionize.py LOG... --out DIR"""

from fmn.api.directory_settings import use_directory_settings
from fmn.cli.options import (
    Assignments,
    Config,
    Day,
    Logs,
    OutputDirectoryOption,
    Preset,
    build_app,
    run_app,
)
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.runner import run_sessionize


def sessionize_logs(
    logs: Logs,
    out: OutputDirectoryOption,
    day: Day = None,
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Read raw search logs into DIR/sessions."""
    output_directory = OutputLayout.from_location(out)
    with use_directory_settings(output_directory, config, assignments or (), preset) as settings:
        run_sessionize(logs, output_directory, settings, day)


if __name__ == "__main__":
    run_app(build_app(job=sessionize_logs))
