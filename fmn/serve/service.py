"""One worker's components, its thread pools, and its periodic tasks."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile

from fmn.errors import UserError
from fmn.events.keystrokes import MAX_KEYSTROKE_GAP_SECONDS
from fmn.history import HistoryUnavailableError, open_histories
from fmn.history.erasures import get_records_directory
from fmn.history.store import WRITE_TIMEOUT_SECONDS
from fmn.serve import metrics
from fmn.serve.api_key import load_api_key
from fmn.serve.auth import Authenticator
from fmn.serve.circuit_breaker import HistoryCircuitBreaker
from fmn.serve.event_ingestion import EventIngestor
from fmn.serve.executor import BoundedExecutor
from fmn.serve.experiment_router import ExperimentRouter
from fmn.serve.release_reloader import ReleaseReloader
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.trending.tracker import TrendTracker

logger = logging.getLogger(__name__)


class Service:
    """Everything that a worker needs to serve the release of `reloader` on the address `host`."""

    def __init__(self, reloader: ReleaseReloader, host: str = "127.0.0.1") -> None:
        self.reloader = reloader
        self.settings = settings = reloader.suggester.settings
        _check_writable(reloader.output_directory)
        self.api_key = load_api_key(settings.serve, reloader.output_directory.local_directory)
        self.authenticator = Authenticator(self.api_key, settings.serve, host)
        self.histories = open_histories(reloader.output_directory, settings.memory, is_serving=True)
        self.circuit_breaker = HistoryCircuitBreaker(
            self.histories, settings.memory.timeout_ms / 1000
        )
        self.ingestor = EventIngestor(
            reloader.output_directory, self.histories, settings, self.api_key.value.encode()
        )
        self._trend_tracker = TrendTracker(
            reloader.output_directory, self.histories.store, settings
        )
        self.experiment_router = ExperimentRouter(reloader)
        # Each kind of task has its own threads, so that it never waits behind another kind.
        self.suggest_executor = BoundedExecutor(8)
        self.inspect_executor = BoundedExecutor(2, WRITE_TIMEOUT_SECONDS)
        self.parse_executor = BoundedExecutor(2, WRITE_TIMEOUT_SECONDS)
        self.write_executor = BoundedExecutor(4, WRITE_TIMEOUT_SECONDS)
        self.erase_executor = BoundedExecutor(2)
        self._stop_event = threading.Event()

    def start_periodic_tasks(self) -> None:
        """Start the periodic tasks."""
        for task in (
            self.reloader.reload_if_changed,
            self.experiment_router.flush_exposures,
            metrics.restore_metric_files,
            lambda: self.update_trends(MAX_KEYSTROKE_GAP_SECONDS),
        ):
            self._schedule_periodic_task(1, task)
        for interval_seconds, task in self.ingestor.list_periodic_tasks():
            self._schedule_periodic_task(interval_seconds, task)

    def update_trends(self, min_vote_age_seconds: float = 0) -> None:
        """Share this worker's votes that are `min_vote_age_seconds` old, and apply everyone's."""
        # A store that refuses writes, such as a full one, may still be read.
        with suppress(HistoryUnavailableError):
            self.ingestor.vote_recorder.flush_votes(min_vote_age_seconds)
        self._trend_tracker.update_suggesters(self.experiment_router.list_suggesters())
        self._trend_tracker.delete_removed_votes()

    def erase_user(self, user_key: str) -> None:
        """Erase the person whom `user_key` identifies, and their votes."""
        self.ingestor.erase_user(user_key)
        self.update_trends()

    def close(self) -> None:
        """Stop the periodic tasks, write what is pending and close the history store."""
        self._stop_event.set()
        self.experiment_router.flush_exposures()
        with suppress(HistoryUnavailableError):
            self.ingestor.vote_recorder.flush_votes()
        self.histories.close()

    def _schedule_periodic_task(self, interval_seconds: float, task: Callable[[], None]) -> None:
        def repeat_task() -> None:
            while not self._stop_event.is_set():
                try:
                    task()
                except HistoryUnavailableError:
                    pass  # Requests report the outage, and the next run catches up.
                except Exception:
                    logger.exception("A periodic task failed, and will run again.")
                self._stop_event.wait(interval_seconds)

        threading.Thread(target=repeat_task, daemon=True).start()


def _check_writable(output_directory: OutputLayout) -> None:
    """Raise `UserError` unless a file can be written wherever the service stores users' data."""
    directory = output_directory.local_directory
    try:
        output_directory.create_local_directory()
        state_directories = (
            output_directory.events,
            output_directory.exposures,
            output_directory.memory,
            get_records_directory(output_directory),
        )
        for directory in (output_directory.local_directory, *state_directories):
            if directory.exists():
                with TemporaryFile(dir=directory):
                    pass
    except OSError as error:
        raise UserError(
            f"Cannot write to {directory}: {error.strerror}. The service stores events, erasures "
            "and any generated API key there. Make it writable, or serve a writable copy."
        ) from None
