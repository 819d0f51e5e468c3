"""Times a release with a thousand scopes against the same searches without scopes."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.figures import Figure
from fmn.export.files import write_export
from fmn.release.artifacts import write_artifacts
from fmn.safety.policy import Policy
from fmn.settings import Settings
from fmn.simulate import write_log
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.ranking.learned import write_default_rankers
from fmn.suggest.suggester import Suggester
from fmn_pipelines.spark.session import get_spark_session
from fmn_pipelines.stages.build_candidates import build_candidates
from fmn_pipelines.stages.runner import run_sessionize
from fmn_schemas.candidates import LATEST
from fmn_schemas.sessions import LOG_SUMMARY, LogSummary

SCOPE_COUNT, SEARCHES_PER_SCOPE, REQUEST_COUNT = 1000, 300, 3000


def measure_figures(output_directory: Path, scratch_directory: Path) -> Iterator[Figure]:
    """Count, index and serve a simulated log, with the network of `output_directory`."""
    layout, settings = OutputLayout(scratch_directory / "scopes"), Settings()
    log = write_scoped_sessions(output_directory, layout, SCOPE_COUNT)
    spark, summary = get_spark_session(log.stat().st_size), LogSummary.read(layout.sessions)

    def measure_build(scope_count: int) -> tuple[float, float, float, float, Suggester]:
        stored_summary = summary.model_copy(update={"scope_count": scope_count})
        (layout.sessions / LOG_SUMMARY).write_text(stored_summary.model_dump_json())
        path = scratch_directory / f"scopes-release-{scope_count}"
        shutil.rmtree(path, ignore_errors=True)
        start = time.perf_counter()
        build_candidates(spark, layout, settings)
        count_seconds = time.perf_counter() - start
        index_seconds = _measure_seconds(write_artifacts, layout, LATEST, settings.index, path)
        write_default_rankers(path)
        policy, start = Policy(path, settings.safety), time.process_time()
        suggester = Suggester(path, policy, settings, summary.last_time)
        open_seconds = time.process_time() - start
        megabytes = sum(file.stat().st_size for file in path.iterdir()) / 1e6
        return count_seconds, index_seconds, open_seconds, megabytes, suggester

    # The reference runs second, and so has the warmer JVM.
    *values, suggester = measure_build(summary.scope_count)
    *references, _ = measure_build(0)
    labels = [("counting", "s"), ("indexing", "s"), ("opening", "s"), ("release size", "MB")]
    for (label, unit), value, reference in zip(labels, values, references, strict=True):
        yield Figure(f"{summary.scope_count:,} scopes, {label}", value, reference, unit)
    yield from _measure_requests(suggester)
    start = time.process_time()
    row_count = write_export(suggester, scratch_directory / "scopes.parquet")
    yield Figure(f"export of {row_count:,} rows", time.process_time() - start, None, "s")


def write_scoped_sessions(output_directory: Path, layout: OutputLayout, scope_count: int) -> Path:
    """Fill `layout` with the network of `output_directory`, and sessions in `scope_count` scopes.

    Returns the simulated log.
    """
    shutil.rmtree(layout.root, ignore_errors=True)
    for name in ("model", "vocab"):
        shutil.copytree(output_directory / name, layout.root / name)
    log = Path(f"{layout.root}.jsonl")
    write_log(log, SEARCHES_PER_SCOPE * scope_count, scope_count=scope_count)
    run_sessionize([str(log)], layout, Settings())
    return log


def _measure_requests(suggester: Suggester) -> Iterator[Figure]:
    """Send each input to a random scope that has it, and to the whole site."""
    rng, scopes = Random(0), suggester.artifacts.scopes
    pools = {name: pool for name in scopes.names if (pool := scopes.get_pool(name)).rows}
    requests = [
        (pools[name].get_query(rng.choice(pools[name].rows)), name)
        for name in rng.choices(list(pools), k=REQUEST_COUNT)
    ]
    for get_list, length in ((suggester.complete, 3), (suggester.suggest, None)):
        scoped, unscoped = (
            median(
                _measure_seconds(get_list, query[:length], scope=name if is_scoped else None)
                for query, name in requests
            )
            for is_scoped in (True, False)
        )
        yield Figure(f"{get_list.__name__} in a scope, median", 1e3 * scoped, 1e3 * unscoped, "ms")


def _measure_seconds(
    function: Callable[..., object], *arguments: object, **options: object
) -> float:
    """Return the CPU time of a call, which other load on the machine disturbs least."""
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start
