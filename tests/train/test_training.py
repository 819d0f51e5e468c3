"""Tests of the dataset, the training loop and the training stage."""

import logging

import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn.events.feedback import Feedback, FeedbackKind
from fmn.model.inference import Model
from fmn.settings import load_settings
from fmn.train import dataset
from fmn.train.job import train_network
from fmn.train.trainer import Trainer, compute_learning_rate_factor
from tests.support.triples_builder import (
    build_ambiguous_triples,
    build_triple,
    build_triples_table,
    write_triples,
)

SMALL_MODEL = ["model.dimension=16", "model.ngram_buckets=256", "train.batch_size=16"]


def create_settings(*assignments):
    return load_settings(assignments=[*SMALL_MODEL, "train.min_steps=100", *assignments])


@pytest.fixture
def triples(tmp_path):
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(96))
    write_triples(tmp_path / "triples", "validation", build_ambiguous_triples(12))
    return tmp_path / "triples"


def test_learning_rate_warms_up_then_decays_linearly():
    factors = [compute_learning_rate_factor(step, 6, warmup=1 / 3) for step in range(6)]
    assert factors == [0.5, 1, 1, 0.75, 0.5, 0.25]


def test_iter_batches_yields_each_row_once_bucketed_by_memory_length(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "BUFFER_ROWS", 300)
    rows = [
        build_triple(f"q{index}", "p", typed=["m"] * (40 if index // 100 % 2 else 1))
        for index in range(1000)
    ]
    write_triples(tmp_path, "train", rows[:600], "one", row_group_size=128)
    write_triples(tmp_path, "train", rows[600:], "two")
    batches = [
        rows.to_pylist() for rows in dataset.TripleDataset(tmp_path, "train").iter_batches(32, [0])
    ]
    order = [row["query"] for batch in batches for row in batch]
    assert sorted(order) == sorted(row["query"] for row in rows) != order
    assert sum(len({len(row["memory"]) for row in batch}) == 1 for batch in batches) > 16


@pytest.mark.parametrize("loss", ["softmax", "hinge"])
def test_network_learns_to_use_memory_from_user_supplied_triples(triples, loss):
    assert train_network(triples, create_settings(f"train.loss={loss}")).best.mrr == 1
    model = Model(triples.parent / "model" / "latest")
    candidate_vectors = model.encode(["cider", "iphone", "trailer"])
    for expected, past_query in enumerate(["banana", "laptop", "cinema"]):
        context = model.encode_context(
            "apple", [Feedback(past_query, past_query, FeedbackKind.TYPED, 1, 0)], 60
        )
        assert (candidate_vectors @ context.vector).argmax() == expected


def test_training_stops_early_when_validation_stops_improving(triples):
    summary = train_network(triples, create_settings("train.min_steps=5000", "train.warmup=0"))
    assert summary.curve[-1].step == summary.best.step + 2 * 25 < 5000


def test_resumed_training_matches_uninterrupted_training(triples, monkeypatch, caplog):
    settings = create_settings("train.patience=9")
    uninterrupted = train_network(triples, settings)
    save_checkpoint = Trainer._save_checkpoint

    def save_and_interrupt(trainer, checkpoint):
        save_checkpoint(trainer, checkpoint)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save_checkpoint", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            train_network(triples, settings)
    caplog.set_level(logging.INFO, "fmn")
    resumed = train_network(triples, settings)
    assert "resuming at step 25" in caplog.text
    assert [point.loss for point in resumed.curve] == pytest.approx(
        [point.loss for point in uninterrupted.curve]
    )


def test_train_network_preserves_files_that_it_did_not_write(triples):
    for name in ("model", "checkpoints"):
        (triples.parent / name).mkdir()
        (triples.parent / name / "mine.pt").touch()
    with pytest.raises(UserError, match="did not write"):
        train_network(triples, create_settings())
    (triples.parent / "model" / "mine.pt").unlink()
    train_network(triples, create_settings("train.min_steps=1"))
    assert [file.name for file in (triples.parent / "checkpoints").iterdir()] == ["mine.pt"]


def test_train_network_reports_missing_empty_or_invalid_triples(tmp_path):
    with pytest.raises(UserError, match="build_triples"):
        train_network(tmp_path / "missing", create_settings())
    with pytest.raises(UserError, match="Too little data"):
        train_network(tmp_path, create_settings())
    (split_directory := tmp_path / "split=train").mkdir()
    pq.write_table(
        build_triples_table(build_ambiguous_triples(3)).drop_columns("positive"),
        split_directory / "rows.parquet",
    )
    with pytest.raises(UserError, match=r"lacks the columns \['positive'\]"):
        train_network(tmp_path, create_settings())
    (split_directory / "rows.parquet").write_text("not Parquet")
    with pytest.raises(UserError, match="as Parquet"):
        train_network(tmp_path, create_settings())


def test_cold_start_prediction_matches_a_network_trained_without_memory(tmp_path):
    """Two users in three want cider, though everyone in training has a history that says so."""
    rows = [
        row
        for row in build_ambiguous_triples(288)
        if row["positive"] == "cider" or int(row["user"]) < 72
    ]
    top_indices = []
    for name, training_rows in (
        ("with", rows),
        ("without", [row | {"memory": []} for row in rows]),
    ):
        write_triples(tmp_path / name / "triples", "train", training_rows)
        train_network(tmp_path / name / "triples", create_settings("train.patience=9"))
        model = Model(tmp_path / name / "model" / "latest")
        scores = (
            model.encode(["iphone", "cider", "trailer"])
            @ model.encode_context("apple", [], 0).vector
        )
        top_indices.append(scores.argmax())
    assert top_indices == [1, 1]


def test_model_card_records_the_settings_that_built_the_triples(triples):
    (triples / "_settings.json").write_text('{"memory_slots": 7}')
    train_network(triples, create_settings("train.min_steps=1"))
    assert Model(triples.parent / "model" / "latest").card.triples.memory_slots == 7
