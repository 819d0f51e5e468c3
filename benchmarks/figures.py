"""Defines a benchmark's result, and measures the time and memory of a command."""

import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

_SAMPLE_INTERVAL_SECONDS, _CPU_SAMPLE_INTERVAL_SECONDS = 0.1, 1


@dataclass(frozen=True)
class Figure:
    """One measured `value` in `unit`, with the `description` of what was measured."""

    description: str
    value: float
    reference: float | None
    """Measured in the same run and the same unit. None if there is no reference."""
    unit: str
    peak_mb: float | None = None

    def __str__(self) -> str:
        parts = [f"{self.description}: {_format_number(self.value)} {self.unit}"]
        if self.reference is not None:
            ratio = self.value / self.reference
            ratio_text = f"{ratio:.2f}x" if ratio >= 1 or not ratio else f"1/{1 / ratio:.2f}"
            parts.append(f"{ratio_text} of the reference's {_format_number(self.reference)}")
        if self.peak_mb is not None:
            parts.append(f"peak {self.peak_mb:,.0f} MB")
        return ", ".join(parts)


class ResourceUsage(NamedTuple):
    """The wall-clock `seconds` and peak resident memory of a command."""

    seconds: float
    peak_mb: float


def measure_command(command: Sequence[str | Path]) -> ResourceUsage:
    """Run `command`, discarding its stdout. Raise `CalledProcessError` if it fails."""
    start, peak_mb = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            peak_mb = max(peak_mb, get_resident_mb(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_INTERVAL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ResourceUsage(time.perf_counter() - start, peak_mb)


def measure_cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the CPU time of a call, with that of all descendant processes, such as Spark's.

    Those are sampled, since Spark ends its idle workers without collecting their times.
    """

    def read_descendant_seconds() -> dict[psutil.Process, float]:
        seconds = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                seconds[process] = sum(process.cpu_times()[:2])
        return seconds

    def sample_until_done() -> None:
        while not is_done.wait(_CPU_SAMPLE_INTERVAL_SECONDS):
            final_seconds.update(read_descendant_seconds())

    initial_seconds, is_done = read_descendant_seconds(), threading.Event()
    final_seconds, start = dict(initial_seconds), time.process_time()
    (sampler := threading.Thread(target=sample_until_done)).start()
    try:
        function(*arguments)
    finally:
        is_done.set()
        sampler.join()
    own_seconds = time.process_time() - start
    final_seconds.update(read_descendant_seconds())
    return own_seconds + sum(final_seconds.values()) - sum(initial_seconds.values())


def get_resident_mb(pid: int) -> float:
    """Return the RSS of process `pid` and its descendants. Shared pages count once per process."""
    total_bytes = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total_bytes += process.memory_info().rss
    return total_bytes / 1e6


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
