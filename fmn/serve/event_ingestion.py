"""Writes posted events to the histories, the event log and the votes for live trends."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.history import EventHistories, HistoryUnavailableError
from fmn.history.redaction import redact_event
from fmn.history.store import IncompatibleStoreError
from fmn.safety.query_validation import FUTURE_TIME, NO_USER, get_rejection_reason
from fmn.serve import metrics
from fmn.serve.eraser import Eraser
from fmn.serve.event_log import EventLog
from fmn.serve.schemas import EventReceipt, Receipt
from fmn.serve.tokens import CLOCK_SKEW_SECONDS
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.trends.recorder import VoteRecorder

logger = logging.getLogger(__name__)

MAX_TOKEN_EVENT_AGE_SECONDS = 3600
"""Long enough to report a click on an earlier search, which repeats that search's time."""
PAST_TIME = "time in the past"
ERASED = "erased"


class EventIngestor:
    """Writes to `histories` and the event log of `output_directory`, within `settings`.

    `secret` keys the digests of addresses in the votes for live trends.
    """

    def __init__(
        self,
        output_directory: OutputLayout,
        histories: EventHistories,
        settings: Settings,
        secret: bytes = b"",
    ) -> None:
        self.vote_recorder = VoteRecorder(histories, settings.trends, secret)
        self.eraser = Eraser(output_directory, histories)
        self._histories, self._session_limits = histories, settings.sessions
        self._event_log = EventLog(output_directory.events)
        self._lost_since: float | None = None
        try:
            histories.store.verify_database()
        except IncompatibleStoreError:
            raise
        except HistoryUnavailableError as error:
            logger.warning("Starting without histories. %s", error)
        if output_directory.is_remote:
            # A new machine must know every erasure before its first request.
            with suppress(HistoryUnavailableError):
                self.eraser.exchange_erasures()

    def list_periodic_tasks(self) -> list[tuple[float, Callable[[], None]]]:
        """Return `(interval_seconds, task)` for each maintenance task that a worker must run."""
        return [
            (1, self.restore_lost_writes),
            (1, self.eraser.import_recent_erasures),
            (1, self.eraser.clear_caches_if_erased),
            (1, self.eraser.run_pending_jobs),
            (60, self.eraser.exchange_erasures),
            (3600, self._histories.delete_expired),
        ]

    def ingest_events(self, events: Sequence[Event], is_trusted: bool = True) -> Receipt:
        """Store and log the valid `events`. Unless `is_trusted`, their times must be recent."""
        reasons = [self._get_drop_reason(event, is_trusted) for event in events]
        outcomes = list(zip(events, reasons, strict=True))
        if accepted := [redact_event(event) for event, reason in outcomes if not reason]:
            # The store is first: it is the likelier to fail, and then nothing has been logged.
            self._histories.write_events(accepted, self._session_limits)
            self._event_log.append_records(accepted, self.eraser.is_erased)
            self.vote_recorder.enqueue_events(accepted, is_trusted)
        for reason in reasons:
            metrics.EVENTS.labels(reason or "stored").inc()
        receipts = [EventReceipt(time=event.time, dropped=reason) for event, reason in outcomes]
        return Receipt(stored=len(accepted), dropped=len(events) - len(accepted), events=receipts)

    def erase_user(self, user_key: str) -> None:
        """Erase the person whom `user_key` identifies."""
        self.eraser.erase_user(user_key)

    def restore_lost_writes(self) -> None:
        """If the store has lost writes, repeat this worker's from the event log."""
        if self._lost_since is None:
            self._lost_since = self._histories.store.detect_lost_writes()
        if self._lost_since is None:
            return
        logger.warning("Redis has lost writes. Restoring this worker's from the event log.")
        self.eraser.exchange_erasures()
        self.eraser.mark_store_stale()
        events = self._event_log.read_process_events(self._lost_since)
        self._histories.restore_events(events, self._lost_since, self._session_limits)
        self._lost_since = None

    def _get_drop_reason(self, event: Event, is_trusted: bool) -> str | None:
        if resolve_user_key(event.user, event.anonymous_id, event.session_id) is None:
            return NO_USER
        # A visitor's dates must neither move the end of the log nor fall into another day's run.
        age_seconds = time.time() - event.timestamp
        if not is_trusted and age_seconds < -CLOCK_SKEW_SECONDS:
            return FUTURE_TIME
        if not is_trusted and age_seconds > MAX_TOKEN_EVENT_AGE_SECONDS:
            return PAST_TIME
        return get_rejection_reason(event.query) or (
            ERASED if self.eraser.is_erased(event) else None
        )
