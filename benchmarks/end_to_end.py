"""Times `fmn run` and a suggestion from Python against SASRec, and times the other commands."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, get_resident_mb, measure_command
from fmn import Site
from fmn.events.session_reader import read_rows_by_user
from fmn.history.backfill import backfill_histories
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout

FMN_COMMAND = [sys.executable, "-m", "fmn"]
SASREC_SCRIPT = Path(__file__).with_name("references") / "sasrec.py"
SASREC_REQUIREMENTS = ["rectools[torch]==0.19.0", "torch==2.13.0"]
_USER_COUNT, _REQUESTS_PER_USER = 200, 5


def measure_figures(
    log: Path, output_directory: Path, sasrec_environment: Path
) -> Iterator[Figure]:
    """Run the pipeline on `log`, and leave its output in `output_directory`.

    `sasrec_environment` is SASRec's virtual environment, which is created if it is missing.
    """
    if not sasrec_environment.exists():
        subprocess.run([sys.executable, "-m", "venv", sasrec_environment], check=True)
        subprocess.run(
            [sasrec_environment / "bin" / "pip", "install", "--quiet", *SASREC_REQUIREMENTS],
            check=True,
        )
    stdout = subprocess.check_output([sasrec_environment / "bin" / "python", SASREC_SCRIPT, log])
    training_seconds, recommend_ms = map(float, stdout.split()[-2:])
    shutil.rmtree(output_directory, ignore_errors=True)
    usage = measure_command(
        [
            *FMN_COMMAND,
            "run",
            log,
            "--out",
            output_directory,
            "--set=safety.builtin_blocklist=false",
        ]
    )
    yield Figure(
        "fmn run, against training SASRec alone",
        usage.seconds,
        training_seconds,
        "s",
        usage.peak_mb,
    )
    site = Site(output_directory)
    first_ms, later_ms = _time_suggestions(site, output_directory)
    resident_mb = get_resident_mb(os.getpid())
    yield Figure(
        "a suggestion from Python, for a user just seen", later_ms, recommend_ms, "ms", resident_mb
    )
    yield Figure("the first for a user, whose memory is read in", first_ms, recommend_ms, "ms")


def measure_command_figures(
    log: Path, output_directory: Path, scratch_directory: Path
) -> Iterator[Figure]:
    """Time the other commands on `log` and on the finished run in `output_directory`."""
    shutil.rmtree(demo_directory := scratch_directory / "demo", ignore_errors=True)
    for command in (
        ["demo", "--out", demo_directory],
        ["check", log],
        ["suggest", output_directory, "apple"],
        ["evaluate", output_directory],
    ):
        seconds, peak_mb = measure_command([*FMN_COMMAND, *command])
        yield Figure(f"fmn {command[0]}", seconds, None, "s", peak_mb)
    shutil.rmtree(history_directory := scratch_directory / "history", ignore_errors=True)
    shutil.copytree(output_directory / "sessions", history_directory / "sessions")
    start = time.perf_counter()
    backfill_histories(OutputLayout(history_directory), Settings())
    yield Figure("loading history into memory", time.perf_counter() - start, None, "s")


def _time_suggestions(site: Site, output_directory: Path) -> tuple[float, float]:
    """Return the median milliseconds of a user's first request, and of the later ones.

    Each user submits the next user's queries, so that no request is repeated.
    """
    rows_by_user = read_rows_by_user(output_directory / "sessions")
    users = [(rows[0]["user"], [row["text"] for row in rows]) for rows in rows_by_user][
        : _USER_COUNT + 1
    ]
    latencies_ms: tuple[list[float], list[float]] = [], []
    for (user, _), (_, queries) in pairwise(users):
        for index, query in enumerate(list(dict.fromkeys(queries))[:_REQUESTS_PER_USER]):
            start = time.perf_counter()
            site.suggest(query, user)
            latencies_ms[index > 0].append((time.perf_counter() - start) * 1000)
    return median(latencies_ms[0]), median(latencies_ms[1])
