"""Per-user search histories. They store events, not vectors, so they suit any release."""

from functools import partial

from fmn.history.backends import open_store
from fmn.history.erasures import read_erasure_time
from fmn.history.event_history import EventHistories
from fmn.history.store import HistoryUnavailableError
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout

__all__ = ["EventHistories", "HistoryUnavailableError", "open_histories"]


def open_histories(
    output_directory: OutputLayout, settings: MemorySettings, is_serving: bool = False
) -> EventHistories:
    """Return the histories of `output_directory`. The store connects at its first use.

    If `is_serving`, a read times out after `settings.timeout_ms` instead of the much longer
    timeout for batch jobs.
    """
    read_timeout_seconds = settings.timeout_ms / 1000 if is_serving else None
    store = open_store(output_directory, settings, read_timeout_seconds)
    return EventHistories(store, settings, partial(read_erasure_time, output_directory))
