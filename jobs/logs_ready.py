"""Test a log's readiness: python jobs/logs_ready.py LOG --day YYYY-MM-DD --out DIR"""

import logging
import os
from datetime import UTC, datetime

import typer

from fmn.api.directory_settings import read_choices
from fmn.cli.options import Config, OutputDirectoryOption, RequiredDay, build_app, run_app
from fmn.runner.schedule import find_wait_reason
from fmn.storage.output_layout import OutputLayout

logger = logging.getLogger("fmn.runner.logs_ready")


def check_log_readiness(
    log: str, day: RequiredDay, out: OutputDirectoryOption, config: Config = None
) -> None:
    """Exit with 0 if the day has ended and LOG is complete, and with 75 if not yet."""
    settings = read_choices(OutputLayout.from_location(out)).apply_options(config).build_settings()
    if reason := find_wait_reason(log, day, settings.input.timezone, datetime.now(UTC)):
        logger.info("Waiting: %s.", reason)
        raise typer.Exit(os.EX_TEMPFAIL)


if __name__ == "__main__":
    run_app(build_app(job=check_log_readiness))
