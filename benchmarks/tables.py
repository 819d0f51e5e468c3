"""Times the Spark jobs against bare Spark, and against a tenth of the rows."""

import os
import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.figures import Figure, ResourceUsage, measure_command
from fmn.settings import Settings
from fmn.simulate import write_log
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.runner import TABLE_JOBS, run_table_job
from fmn_schemas.sessions import LogSummary

SESSIONIZE_SCRIPT = Path(__file__).parent.parent / "jobs" / "sessionize.py"
BARE_SPARK_SCRIPT = Path(__file__).with_name("references") / "bare_spark.py"
CHINESE_SEARCH_COUNT = 500_000


def measure_figures(large_log: Path, scratch_directory: Path) -> Iterator[Figure]:
    """Time the jobs on `large_log` and on a tenth of it, leaving both in `scratch_directory`."""
    os.environ["SPARK_DRIVER_MEMORY"] = "6g"
    with (
        large_log.open("rb") as lines,
        (tenth_log := scratch_directory / "tenth.tsv").open("wb") as tenth_file,
    ):
        row_count = sum(1 for _ in lines)
        lines.seek(0)
        tenth_file.writelines(islice(lines, row_count // 10))
    bare_seconds = measure_command(
        [sys.executable, BARE_SPARK_SCRIPT, large_log, scratch_directory / "bare"]
    ).seconds
    sessionize_usage, total_usage = _measure_table_jobs(large_log, scratch_directory / "full")
    size_label = f"{LogSummary.read(scratch_directory / 'full' / 'sessions').rows:,} rows"
    yield Figure(
        f"sessionize, {size_label}",
        sessionize_usage.seconds,
        bare_seconds,
        "s",
        sessionize_usage.peak_mb,
    )
    yield Figure(
        f"raw log to triples, {size_label}",
        total_usage.seconds,
        bare_seconds,
        "s",
        total_usage.peak_mb,
    )
    tenth_usage = _measure_table_jobs(tenth_log, scratch_directory / "tenth")[1]
    yield Figure(
        "the same, against a tenth of the rows", total_usage.seconds, tenth_usage.seconds, "s"
    )


def measure_chinese_figures(scratch_directory: Path) -> Iterator[Figure]:
    """Time the jobs on a simulated Chinese log, which is written to `scratch_directory`."""
    write_log(
        log := scratch_directory / "chinese.jsonl", CHINESE_SEARCH_COUNT, seed=7, language="zh"
    )
    seconds, peak_mb = _measure_table_jobs(log, scratch_directory / "chinese")[1]
    description = f"raw log to triples, {CHINESE_SEARCH_COUNT:,} simulated Chinese events"
    yield Figure(description, seconds, None, "s", peak_mb)


def _measure_table_jobs(log: Path, output_directory: Path) -> tuple[ResourceUsage, ResourceUsage]:
    """Return the usage of sessionize, and of all four jobs. The last three share one session."""
    shutil.rmtree(output_directory, ignore_errors=True)
    sessionize_usage = measure_command(
        [sys.executable, SESSIONIZE_SCRIPT, log, "--out", output_directory]
    )
    remaining_usage = measure_command([sys.executable, "-m", __name__, output_directory])
    return sessionize_usage, ResourceUsage(
        sessionize_usage.seconds + remaining_usage.seconds,
        max(sessionize_usage.peak_mb, remaining_usage.peak_mb),
    )


if __name__ == "__main__":
    for stage in TABLE_JOBS:
        run_table_job(stage, OutputLayout.from_location(sys.argv[1]), Settings())
