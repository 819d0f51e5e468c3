"""Read a product catalogue: spark-submit jobs/build_catalogue.py FILE... --out DIR"""

from typing import Annotated

import typer

from fmn.api.directory_settings import use_directory_settings
from fmn.cli.options import Assignments, Config, OutputDirectoryOption, Preset, build_app, run_app
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.build_catalogue import run_catalogue_job


def read_catalogue(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="The product files.")],
    out: OutputDirectoryOption,
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Read products into DIR/catalogue, and mine their phrases."""
    output_directory, options = OutputLayout.from_location(out), (config, assignments or (), preset)
    with use_directory_settings(output_directory, *options, uses_history_store=False) as settings:
        run_catalogue_job(files, output_directory, settings)


if __name__ == "__main__":
    run_app(build_app(job=read_catalogue))
