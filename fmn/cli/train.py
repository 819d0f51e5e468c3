"""The command line of the training job."""

import os
from typing import Annotated

import typer

from fmn.api.directory_settings import read_choices, use_directory_settings
from fmn.api.thin_log import is_log_too_thin, skip_training
from fmn.cli.options import Assignments, Config, Preset, build_app, run_app
from fmn.storage.filesystem import make_absolute, parse_path
from fmn.storage.output_layout import OutputLayout


def train_model(
    parquet: Annotated[str, typer.Option(help="The triples table: a path or a URI.")],
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Train the network, and write `model` beside the triples. torchrun may launch it."""
    from fmn.train.job import run_training_stage

    triples = make_absolute(parse_path(parquet))
    output_directory, options = OutputLayout(triples.parent), (config, assignments or (), preset)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only rank 0 writes to the directory
        choices = read_choices(output_directory).apply_options(*options)
        if not is_log_too_thin(output_directory):
            run_training_stage(triples, choices.build_settings())
        return
    with use_directory_settings(output_directory, *options, uses_history_store=False) as settings:
        if is_log_too_thin(output_directory):
            skip_training(output_directory, settings)
        else:
            run_training_stage(triples, settings)


def launch_training() -> None:
    """Parse the command line of `python -m fmn.train`, and run it."""
    run_app(build_app(train=train_model))
