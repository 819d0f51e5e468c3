"""Times the index on a million encoded queries, one context at a time, against exact search."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np

from benchmarks.figures import Figure
from benchmarks.large_release import build_large_release
from benchmarks.returning_users import HISTORY_LENGTH, read_returning_users
from fmn.events.event import Event
from fmn.index.ann_index import INDEX_FILE, RECALL_AT, AnnIndex, ExactSearchGroundTruth, build_index
from fmn.release.artifacts import INDEX_SUMMARY
from fmn.release.calibration_queries import sample_calibration_contexts
from fmn.settings.publishing import IndexSettings
from fmn.suggest.suggester import Suggester
from fmn.typing import FloatArray
from fmn_schemas.index import IndexSummary

_USER_COUNT, _TIMED_CONTEXT_COUNT = 300, 200
_RECALL_MARGIN = 0.005  # The depth is tuned on users other than the measured ones.


def measure_figures(
    output_directory: Path, large_log: Path, scratch_directory: Path
) -> Iterator[Figure]:
    """Measure recall, latency and size, for the arguments of `build_large_release`."""
    suggester = Suggester.open(build_large_release(output_directory, large_log, scratch_directory))
    vectors = np.array(suggester.artifacts.pool.vectors)
    users = read_returning_users(output_directory, _USER_COUNT, extra_event_count=0)
    tuning_contexts, test_contexts = (
        _build_contexts(suggester, half) for half in (users[::2], users[1::2])
    )
    tuning_truth, test_truth = (
        ExactSearchGroundTruth(vectors, tuning_contexts),
        ExactSearchGroundTruth(vectors, test_contexts),
    )
    exact_index = faiss.IndexFlatIP(vectors.shape[1])
    exact_index.add(vectors)

    for name, index_directory, min_recall in (
        ("index", suggester.release.path, 0.95),
        (
            "compressed index",
            _build_compressed_index(suggester, scratch_directory / "compressed"),
            0.9,
        ),
    ):
        summary = IndexSummary.model_validate_json((index_directory / INDEX_SUMMARY).read_bytes())
        index = AnnIndex(index_directory, summary, IndexSettings())
        published_recall = test_truth.measure_recalls(index).mean()
        yield Figure(
            f"{name}, for real users at its published depth", published_recall, None, "recall@100"
        )
        index.set_depth(_find_min_depth(index, tuning_truth, min_recall + _RECALL_MARGIN))
        recall = test_truth.measure_recalls(index).mean()
        description = f"{name} search, {len(vectors):,} queries, recall@100 {recall:.3f}"
        yield Figure(description, *_time_searches(index, exact_index, test_contexts), "ms")
        size_mb = (index_directory / INDEX_FILE).stat().st_size / 1e6
        description = f"{name} size, without the mapped vectors of which a search reads"
        yield Figure(
            f"{description} {RECALL_AT + index.oversampling_count}",
            size_mb,
            vectors.nbytes / 1e6,
            "MB",
        )
        index.oversampling_count = 0
        recall_without_rescoring = test_truth.measure_recalls(index).mean()
        yield Figure(f"{name}, by its codes alone", recall_without_rescoring, None, "recall@100")


def _build_contexts(suggester: Suggester, users: list[list[Event]]) -> FloatArray:
    """Return context vectors of `users`, at history lengths from 1 to `HISTORY_LENGTH`."""
    histories = [events[:size] for events in users for size in (1, 10, 50, HISTORY_LENGTH)]
    requests = (
        suggester.request_builder.build_related(history[-1].query, history, history[-1].time)
        for history in histories
    )
    return np.random.default_rng(0).permutation(
        [request.network.encoding.vector for request in requests]
    )


def _build_compressed_index(suggester: Suggester, index_directory: Path) -> Path:
    if not (index_directory / INDEX_SUMMARY).exists():
        index_directory.mkdir(exist_ok=True)
        pool = suggester.artifacts.pool
        calibration_contexts = sample_calibration_contexts(suggester.artifacts.model, pool.queries)
        summary = build_index(
            pool.vectors, calibration_contexts, IndexSettings(kind="ivfpq"), index_directory
        )
        (index_directory / INDEX_SUMMARY).write_text(summary.model_dump_json())
    return index_directory


def _find_min_depth(
    index: AnnIndex, ground_truth: ExactSearchGroundTruth, min_recall: float
) -> int:
    def is_deep_enough(depth: int) -> bool:
        index.set_depth(depth)
        return bool(ground_truth.measure_recalls(index).mean() >= min_recall)

    return bisect_left(range(2048), True, lo=1, key=is_deep_enough)


def _time_searches(
    index: AnnIndex, exact_index: faiss.Index, contexts: FloatArray
) -> tuple[float, float]:
    """Return the median milliseconds of `index` and of `exact_index`, on one thread each.

    They alternate in blocks of 50 `contexts`, since each evicts the other's CPU cache.
    """
    searches = index.search, lambda context, count: exact_index.search(context[None], count)
    seconds: tuple[list[float], list[float]] = [], []
    for start in range(0, min(_TIMED_CONTEXT_COUNT, len(contexts)), 50):
        for search, latencies in zip(searches, seconds, strict=True):
            for context in contexts[start : start + 50]:
                start_time = time.perf_counter()
                search(context, RECALL_AT)
                latencies.append(time.perf_counter() - start_time)
    return 1000 * float(np.median(seconds[0])), 1000 * float(np.median(seconds[1]))
