"""Load-tests a service on loopback, through a release swap, a corrupt release and a Redis crash.

    python -m benchmarks.load DIR [--redis] [--workers 2] [--seconds 20]

It starts its own service on a copy of DIR's releases, and its own Redis, without persistence.
It exits with 1 if a suggestion failed or an acknowledged event is missing from memory or the log.
"""

import json
import random
import shutil
import statistics
import string
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import typer

from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import (
    API_KEY,
    build_bearer_header,
    get_completions,
    read_logged_events,
    republish_release,
    run_server,
)
from tests.support.redis_server import RedisServer, wait_until

USERS = [f"user{index}" for index in range(100)]
HISTORY_LENGTH = 100


class TrafficGenerator:
    """Sends `queries` to `port` for `seconds`, in a closed loop, and records the responses."""

    def __init__(self, port: int, queries: list[str], seconds: float) -> None:
        self.port, self.queries, self.deadline = port, queries, time.monotonic() + seconds
        self.list_responses: list[tuple[float, dict | None]] = []
        self.post_statuses: list[tuple[float, int]] = []
        self.acknowledged_ids: set[str] = set()

    def request_lists(self, seed: int) -> None:
        """Request suggestions and completions, chosen by `seed`, until the deadline."""
        choose = random.Random(seed).choice
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            while time.monotonic() < self.deadline:
                query = choose(self.queries)
                route, params = choose(
                    [("suggest", {"q": query}), ("complete", {"prefix": query[:3]})]
                )
                path = f"/v1/{route}?{urlencode({**params, 'user': choose(USERS)})}"
                seconds, status, payload = send_request(connection, "GET", path)
                self.list_responses.append((seconds, payload if status == 200 else None))

    def post_events(self, seed: int) -> None:
        """Post events, chosen by `seed`, until the deadline."""
        choose = random.Random(-seed).choice
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            while time.monotonic() < self.deadline:
                request_id = f"{seed}-{time.monotonic_ns()}"
                event = {
                    "user": choose(USERS),
                    "query": choose(self.queries),
                    "request_id": request_id,
                    # Without a click, a query that the next one extends is dropped as a keystroke.
                    "results": [{"id": "item", "clicked": True}],
                }
                body = json.dumps({"events": [event]})
                seconds, status, payload = send_request(connection, "POST", "/v1/events", body)
                self.post_statuses.append((seconds, status))
                if status == 200 and payload["stored"]:
                    self.acknowledged_ids.add(request_id)
                time.sleep(0.01)


def send_request(connection: HTTPConnection, method: str, path: str, body: str | None = None):
    """Return the latency in seconds, the status (0 on a transport error) and the JSON payload."""
    start = time.perf_counter()
    try:
        connection.request(method, path, body, build_bearer_header(API_KEY))
        response = connection.getresponse()
        status, payload = response.status, json.loads(response.read())
    except OSError, HTTPException, ValueError:
        connection.close()
        status, payload = 0, None
    return time.perf_counter() - start, status, payload


def compute_percentiles(timed_results: list[tuple]) -> dict[str, float]:
    """Return p50 and p99 in milliseconds of `timed_results`, which are (seconds, result) pairs."""
    quantiles = statistics.quantiles([seconds * 1000 for seconds, _ in timed_results], n=100)
    return {"p50_ms": round(quantiles[49], 1), "p99_ms": round(quantiles[98], 1)}


def find_missing_from_history(client, acknowledged_ids: set[str]) -> set[str]:
    """Return those of `acknowledged_ids` that are in no history that `client` can read."""
    histories = [client.get(f"/v1/users/{user}").json()["events"] for user in USERS]
    return acknowledged_ids - {event["request_id"] for events in histories for event in events}


def main(
    output_directory: Path,
    redis: bool = False,
    workers: int = 2,
    seconds: float = 20,
    readers: int = 4,
) -> None:
    """Load-test a copy of the releases in OUTPUT_DIRECTORY, and print the results as JSON."""
    with ExitStack() as stack:
        scratch_directory = Path(stack.enter_context(TemporaryDirectory()))
        layout = OutputLayout(scratch_directory / "out")
        shutil.copytree(OutputLayout(output_directory).releases, layout.releases)
        shutil.copy(OutputLayout(output_directory).current, layout.current)
        redis_server = stack.enter_context(RedisServer(scratch_directory)) if redis else None
        options = [
            "--workers",
            str(workers),
            "--set",
            f"memory.url={redis_server.url if redis_server else ''}",
        ]
        # These users search far faster than people do, which would get their histories dropped.
        options += [f"--set=sessions.max_per_{unit}=1000000" for unit in ("minute", "hour", "day")]
        _, client = stack.enter_context(run_server(layout, *options))
        queries = [
            query
            for letter in string.ascii_lowercase
            for query in get_completions(client, letter, "", k=50)
        ]
        for user in USERS:
            history = random.Random(user).choices(queries, k=HISTORY_LENGTH)
            events = [{"user": user, "query": query} for query in history]
            client.post("/v1/events", json={"events": events}).raise_for_status()

        traffic = TrafficGenerator(client.base_url.port, queries, seconds)
        with ThreadPoolExecutor(readers + 2) as executor:
            futures = [executor.submit(traffic.request_lists, seed) for seed in range(readers)]
            futures += [executor.submit(traffic.post_events, seed) for seed in (1, 2)]
            time.sleep(seconds * 0.2)
            new_release_name = republish_release(layout)
            time.sleep(seconds * 0.3)
            republish_release(layout, damaged=True)
            if redis_server:
                redis_server.kill()
                time.sleep(seconds * 0.1)
                redis_server.start()
            for future in futures:
                future.result()

        with suppress(AssertionError):  # An empty Redis is restored asynchronously.
            wait_until(
                lambda: not find_missing_from_history(client, traffic.acknowledged_ids), seconds=20
            )
        payloads = [payload for _, payload in traffic.list_responses if payload]
        logged_ids = {line.get("request_id") for line in read_logged_events(layout)}
        faults = {
            "failed_lists": len(traffic.list_responses) - len(payloads),
            "missing_from_memory": len(find_missing_from_history(client, traffic.acknowledged_ids)),
            "missing_from_log": len(traffic.acknowledged_ids - logged_ids),
            "swap_missed": not any(payload["release"] == new_release_name for payload in payloads),
        }
    figures = {
        "lists": {
            "count": len(traffic.list_responses),
            **compute_percentiles(traffic.list_responses),
        },
        "lists_a_second": round(len(traffic.list_responses) / seconds),
        "lists_without_memory": sum(payload["degraded"] for payload in payloads),
        "lists_by_release": Counter(payload["release"] for payload in payloads),
        "posts": {
            "by_status": Counter(status for _, status in traffic.post_statuses),
            **compute_percentiles(traffic.post_statuses),
        },
    }
    print(json.dumps(figures | faults, indent=2))
    raise typer.Exit(any(faults.values()))


if __name__ == "__main__":
    typer.run(main)
