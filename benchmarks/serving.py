"""Measures the service's CPU time for a request, beside OpenSearch's completion suggester.

    python -m benchmarks.serving DIR --opensearch PREFIX [--redis] [--large BIG.tsv]

Real users type their last searches, a hundred at a time, with a request for each of the first 12
keystrokes. Each search is then posted, and gets related searches. Every other wave of searches is
typed without a user. The first waves only warm both servers up, and no search is typed twice.
The server has one worker. The client runs on the same machine, and sends one request at a time.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import urlencode

import numpy as np
import psutil
import typer

from benchmarks.figures import Figure
from benchmarks.large_release import build_large_release
from benchmarks.references import opensearch
from benchmarks.typing_workload import TypingWorkload, list_keystrokes
from fmn.events.event import Event
from fmn.history import open_histories
from fmn.release.loader import open_release
from fmn.release.pool import Pool
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.text.pinyin import spell_query
from tests.support.http_client import API_KEY, build_bearer_header, run_server
from tests.support.redis_server import RedisServer

ANONYMOUS, PERSONAL = "completion, no user", "completion with a history"
RELATED, EVENT = "related searches with a history", "posting an event"
_USER_COUNT, _WARM_UP_FRACTION = 600, 2 / 3
# The default, even if the release was built without it for a quality audit.
_BLOCKLIST = "safety.builtin_blocklist=true"
# The JVM compiles its hot paths over tens of thousands of requests.
_MIN_REFERENCE_WARM_UP_REQUESTS = 40_000

type HttpRequest = tuple[str, bytes | None]
"""A path, and the body of a POST."""


@dataclass
class Usage:
    """The server's `cpu_seconds` for the requests that had `latencies_ms`."""

    cpu_seconds: float = 0
    latencies_ms: list[float] = field(default_factory=list)

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / len(self.latencies_ms)


class TimedClient:
    """Sends requests with `headers` to the server on `port`, whose process is `pid`."""

    def __init__(self, port: int, pid: int, headers: dict[str, str]) -> None:
        self.process, self.usages = psutil.Process(pid), defaultdict[str, Usage](Usage)
        self._port, self._headers = port, headers

    def send_requests(self, kind: str, requests: Sequence[HttpRequest]) -> None:
        """Send `requests`, and add them to the usage of `kind`.

        An error or a degraded list raises `RuntimeError`, since it would understate the time.
        """
        usage, start_seconds = self.usages[kind], self._read_cpu_seconds()
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            for path, body in requests:
                start = time.perf_counter()
                connection.request("POST" if body else "GET", path, body, self._headers)
                payload = (response := connection.getresponse()).read()
                usage.latencies_ms.append(1000 * (time.perf_counter() - start))
                if response.status != 200 or b'"degraded":true' in payload:
                    raise RuntimeError(f"{path} returned {response.status}: {payload[:200]!r}")
        usage.cpu_seconds += self._read_cpu_seconds() - start_seconds

    def _read_cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)


def measure_figures(
    release_directory: OutputLayout, workload: TypingWorkload, opensearch_prefix: Path, redis: bool
) -> Iterator[Figure]:
    """Replay `workload` against the release in `release_directory`, and against OpenSearch."""
    with ExitStack() as stack:
        scratch_directory = Path(stack.enter_context(TemporaryDirectory()))
        reference = _start_reference(stack, release_directory, opensearch_prefix)
        redis_url = stack.enter_context(RedisServer(scratch_directory)).url if redis else ""
        layout = OutputLayout(scratch_directory / "out")
        shutil.copytree(release_directory.releases, layout.releases)
        shutil.copy(release_directory.current, layout.current)
        client = _start_service(stack, layout, f"memory.url={redis_url}", workload)

        warm_up_count = int(len(workload.waves) * _WARM_UP_FRACTION)
        while len(reference.usages[ANONYMOUS].latencies_ms) < _MIN_REFERENCE_WARM_UP_REQUESTS:
            for wave in workload.waves[:warm_up_count]:
                reference.send_requests(ANONYMOUS, _build_reference_requests(wave))
        for index, wave in enumerate(workload.waves):
            if index == warm_up_count:
                client.usages.clear()
                reference.usages.clear()
            kind = PERSONAL if index % 2 else ANONYMOUS
            if index >= warm_up_count:
                reference.send_requests(ANONYMOUS, _build_reference_requests(wave))
            _replay_wave(client, kind, wave)
        yield from _list_figures(client, reference.usages[ANONYMOUS])


def _replay_wave(client: TimedClient, kind: str, wave: Sequence[Event]) -> None:
    completions = [
        _build_get("/v1/complete", prefix=prefix, at=at.isoformat(), user=user * (kind == PERSONAL))
        for user, prefix, at in list_keystrokes(wave)
    ]
    client.send_requests(kind, completions)
    bodies = (f'{{"events": [{search.model_dump_json(exclude_defaults=True)}]}}' for search in wave)
    client.send_requests(EVENT, [("/v1/events", body.encode()) for body in bodies])
    if kind == PERSONAL:
        related = [
            _build_get("/v1/suggest", q=search.query, at=search.time.isoformat(), user=search.user)
            for search in wave
        ]
        client.send_requests(RELATED, related)


def _list_figures(client: TimedClient, reference: Usage) -> Iterator[Figure]:
    for kind in (ANONYMOUS, PERSONAL, RELATED, EVENT):
        usage = client.usages[kind]
        description = f"{kind}, server CPU for each of {len(usage.latencies_ms):,} requests"
        yield Figure(description, usage.cpu_ms, reference.cpu_ms, "ms")
        median, p99 = np.percentile(usage.latencies_ms, [50, 99])
        yield Figure(f"{kind}, p99 latency beside its median", p99, median, "ms")
    median, p99 = np.percentile(reference.latencies_ms, [50, 99])
    yield Figure("OpenSearch, p99 latency beside its median", p99, median, "ms")
    memory_info = client.process.memory_info()
    private_mb = (memory_info.rss - getattr(memory_info, "shared", 0)) / 1e6
    yield Figure(
        "a worker's memory, without the mapped files that all share", private_mb, None, "MB"
    )


def _start_service(
    stack: ExitStack, layout: OutputLayout, setting: str, workload: TypingWorkload
) -> TimedClient:
    with closing(open_histories(layout, load_settings(None, [setting]).memory)) as histories:
        histories.backfill_events(workload.histories, lambda _: time.time())
    process, client = stack.enter_context(run_server(layout, "--set", setting, "--set", _BLOCKLIST))
    return TimedClient(client.base_url.port, process.pid, build_bearer_header(API_KEY))


def _start_reference(stack: ExitStack, layout: OutputLayout, prefix: Path) -> TimedClient:
    port, pid = stack.enter_context(opensearch.run_opensearch(prefix))
    pool = Pool(open_release(layout).path)
    weights = pool.counts["users"][:-1].astype(int).tolist()
    inputs = (list({query, spell_query(query)}) for query in map(pool.get_query, pool.rows))
    opensearch.load_queries(port, zip(inputs, weights, strict=True))
    return TimedClient(port, pid, opensearch.JSON_HEADERS)


def _build_reference_requests(wave: Sequence[Event]) -> list[HttpRequest]:
    return [
        (opensearch.SEARCH_PATH, opensearch.build_search_body(keystroke.prefix))
        for keystroke in list_keystrokes(wave)
    ]


def _build_get(route: str, **parameters: str) -> HttpRequest:
    return (
        f"{route}?{urlencode({name: value for name, value in parameters.items() if value})}",
        None,
    )


def main(
    output_directory: Path,
    opensearch_prefix: Annotated[
        Path, typer.Option("--opensearch", help="A conda environment that has OpenSearch.")
    ],
    redis: Annotated[bool, typer.Option(help="Store the histories in Redis.")] = False,
    large: Annotated[
        Path | None, typer.Option(help="A log in the AOL layout, for a pool of a million queries.")
    ] = None,
) -> None:
    """Serve the release of OUTPUT_DIRECTORY, and replay the last searches of its log."""
    layout, workload = (
        OutputLayout(output_directory),
        TypingWorkload.read(output_directory, _USER_COUNT),
    )
    if large:
        layout = build_large_release(output_directory, large, large.with_suffix(".release"))
    for figure in measure_figures(layout, workload, opensearch_prefix, redis):
        print(figure, flush=True)


if __name__ == "__main__":
    typer.run(main)
