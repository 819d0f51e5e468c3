"""Times the catalogue, scopes, export, trends and event posts, at a usual and a tenfold size.

All data is simulated, and all times are CPU time, Spark's included. The reference of each tenfold
figure is the usual one.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.figures import Figure, measure_cpu_seconds
from benchmarks.scopes import write_scoped_sessions
from fmn.events.event import Event
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.export.files import write_export
from fmn.history import open_histories
from fmn.release.artifacts import write_artifacts
from fmn.safety.policy import Policy
from fmn.serve.event_ingestion import EventIngestor
from fmn.settings import Settings
from fmn.simulate.shop import write_shop
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.ranking.learned import write_default_rankers
from fmn.suggest.suggester import Suggester
from fmn.suggest.trending.index import build_trend_index
from fmn.trends.vote import Vote
from fmn_pipelines.spark.session import get_spark_session
from fmn_pipelines.stages.build_candidates import build_candidates
from fmn_pipelines.stages.build_catalogue import run_catalogue_job
from fmn_schemas.candidates import LATEST
from fmn_schemas.sessions import LogSummary

PRODUCT_COUNT, SCOPE_COUNT, VOTE_COUNT, HISTORY_LENGTH = 100_000, 100, 50_000, 100
_POST_COUNT = 300

type _Measurement = tuple[str, float, str]
"""A description, a value and its unit."""


def measure_figures(output_directory: Path, scratch_directory: Path) -> Iterator[Figure]:
    """Measure both sizes in `scratch_directory`, with the network of `output_directory`."""
    get_spark_session()  # tuned for large inputs
    list(measure_size(output_directory, scratch_directory, 1))  # warms the JVM up
    usual_values = []
    for description, value, unit in measure_size(output_directory, scratch_directory, 1):
        usual_values.append(value)
        yield Figure(description, value, None, unit)
    tenfold = measure_size(output_directory, scratch_directory, 10)
    for (description, value, unit), usual_value in zip(tenfold, usual_values, strict=True):
        yield Figure(description, value, usual_value, unit)


def measure_size(
    output_directory: Path, scratch_directory: Path, scale: int
) -> Iterator[_Measurement]:
    """Measure each kind of work at `scale` times its usual size."""
    directory, settings = scratch_directory / f"sizes-{scale}", Settings()
    layout, scope_count = OutputLayout(directory), scale * SCOPE_COUNT
    log = write_scoped_sessions(output_directory, layout, scope_count)
    summary, spark = LogSummary.read(layout.sessions), get_spark_session(log.stat().st_size)
    label = f"{summary.rows:,} rows in {scope_count:,} scopes"
    yield f"counting {label}", measure_cpu_seconds(build_candidates, spark, layout, settings), "s"
    yield f"indexing {label}", _measure_indexing(layout, release := directory / "scoped"), "s"

    suggester = Suggester(release, Policy(release, settings.safety), settings, summary.last_time)
    start = time.process_time()
    row_count = write_export(suggester, directory / "export.parquet")
    yield f"exporting {row_count:,} suggestions", time.process_time() - start, "s"

    rows = (row for user_rows in read_rows_by_user(layout.sessions) for row in user_rows)
    events = list(map(parse_event_row, islice(rows, scale * VOTE_COUNT // 5)))
    votes = _generate_votes(events, scale * VOTE_COUNT)
    seconds = measure_cpu_seconds(
        build_trend_index, votes, suggester.artifacts, settings, summary.min_users
    )
    yield f"counting trends in {len(votes):,} votes", seconds, "s"
    yield _measure_posts(layout, events, scale * HISTORY_LENGTH)

    product_count, catalogue = scale * PRODUCT_COUNT, directory / "products.csv"
    write_shop(directory / "shop.jsonl", 0, catalogue, product_count)
    seconds = measure_cpu_seconds(run_catalogue_job, [str(catalogue)], layout, settings)
    yield f"mining {product_count:,} products", seconds, "s"
    yield f"indexing {label} with them", _measure_indexing(layout, directory / "merged"), "s"
    shutil.rmtree(directory)


def _measure_indexing(layout: OutputLayout, release: Path) -> float:
    seconds = measure_cpu_seconds(write_artifacts, layout, LATEST, Settings().index, release)
    write_default_rankers(release)
    return seconds


def _generate_votes(events: list[Event], vote_count: int) -> list[Vote]:
    """Return `vote_count` votes for the queries of `events`, about five from each user."""
    rng = Random(0)
    votes = (
        Vote.from_event(event.model_copy(update={"user": f"u{index // 5}"}), True, b"")
        for index, event in enumerate(rng.choices(events, k=vote_count))
    )
    return list(filter(None, votes))


def _measure_posts(layout: OutputLayout, events: list[Event], history_length: int) -> _Measurement:
    """Post `events` singly, without HTTP, for a user whose history has `history_length` of them."""
    settings = Settings()
    memory_settings = settings.memory.model_copy(update={"max_events": history_length})
    event_count, now = history_length + _POST_COUNT, datetime.now(UTC)
    # They are ten minutes apart, since a faster user would be rejected as a bot.
    events = [
        event.model_copy(update={"user": "u", "time": now - timedelta(minutes=10 * age)})
        for age, event in zip(range(event_count, 0, -1), events, strict=False)
    ]
    with closing(open_histories(layout, memory_settings)) as histories:
        ingestor = EventIngestor(layout, histories, settings)
        ingestor.ingest_events(events[:history_length])
        start = time.process_time()
        for event in events[history_length:]:
            ingestor.ingest_events([event])
        milliseconds = 1000 * (time.process_time() - start) / _POST_COUNT
        assert len(histories.read_history("u")) == history_length
    return f"posting an event to a history of {history_length:,}", milliseconds, "ms"
