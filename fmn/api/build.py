"""Runs the pipeline for `Site`, on paths or DataFrames."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from fmn.api import pipeline
from fmn.api.dataframes import collect_inputs, stage_inputs
from fmn.api.directory_settings import use_directory_settings
from fmn.storage.output_layout import OutputLayout


def build_site(
    output_directory: OutputLayout,
    logs: object,
    catalogue: object,
    day: date | None = None,
    config: Path | None = None,
    assignments: Sequence[str] = (),
    preset: str | None = None,
) -> None:
    """Do what `fmn run` does in `output_directory`, with the options of the same names.

    `logs` and `catalogue` are what `collect_inputs` takes, and `catalogue` may be None.
    """
    log_inputs = collect_inputs(logs, "logs")
    catalogue_inputs = [] if catalogue is None else collect_inputs(catalogue, "catalogue")
    with (
        use_directory_settings(output_directory, config, assignments, preset) as settings,
        stage_inputs(log_inputs, catalogue_inputs, output_directory) as (log_files, product_files),
    ):
        pipeline.run_pipeline(log_files, output_directory, settings, day, product_files)
