"""Times a user's first completion with the heaviest histories that the limits allow.

python -m benchmarks.heavy_user OUTPUT_DIRECTORY

The histories are random text. They are posted to one service and read by a second one, so that no
cache holds them.
"""

import random
import shutil
import statistics
import string
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from benchmarks.figures import Figure
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import run_server

_USER_COUNT, _CONCURRENT_REQUESTS = 5, 8
_rng = random.Random(0)


def _generate_chinese(length: int) -> str:
    return "".join(chr(_rng.randrange(0x4E00, 0x9FA5)) for _ in range(length))


def _generate_words(count: int) -> str:
    return " ".join("".join(_rng.choices(string.ascii_lowercase, k=3)) for _ in range(count))


def _generate_feedback() -> dict[str, Any]:
    return {
        "query": _generate_chinese(200),
        "results": [{"title": _generate_chinese(300), "clicked": index < 3} for index in range(6)],
        "suggestions": [
            {"text": _generate_chinese(200), "clicked": index < 3} for index in range(6)
        ],
    }


_HISTORIES: dict[str, tuple[int, Callable[[], dict[str, Any]]]] = {
    "light": (5, lambda: {"query": _generate_words(2)}),
    "200 Chinese characters": (1000, lambda: {"query": _generate_chinese(200)}),
    "40 Chinese characters": (1000, lambda: {"query": _generate_chinese(40)}),
    "5 Chinese characters": (1000, lambda: {"query": _generate_chinese(5)}),
    "50 words": (1000, lambda: {"query": _generate_words(50)}),
    "long titles and suggestions": (300, _generate_feedback),
    "200 results": (
        300,
        lambda: {
            "query": _generate_words(2),
            "results": [{"id": str(index)} for index in range(200)],
        },
    ),
}


def _post_history(client: httpx.Client, user: str, kind: str) -> None:
    event_count, generate_fields = _HISTORIES[kind]
    now = datetime.now(UTC)
    events = [
        {"user": user, "time": (now - timedelta(minutes=5 * age)).isoformat(), **generate_fields()}
        for age in range(event_count, 0, -1)
    ]
    for batch in batched(events, 50, strict=False):
        client.post("/v1/events", json={"events": batch}).raise_for_status()


def _time_completion(client: httpx.Client, user: str) -> float:
    start = time.perf_counter()
    client.get("/v1/complete", params={"prefix": "ap", "user": user})
    return 1000 * (time.perf_counter() - start)


def measure_figures(output_directory: Path) -> Iterator[Figure]:
    """Serve a temporary copy of the releases in `output_directory`, so that no history is kept."""
    with TemporaryDirectory() as temporary_directory:
        layout = OutputLayout(Path(temporary_directory) / "out")
        shutil.copytree(output_directory / "releases", layout.releases)
        shutil.copy(output_directory / "current", layout.current)
        yield from _measure_completions(layout)


def _measure_completions(layout: OutputLayout) -> Iterator[Figure]:
    with run_server(layout) as (_, client):
        for kind in _HISTORIES:
            for index in range(_USER_COUNT + 1):
                _post_history(client, f"{kind} {index}", kind)
    with run_server(layout) as (_, client), ThreadPoolExecutor(_CONCURRENT_REQUESTS) as executor:
        medians = {
            kind: statistics.median(
                _time_completion(client, f"{kind} {index}") for index in range(_USER_COUNT)
            )
            for kind in _HISTORIES
        }
        light_ms = medians.pop("light")
        for kind, median_ms in medians.items():
            yield Figure(f"first completion, {kind}", median_ms, light_ms, "ms")
        heaviest_user = f"{max(medians, key=medians.__getitem__)} {_USER_COUNT}"
        for _ in range(_CONCURRENT_REQUESTS):
            executor.submit(_time_completion, client, heaviest_user)
        time.sleep(0.02)
        latency_ms = _time_completion(client, "light 0")
        yield Figure("another user, during 8 of the heaviest", latency_ms, light_ms, "ms")


if __name__ == "__main__":
    for figure in measure_figures(Path(sys.argv[1])):
        print(figure, flush=True)
