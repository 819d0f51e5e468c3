"""Runs independent Spark actions at the same time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def open_action_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield threads for Spark actions. On exit, pending ones are dropped and running ones awaited.

    Planning a query takes one core, and a stage's last task leaves the others idle, so a second
    query fills those gaps.
    """
    executor = ThreadPoolExecutor(2)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
