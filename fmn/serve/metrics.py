"""Prometheus metrics and the access log. Both name a route's template, never a query or a user."""

import logging
import os
import secrets
import threading
import time
from functools import cache
from http import HTTPMethod
from pathlib import Path

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
    values,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Names the temporary directory in which each of several workers keeps its metric files."""

_directory = os.environ.get(DIRECTORY_VARIABLE)
_file_id = secrets.token_hex(8)
_restore_lock = threading.Lock()
if _directory:
    # A replacement for a dead worker may start after the directory has been deleted.
    Path(_directory).mkdir(mode=0o700, parents=True, exist_ok=True)
    # The client library opens new files whenever this identifier changes.
    values.ValueClass = values.MultiProcessValue(lambda: _file_id)  # type: ignore[no-untyped-call]

REQUESTS = Counter("fmn_requests", "HTTP requests completed.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram(
    "fmn_request_seconds",
    "Request latency in seconds.",
    ["route"],
    buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5),
)
EVENTS = Counter("fmn_events", "Events stored, or dropped by reason.", ["outcome"])
DEGRADED = Counter(
    "fmn_degraded", "Lists served without a history because the store was unavailable."
)
RELEASE_LOADS = Counter("fmn_release_loads", "Attempts to load a release.", ["release", "outcome"])

_METHODS = frozenset(HTTPMethod)
access_logger = logging.getLogger("fmn.access")


def restore_metric_files() -> None:
    """Start new metric files if this worker's were deleted. Prometheus sees a counter reset."""
    global _file_id
    if not _directory:
        return
    with _restore_lock:
        paths = [Path(_directory, f"{kind}_{_file_id}.db") for kind in ("counter", "histogram")]
        REQUEST_SECONDS.labels("other")  # Before the first request, there is no histogram file yet.
        if not all(path.exists() for path in paths):
            Path(_directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in paths:
                path.unlink(missing_ok=True)
            _file_id = secrets.token_hex(8)
            DEGRADED.inc(0)  # Any update makes the library notice the identifier.


def render_metrics() -> bytes:
    """Return the metrics, summed over all workers, in the Prometheus text format."""
    if not _directory:
        return generate_latest(REGISTRY)
    restore_metric_files()
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _get_request_metrics(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(method, route, status), REQUEST_SECONDS.labels(route)


class MetricsMiddleware:
    """Counts and times the requests to `app`, and logs each if `logs_requests`."""

    def __init__(self, app: ASGIApp, logs_requests: bool) -> None:
        self._app = app
        self._logs_requests = logs_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record_status)
        finally:
            latency_seconds = time.perf_counter() - start_time
            route = getattr(scope.get("route"), "path_format", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            counter, histogram = _get_request_metrics(method, route, status)
            counter.inc()
            histogram.observe(latency_seconds)
            if self._logs_requests:
                access_logger.info(
                    "%s %s %d %.1f ms", method, route, status, latency_seconds * 1000
                )
