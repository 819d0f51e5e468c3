"""Writes log records to stderr: styled on a terminal, and with times and levels elsewhere."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fmn.console import console

logger = logging.getLogger(__name__)

_PACKAGES = ("fmn", "fmn_pipelines")
_LOG_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
_TERMINAL_FORMATTER = logging.Formatter()


class _ConsoleHandler(logging.Handler):
    """Writes styled text to a terminal, and the time, level and message to a file or pipe."""

    def emit(self, record: logging.LogRecord) -> None:
        if not console.is_terminal:
            console.print(_LOG_FORMATTER.format(record))
            return
        message = _TERMINAL_FORMATTER.format(record)
        if record.levelno >= logging.ERROR:
            console.print(f"Error: {message}", style="red")
        elif record.levelno >= logging.WARNING:
            console.print(f"  warning: {message}", style="yellow")
        elif getattr(record, "is_heading", False):
            console.print(message, style="bold")
        else:
            console.print(f"  {message}", style=getattr(record, "style", None))


def configure_logging() -> None:
    """Send this project's records to stderr, unless the application already handles them.

    The root logger is never changed. Repeated calls have no further effect.
    """
    for package_logger in map(logging.getLogger, _PACKAGES):
        if not package_logger.hasHandlers():
            package_logger.addHandler(_ConsoleHandler())
            package_logger.setLevel(package_logger.level or logging.INFO)
            package_logger.propagate = False


@contextmanager
def log_stage(name: str) -> Iterator[None]:
    """Log `name` as a heading, and the duration of the block if it succeeds."""
    configure_logging()
    logger.info("%s", name, extra={"is_heading": True})
    start_time = time.monotonic()
    yield
    logger.info("done in %.0f s", time.monotonic() - start_time, extra={"style": "dim"})
