"""Replaces training while a site has a catalogue, but too few searches to learn from."""

import logging
from collections.abc import Callable

from fmn.runner import stage_cache
from fmn.runner.subprocess_runner import run_in_subprocess
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn_schemas.triples import TRAIN

logger = logging.getLogger(__name__)

MIN_TRAINING_EXAMPLES = 500
"""With fewer, the network's scores for the catalogue's phrases would be noise."""


def is_log_too_thin(output_directory: OutputLayout) -> bool:
    """Return whether `output_directory` has a catalogue and too few training examples."""
    if not output_directory.has_catalogue:
        return False
    if not output_directory.sessions.exists():
        return not output_directory.triples.exists()  # triples may be the user's own
    stage_cache.require_table(output_directory.triples, "triples")
    path = output_directory.triples / f"split={TRAIN}"
    return not path.is_dir() or open_dataset(path).count_rows() < MIN_TRAINING_EXAMPLES


def skip_training(
    output_directory: OutputLayout,
    settings: Settings,
    call_in_child: Callable[..., object] = run_in_subprocess,
) -> None:
    """Complete the training stage of `output_directory` with an untrained network.

    `call_in_child` runs the function that needs torch, as `run_in_subprocess` does.
    """

    def write_network() -> None:
        logger.info(f"skipped until the log gives {MIN_TRAINING_EXAMPLES} examples")
        call_in_child("fmn.train.untrained:write_untrained_network", output_directory, settings)

    stage_cache.TRAIN.run_if_stale(output_directory, settings, write_network, settings.vocab)
