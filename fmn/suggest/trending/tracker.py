"""Keeps the trends of a process's suggesters current."""

import threading
import time
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from fmn.history.store import Store
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester
from fmn.suggest.trending.index import build_trend_index
from fmn.trends.window import VoteWindow

# Counting takes at most a twentieth of a core, unless that would delay a trend for too long.
_IDLE_TIME_RATIO, _MAX_IDLE_SECONDS = 20, 20


class TrendTracker:
    """Follows the votes in `store` for `output_directory`, within `settings`. Thread-safe."""

    def __init__(self, output_directory: OutputLayout, store: Store, settings: Settings) -> None:
        retention_seconds = min(settings.trends.days * 86_400, settings.memory.retention_seconds)
        self._window = VoteWindow(
            output_directory, store, settings.trends.max_votes, retention_seconds
        )
        self._counted_versions = WeakKeyDictionary[Suggester, int]()
        self._removal_count, self._next_count_time = 0, 0.0
        self._lock = threading.Lock()

    def update_suggesters(self, suggesters: Iterable[Suggester]) -> None:
        """Read the latest votes, and give each of `suggesters` its trends.

        If the store fails, erasures still apply before `HistoryUnavailableError` is raised.
        """
        with self._lock:
            try:
                self._window.read_changes()
            finally:
                self._count_votes(suggesters)

    def delete_removed_votes(self) -> None:
        """Delete the erased, retracted, expired and evicted votes from the store."""
        with self._lock:
            self._window.delete_removed()

    def _count_votes(self, suggesters: Iterable[Suggester]) -> None:
        window, start_time = self._window, time.thread_time()
        is_due = (
            time.monotonic() >= self._next_count_time or window.removal_count != self._removal_count
        )
        for suggester in suggesters:
            version = self._counted_versions.get(suggester)
            if suggester.settings.trends.enabled and (
                version is None or (is_due and version != window.version)
            ):
                suggester.request_builder.trends = build_trend_index(
                    window.votes.values(),
                    suggester.artifacts,
                    suggester.settings,
                    suggester.release.manifest.log.min_users,
                )
                self._counted_versions[suggester] = window.version
        if is_due:
            idle_seconds = _IDLE_TIME_RATIO * (time.thread_time() - start_time)
            self._next_count_time = time.monotonic() + min(idle_seconds, _MAX_IDLE_SECONDS)
            self._removal_count = window.removal_count
