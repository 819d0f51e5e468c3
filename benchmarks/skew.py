"""Times sessionize on a log, and on the same log with one id owning a fifth of the rows.

    python -m benchmarks.skew LOG.tsv

LOG has a header, and the user in its first column. Each run is a separate process.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

SESSIONIZE_SCRIPT = Path(__file__).parent.parent / "jobs" / "sessionize.py"


def write_skewed_log(log: Path, skewed_log: Path) -> None:
    """Copy `log` to `skewed_log`, assigning every fifth row to one user id."""
    with log.open("rb") as lines, skewed_log.open("wb") as file:
        file.write(next(lines))
        for index, line in enumerate(lines):
            file.write(line if index % 5 else b"proxy" + line[line.index(b"\t") :])


def time_sessionize(log: Path, output_directory: Path) -> float:
    """Return the seconds that sessionizing `log` into `output_directory` takes."""
    start = time.perf_counter()
    subprocess.run([sys.executable, SESSIONIZE_SCRIPT, log, "--out", output_directory], check=True)
    return round(time.perf_counter() - start, 1)


def main(log: Path) -> None:
    """Print the times for LOG and for its skewed copy as JSON."""
    with TemporaryDirectory() as scratch_directory:
        write_skewed_log(log, skewed_log := Path(scratch_directory) / "skewed.tsv")
        even_seconds = time_sessionize(log, Path(scratch_directory) / "even")
        skewed_seconds = time_sessionize(skewed_log, Path(scratch_directory) / "skewed")
    print(
        json.dumps(
            {
                "even_s": even_seconds,
                "skewed_s": skewed_seconds,
                "ratio": round(skewed_seconds / even_seconds, 2),
            }
        )
    )


if __name__ == "__main__":
    typer.run(main)
