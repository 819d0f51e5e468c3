"""Routes each user to the suggester of their experiment arm, and logs exposures."""

import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime

from fmn import text
from fmn.evaluation.segments import list_segments
from fmn.events.search import HistorySnapshot
from fmn.experiment.exposure import Exposure, assign_arm, mask_suggestion
from fmn.experiment.variant_resolver import is_release_name, resolve_suggester
from fmn.history.erasures import read_user_erasure_time
from fmn.release.registry import protect_releases
from fmn.serve.event_log import EventLog
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.schemas import Answer
from fmn.suggest.candidates import COMPOSED, Suggestion
from fmn.suggest.request import Task
from fmn.suggest.suggester import Suggester

_MAX_PENDING_EXPOSURES = 100_000

# The request's arrival in epoch seconds, and a function that builds its exposure.
type _PendingExposure = tuple[float, Callable[[], Exposure]]


class ExperimentRouter:
    """Serves the experiment in the settings of `reloader`, whose named releases it loads."""

    def __init__(self, reloader: ReleaseReloader) -> None:
        self._reloader, self._settings = reloader, reloader.suggester.settings.experiment
        variants = set(self._settings.arms.values())
        self._suggesters = {
            name: reloader.load_release(name) for name in filter(is_release_name, variants)
        }
        protect_releases(reloader.output_directory, self._suggesters)
        self._exposure_log = EventLog(reloader.output_directory.exposures)
        self._pending_exposures: deque[_PendingExposure] = deque(maxlen=_MAX_PENDING_EXPOSURES)
        self._flush_lock = threading.Lock()

    def list_suggesters(self) -> list[Suggester]:
        """Return the suggester of each loaded release."""
        return [self._reloader.suggester, *self._suggesters.values()]

    def route_user(self, user_key: str | None) -> tuple[str | None, Suggester]:
        """Return the arm of `user_key` and its suggester. Without a user there is no arm."""
        active_suggester = self._reloader.suggester
        if user_key is None or not self._settings.arms:
            return None, active_suggester
        variant = self._settings.arms[arm := assign_arm(user_key, self._settings)]
        return arm, resolve_suggester(variant, active_suggester, self._suggesters.__getitem__)

    def enqueue_exposure(
        self,
        user_key: str,
        request_time: datetime,
        history: HistorySnapshot,
        query: str | None,
        response: Answer,
        latency_seconds: float,
    ) -> None:
        """Queue the exposure of `user_key` to `response`, which took `latency_seconds`.

        `request_time`, `history` and `query` (None for a completion) determine its segments.
        `flush_exposures` builds the record, which keeps that work off the request path.
        """

        def build_exposure() -> Exposure:
            arm = assign_arm(user_key, self._settings)
            return Exposure(
                user=user_key,
                time=request_time,
                request_id=response.request_id,
                experiment=self._settings.name,
                arm=arm,
                share=self._settings.allocations[arm],
                release=response.release,
                task=Task.COMPLETION if query is None else Task.RELATED,
                shown=list(map(_get_logged_text, response.suggestions)),
                segments=self._list_segments(request_time, history, query),
                latency_ms=round(latency_seconds * 1000, 2),
            )

        self._pending_exposures.append((time.time() - latency_seconds, build_exposure))

    def flush_exposures(self) -> None:
        """Build the queued exposures and append them to the exposure log."""
        exposures: list[Exposure] = []
        arrival_times: dict[str, float] = {}

        def is_erased(exposure: Exposure) -> bool:
            # The caller chooses `exposure.time`, which can be later than an erasure that follows.
            timestamp = min(exposure.time.timestamp(), arrival_times[exposure.request_id])
            output_directory = self._reloader.output_directory
            return timestamp <= read_user_erasure_time(output_directory, exposure.user)

        with self._flush_lock:
            for _ in range(len(self._pending_exposures)):
                arrival_time, build_exposure = self._pending_exposures.popleft()
                exposures.append(exposure := build_exposure())
                arrival_times[exposure.request_id] = arrival_time
            if exposures:
                self._exposure_log.append_records(exposures, is_erased)

    def _list_segments(
        self, request_time: datetime, events: HistorySnapshot, query: str | None
    ) -> list[str]:
        """Use the active release's pool for every arm, so that segments are comparable."""
        suggester, normalized_query = self._reloader.suggester, text.normalize_query(query or "")
        history = suggester.request_builder.context_builder.build_history(events, request_time)
        session = history.session
        is_query_stored = bool(session) and session[-1].normalized_query == normalized_query
        is_returning = len(history.events) > len(session)
        is_in_pool = normalized_query in suggester.artifacts.pool.query_index
        segments = list_segments(len(session) - is_query_stored, is_returning, is_in_pool)
        # The last segment describes the query, which a completion does not have.
        return segments if query is not None else segments[:-1]


def _get_logged_text(suggestion: Suggestion) -> str:
    return mask_suggestion(suggestion.text) if suggestion.source == COMPOSED else suggestion.text
