"""Reads a history for a suggestion, with a circuit breaker for a store that times out."""

import logging
import threading
import time

from fmn.events.search import HistorySnapshot
from fmn.history import EventHistories, HistoryUnavailableError

logger = logging.getLogger(__name__)


class HistoryCircuitBreaker:
    """Reads from `histories`, whose reads time out after `timeout_seconds`."""

    def __init__(self, histories: EventHistories, timeout_seconds: float) -> None:
        self._histories = histories
        self._slow_failure_seconds = timeout_seconds / 2
        self._probe_lock = threading.Lock()
        self._is_failing = False

    def read_history(self, user_key: str | None) -> HistorySnapshot | None:
        """Return the history of `user_key`, or None if the store is unavailable.

        After a timeout, requests skip the store until a background probe gets a response.
        """
        if user_key is None:
            return HistorySnapshot()
        if self._probe_lock.locked():
            return None
        history, timed_out = self._try_read(user_key)
        if timed_out and self._probe_lock.acquire(blocking=False):
            threading.Thread(target=self._probe_store, daemon=True).start()
        return history

    async def poll_history(self, user_key: str | None) -> HistorySnapshot | None:
        """Return the history of `user_key` without blocking, or None if it needs `read_history`."""
        if user_key is None:
            return HistorySnapshot()
        return None if self._is_failing else await self._histories.poll_snapshot(user_key)

    def _probe_store(self) -> None:
        try:
            while self._try_read("")[1]:
                pass
        finally:
            self._probe_lock.release()

    def _try_read(self, user_key: str) -> tuple[HistorySnapshot | None, bool]:
        """Return the history or None, and whether the read timed out rather than failed fast."""
        start_time = time.monotonic()
        try:
            history = self._histories.read_snapshot(user_key)
        except HistoryUnavailableError as error:
            if not self._is_failing:
                logger.warning(
                    "Suggestions are not personalized until the store recovers. %s", error
                )
            self._is_failing = True
            return None, time.monotonic() - start_time > self._slow_failure_seconds
        if self._is_failing:
            logger.info("The history store is available again.")
        self._is_failing = False
        return history, False
