"""Runs every stage in order, from raw logs and a catalogue to an active release."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from functools import partial

from fmn.api.thin_log import is_log_too_thin, skip_training
from fmn.errors import EmptyLogError, UserError
from fmn.publish import publish_release
from fmn.runner import stage_cache
from fmn.runner.lock import lock_output_directory
from fmn.runner.subprocess_runner import start_subprocess
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.readers.files import find_files
from fmn_pipelines.stages.build_catalogue import run_catalogue_job
from fmn_pipelines.stages.runner import TABLE_JOBS, run_sessionize, run_table_job

logger = logging.getLogger(__name__)

# These are imported while Spark runs, since they take seconds. torch's optimizers load the second.
_TRAINING_MODULES = ("fmn.train.job", "torch._dynamo")


def run_pipeline(
    logs: Sequence[str],
    output_directory: OutputLayout,
    settings: Settings,
    day: date | None = None,
    catalogue: Sequence[str] = (),
) -> None:
    """Build and publish a release from `logs` in `output_directory`, with `settings`.

    With `day`, `logs` cover that date and are added to the days already ingested. `catalogue` lists
    the product files. If either list is empty, what the directory already has stays in use. Stages
    whose inputs are unchanged are skipped.
    """
    if not logs and (day or not catalogue):
        raise UserError(f"Give a LOG{' with --day' if day else ', or --catalogue FILE, or both'}.")
    # Fail on a mistyped path before creating the output directory.
    input_bytes = sum(file.size for file in find_files([*logs, *catalogue]))
    with lock_output_directory(output_directory), ExitStack() as trainer_lifetime:
        call_in_trainer = trainer_lifetime.enter_context(start_subprocess(*_TRAINING_MODULES))
        if catalogue:
            run_catalogue_job(catalogue, output_directory, settings, input_bytes)
        if logs:
            try:
                run_sessionize(logs, output_directory, settings, day)
            except EmptyLogError as error:
                # Once a site has had searches, an empty log is a fault.
                if output_directory.sessions.exists() or not output_directory.has_catalogue:
                    raise
                logger.warning("%s Only the catalogue is used.", error)
        if output_directory.sessions.exists():
            for stage in TABLE_JOBS:
                run_table_job(stage, output_directory, settings)
        if is_log_too_thin(output_directory):
            skip_training(output_directory, settings, call_in_trainer)
        else:
            run_training = partial(
                call_in_trainer, "fmn.train.job:train_network", output_directory.triples, settings
            )
            stage_cache.TRAIN.run_if_stale(
                output_directory, settings, run_training, output_directory.triples
            )
        trainer_lifetime.close()  # torch would hold its memory until the end
        publish_release(output_directory, settings)
