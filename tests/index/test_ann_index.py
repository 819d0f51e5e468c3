"""Tests of ANN index selection, tuning and search."""

import numpy as np
import pytest

from fmn.errors import UserError
from fmn.index.ann_index import AnnIndex, build_index, choose_kind
from fmn.settings.publishing import IndexSettings

rng = np.random.default_rng(0)
CENTROIDS = rng.normal(size=(30, 16))
VECTORS = (CENTROIDS[rng.integers(30, size=4000)] + rng.normal(size=(4000, 16))).astype("f")
CONTEXTS = rng.normal(size=(80, 16)).astype("f")


def test_choose_kind_depends_on_pool_size():
    assert [choose_kind(size) for size in (5, 10**6, 10**8)] == ["exact", "ivf", "ivfpq"]


@pytest.mark.parametrize(
    ("settings", "min_recall", "max_recall"),
    [
        ({"kind": "exact"}, 1, 1),
        ({"kind": "hnsw"}, 0.95, 1),
        ({"kind": "ivf"}, 0.95, 1),
        ({"kind": "ivf", "nprobe": 1}, 0, 0.5),
        ({"kind": "ivfpq"}, 0.95, 1),
        ({"kind": "ivfpq", "min_recall": 0.999}, 0.999, 1),
    ],
)
def test_build_index_reports_the_recall_of_the_stored_index(
    settings, min_recall, max_recall, tmp_path
):
    summary = build_index(VECTORS, CONTEXTS, IndexSettings(**settings), tmp_path)
    index = AnnIndex(tmp_path, summary, IndexSettings())
    exact_rows = np.argsort(-(test_contexts := CONTEXTS[1::2]) @ VECTORS.T)[:, :100]
    hit_counts = [
        len({*index.search(context, 100)} & {*rows})
        for context, rows in zip(test_contexts, exact_rows, strict=True)
    ]
    assert summary.recall == pytest.approx(np.mean(hit_counts) / 100, abs=0.002)
    assert min_recall <= summary.recall <= max_recall


@pytest.mark.parametrize("kind", ["ivf", "ivfpq"])
def test_build_index_reaches_min_recall_silently_with_duplicate_vectors(kind, tmp_path, capfd):
    vectors = VECTORS[np.arange(256) % 20]
    assert build_index(vectors, CONTEXTS, IndexSettings(kind=kind), tmp_path).recall >= 0.95
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["auto", "hnsw", "ivf"])
def test_tiny_index_returns_no_padding_rows_and_rejects_ivfpq(kind, tmp_path):
    summary = build_index(VECTORS[:3], CONTEXTS, IndexSettings(kind=kind), tmp_path)
    assert sorted(AnnIndex(tmp_path, summary, IndexSettings()).search(CONTEXTS[0], 10)) == [0, 1, 2]
    with pytest.raises(UserError, match="needs 256 queries"):
        build_index(VECTORS[:3], CONTEXTS, IndexSettings(kind="ivfpq"), tmp_path)
