"""Builds, tunes and searches the FAISS index over the pool's vectors.

The IVF kinds scan 4-bit codes, which FAISS does ten times as fast as vectors. Their scores are
approximate, so an oversampled shortlist is rescored from the memory-mapped vectors.
"""

import math
from bisect import bisect_left
from pathlib import Path

import faiss
import numpy as np

from fmn.errors import UserError
from fmn.settings.publishing import IndexSettings
from fmn.typing import FloatArray, IntArray
from fmn_schemas.index import IndexSummary

INDEX_FILE, VECTORS_FILE = "index.faiss", "vectors.npy"
MAX_EXACT_SIZE, MAX_IVF_SIZE = 20_000, 5_000_000
RECALL_AT = 100
_POINTS_PER_CENTROID, _MIN_QUANTIZED_SIZE = 39, 256
_DEPTH_PARAMETER = {"hnsw": "efSearch", "ivf": "nprobe", "ivfpq": "nprobe"}
# Extra shortlist entries in a shallow search. Coarser codes need more.
_BASE_OVERSAMPLING = {"ivf": 50, "ivfpq": 200}


def choose_kind(size: int) -> str:
    """Return the index kind for `size` vectors.

    HNSW is never chosen: it is slow to build and loses recall on unnormalized vectors.
    """
    if size <= MAX_EXACT_SIZE:
        return "exact"
    return "ivf" if size <= MAX_IVF_SIZE else "ivfpq"


def build_index(
    vectors: FloatArray, contexts: FloatArray, settings: IndexSettings, directory: Path
) -> IndexSummary:
    """Write `vectors` [N, D] and their index to `directory`, tuned to `settings.min_recall`.

    Half of `contexts` [Q, D] fit the pre-transform, and the other half measure recall.
    """
    size, dimension = vectors.shape
    kind = choose_kind(size) if settings.kind == "auto" else settings.kind
    if kind == "ivfpq" and (size < _MIN_QUANTIZED_SIZE or dimension % 2):
        raise UserError(
            f"index.kind=ivfpq needs {_MIN_QUANTIZED_SIZE} queries and an even model.dimension; "
            f"there are {size} and {dimension}."
        )
    list_count = max(1, min(4 * math.isqrt(size), size // _POINTS_PER_CENTROID))
    factory = {
        "exact": "Flat",
        "hnsw": "HNSW32",
        "ivf": f"IVF{list_count},"
        + ("Flat" if size < _MIN_QUANTIZED_SIZE else f"PQ{dimension}x4fsr"),
        "ivfpq": f"IVF{list_count},PQ{dimension // 2}x4fsr",
    }[kind]
    np.save(directory / VECTORS_FILE, vectors)
    faiss.write_index(
        _build_faiss_index(factory, vectors, contexts[::2]), str(directory / INDEX_FILE)
    )

    summary = IndexSummary(kind=kind, factory=factory, size=size, depth=None, recall=0)
    index = AnnIndex(directory, summary, IndexSettings())
    ground_truth = ExactSearchGroundTruth(vectors, contexts[1::2])

    def measure_recalls(depth: int | None) -> FloatArray:
        index.set_depth(depth)
        return ground_truth.measure_recalls(index)

    def meets_min_recall(depth: int | None) -> bool:
        """Require a margin of two standard errors, so that it holds for other contexts."""
        recalls = measure_recalls(depth)
        return bool(recalls.mean() - 2 * recalls.std() / len(recalls) ** 0.5 >= settings.min_recall)

    depths, thread_count = (
        _list_candidate_depths(kind, list_count, settings),
        faiss.omp_get_max_threads(),
    )
    depth = depths[bisect_left(depths, True, hi=len(depths) - 1, key=meets_min_recall)]
    recall = float(measure_recalls(depth).mean())
    faiss.omp_set_num_threads(thread_count)  # `search` set it to 1, which would slow the next build
    return summary.model_copy(update={"depth": depth, "recall": recall})


def read_vectors(directory: Path) -> FloatArray:
    """Memory-map the pool's vectors [N, D] in `directory`."""
    return np.asarray(np.load(directory / VECTORS_FILE, mmap_mode="r"))


class AnnIndex:
    """The index in `directory` that `summary` describes. `settings` may override its depth."""

    def __init__(self, directory: Path, summary: IndexSummary, settings: IndexSettings) -> None:
        self._kind, self._vectors = summary.kind, read_vectors(directory)
        self._index = faiss.read_index(str(directory / INDEX_FILE), faiss.IO_FLAG_MMAP_IFC)
        self.set_depth(_get_configured_depth(summary.kind, settings) or summary.depth)

    def set_depth(self, depth: int | None) -> None:
        """Set nprobe (IVF) or efSearch (HNSW) to `depth`, and the oversampling to match."""
        self.oversampling_count = 0
        if not depth or self._kind == "exact":
            return
        faiss.ParameterSpace().set_index_parameter(self._index, _DEPTH_PARAMETER[self._kind], depth)
        if self._kind in _BASE_OVERSAMPLING:
            # Oversampling grows with the depth, or quantization error would cap recall.
            probed_fraction = min(depth / faiss.extract_index_ivf(self._index).nlist, 1)
            self.oversampling_count = int(
                _BASE_OVERSAMPLING[self._kind] * (1 + 20 * probed_fraction)
            )

    def search(self, context: FloatArray, count: int) -> list[int]:
        """Return the pool rows of the top `count` inner products with `context`, best first."""
        faiss.omp_set_num_threads(1)  # thread-local; one query is too small to parallelize
        rows: IntArray = self._index.search(
            np.asarray(context[None], np.float32), count + self.oversampling_count
        )[1][0]
        rows = rows[rows >= 0]
        if self.oversampling_count:
            rows = rows[np.argsort(self._vectors.take(rows, axis=0) @ -context)[:count]]
        return rows.tolist()


class ExactSearchGroundTruth:
    """The exact nearest neighbors in `vectors` [N, D] of `contexts` [Q, D]."""

    def __init__(self, vectors: FloatArray, contexts: FloatArray) -> None:
        self._vectors, self._contexts = vectors, contexts
        self._neighbor_count = min(RECALL_AT, len(vectors))
        queries, database = np.asarray(contexts, np.float32), np.asarray(vectors, np.float32)
        scores, _ = faiss.knn(queries, database, self._neighbor_count, faiss.METRIC_INNER_PRODUCT)
        # Compare scores, not rows, because queries with equal vectors are equally correct.
        self._min_scores = scores[:, -1] - 1e-4

    def measure_recalls(self, index: AnnIndex) -> FloatArray:
        """Return the recall at RECALL_AT of `index` for each context, as [Q]."""
        hit_counts = [
            np.count_nonzero(
                self._vectors[index.search(context, self._neighbor_count)] @ context >= min_score
            )
            for context, min_score in zip(self._contexts, self._min_scores, strict=True)
        ]
        return np.array(hit_counts) / self._neighbor_count


def _build_faiss_index(factory: str, vectors: FloatArray, contexts: FloatArray) -> faiss.Index:
    index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    if (ivf_index := faiss.try_extract_index_ivf(index)) is None:
        index.add(np.asarray(vectors, np.float32))
        return index
    # Inverted lists are clustered by L2 distance, which minimizes the residuals to quantize, and
    # are then searched by inner product.
    ivf_index.quantizer.metric_type, ivf_index.cp.spherical = faiss.METRIC_L2, False
    ivf_index.cp.max_points_per_centroid = _POINTS_PER_CENTROID
    ivf_index.cp.min_points_per_centroid = 1  # or FAISS prints a warning for a small pool
    if hasattr(index, "pq"):
        index.pq.cp.min_points_per_centroid = 1
    transform = _compute_pretransform(contexts)
    index.train(transformed := np.asarray(vectors @ transform, np.float32))
    index.add(transformed)
    ivf_index.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
    inverse_transform = faiss.LinearTransform(index.d, index.d, False)
    faiss.copy_array_to_vector(np.linalg.inv(transform).ravel(), inverse_transform.A)
    inverse_transform.is_trained = True
    return faiss.IndexPreTransform(inverse_transform, index)


def _compute_pretransform(contexts: FloatArray) -> FloatArray:
    """Return a [D, D] matrix that scales up the principal directions of `contexts`.

    Inverted lists become narrow in those directions. A context gets the inverse transform, so its
    scores are unchanged.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(contexts.T @ contexts)
    # Adding 1 keeps a weight on every direction, for contexts outside this sample.
    return (eigenvectors * np.sqrt(1 + eigenvalues / eigenvalues.mean())) @ eigenvectors.T


def _get_configured_depth(kind: str, settings: IndexSettings) -> int | None:
    return settings.ef_search if kind == "hnsw" else settings.nprobe


def _list_candidate_depths(kind: str, list_count: int, settings: IndexSettings) -> list[int | None]:
    if kind == "exact":
        return [None]
    if configured_depth := _get_configured_depth(kind, settings):
        return [configured_depth]
    return [*range(128, 4097, 32)] if kind == "hnsw" else [*range(1, list_count + 1)]
