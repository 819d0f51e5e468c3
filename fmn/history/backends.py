"""Opens the history store that the settings select."""

from functools import partial

from fmn.history.site_ids import list_site_ids
from fmn.history.sqlite_store import SqliteStore
from fmn.history.store import Store
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout

_BATCH_TIMEOUT_SECONDS = 10.0


def open_store(
    output_directory: OutputLayout,
    settings: MemorySettings,
    read_timeout_seconds: float | None = None,
) -> Store:
    """Return Redis if `settings` has a URL, else the SQLite file of `output_directory`."""
    if (url := settings.redis_url) is None:
        return SqliteStore(output_directory.memory, settings)
    from fmn.history.redis_store import RedisStore  # redis-py is an optional dependency.

    timeout_seconds = read_timeout_seconds or _BATCH_TIMEOUT_SECONDS
    return RedisStore(url, settings, timeout_seconds, partial(list_site_ids, output_directory))
