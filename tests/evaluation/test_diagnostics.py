"""Injects each failure mode into a real run's output if possible, and checks its detection."""

import shutil
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import torch

from fmn.evaluation import diagnostics
from fmn.evaluation.diagnostics import FailureMode
from fmn.evaluation.harness import create_test_runner
from fmn.evaluation.metrics import RankOutcome, summarize_outcomes
from fmn.evaluation.segments import Segment
from fmn.model.export import export_network
from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.model.weights import from_stored_keys
from fmn.release.artifacts import write_artifacts
from fmn.release.loader import open_release
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.train.job import train_network
from tests.support.event_builder import at_minute
from tests.support.session_builder import LOG
from tests.support.triples_builder import build_ambiguous_triples, write_triples


@pytest.fixture
def layout(pipeline_output, tmp_path):
    return OutputLayout(shutil.copytree(pipeline_output, tmp_path / "out"))


def detect_failures(layout, *assignments, index=None):
    release, settings = open_release(layout), load_settings(None, assignments)
    manifest = release.manifest
    write_artifacts(layout, "held_out", settings.index, path := release.fetch_held_out())
    suggester = create_test_runner(
        layout, settings, path, manifest.log.test_from
    ).create_suggester()
    diagnoses = diagnostics.run_diagnostics(
        suggester, layout, manifest.evaluation, index or manifest.index
    )
    return [diagnosis.failure for diagnosis in diagnoses if diagnosis.is_detected]


def mutate_network(layout, mutate):
    path = layout.model / "held_out"
    card = ModelCard.read(path)
    network = Network((tokenizer := WordTokenizer(card)).size, card)
    network.load_state_dict(from_stored_keys(torch.load(path / "weights.pt")))
    mutate(network.requires_grad_(False))
    export_network(network, tokenizer, card, path)


def test_run_diagnostics_measures_every_failure_mode_and_detects_none_in_healthy_run(
    pipeline_output,
):
    diagnoses = open_release(OutputLayout(pipeline_output)).manifest.diagnoses
    assert [
        diagnosis.failure
        for diagnosis in diagnoses
        if diagnosis.is_detected or diagnosis.value is None
    ] == []
    assert [diagnosis.failure for diagnosis in diagnoses] == list(FailureMode)


def test_run_diagnostics_detects_test_triples_in_training_split(layout):
    for file in (layout.triples / "split=test").glob("*.parquet"):
        shutil.copy(file, layout.triples / "split=train" / f"late-{file.name}")
    assert detect_failures(layout) == ["Time leakage between splits"]


@pytest.mark.parametrize(
    ("columns", "expected_fraction"),
    [
        ({"time": [at_minute(minute).replace(tzinfo=None) for minute in (0, 2000)]}, 0.5),
        ({"time": ["soon"]}, None),
        ({"time": [None]}, None),
        ({"query": ["a"]}, None),
    ],
)
def test_check_time_leakage_handles_missing_or_invalid_times(tmp_path, columns, expected_fraction):
    (tmp_path / "split=train").mkdir()
    pq.write_table(pa.table(columns), tmp_path / "split=train" / "rows.parquet")
    assert diagnostics.check_time_leakage(tmp_path, LOG).value == expected_fraction


def test_run_diagnostics_detects_constant_embeddings(layout):
    mutate_network(layout, lambda network: network.encoder.embedding.weight.fill_(0.5))
    assert "Collapse on hard negatives" in detect_failures(layout)


def test_run_diagnostics_detects_uniform_attention(layout):
    mutate_network(layout, lambda network: network.reader.energy.weight.mul_(0.01))
    assert detect_failures(layout) == ["Near-uniform attention"]


def test_run_diagnostics_detects_identical_lists_of_popular_ranking(layout):
    assert detect_failures(layout, "suggest.ranking=popular") == [
        "The same list for everyone",
        "One query in most related lists",
    ]


@pytest.mark.parametrize(
    ("list_count", "period", "expected_value"), [(40, 1, 1), (40, 4, 0.25), (19, 1, None)]
)
def test_check_dominant_query_measures_enough_non_empty_lists(list_count, period, expected_value):
    lists = {
        f"query {index}": [f"related {index}"] + ["best seller"] * (index % period == 0)
        for index in range(list_count)
    }
    diagnosis = diagnostics.check_dominant_query(lists | {"unknown": []})
    assert (diagnosis.value, diagnosis.is_detected) == (expected_value, expected_value == 1)


def test_run_diagnostics_detects_low_recall_of_shallow_index(layout, tmp_path):
    shallow_settings = load_settings(None, ["index.kind=ivf", "index.nprobe=1"]).index
    index = write_artifacts(layout, "latest", shallow_settings, tmp_path / "shallow")
    assert detect_failures(layout, index=index) == ["Low index recall"]


def test_run_diagnostics_detects_unseen_words_in_test_slice(layout):
    start = open_release(layout).manifest.log.test_from + timedelta(seconds=1)
    for file in layout.sessions.glob("*.parquet"):
        rows = pq.read_table(file)
        texts = pc.if_else(pc.less(rows["time"], start), rows["text"], pa.scalar("quokka selfie"))
        pq.write_table(rows.set_column(rows.column_names.index("text"), "text", texts), file)
    assert "Drift between the training log and recent traffic" in detect_failures(layout)


@pytest.mark.parametrize(("learning_rate", "is_unstable"), [(0.015, False), (3, True)])
def test_check_loss_stability_detects_excessive_learning_rate(tmp_path, learning_rate, is_unstable):
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(96))
    model_settings = ["model.dimension=16", "model.ngram_buckets=64", "train.batch_size=16"]
    schedule = ["train.min_steps=100", "train.patience=9", "train.warmup=0.9"]
    settings = load_settings(
        None, [*model_settings, *schedule, f"train.learning_rate={learning_rate}"]
    )
    assert (
        diagnostics.check_loss_stability(train_network(tmp_path / "triples", settings)).is_detected
        == is_unstable
    )


@pytest.mark.parametrize(("user_count", "is_detected"), [(400, True), (10, False)])
def test_check_cold_start_requires_separated_confidence_intervals(
    pipeline_output, user_count, is_detected
):
    evaluation = open_release(OutputLayout(pipeline_output)).manifest.evaluation
    for segment, hit_period in ((Segment.NEW_USER, 10), (Segment.RETURNING_USER, 2)):
        outcomes = [
            RankOutcome(str(index), float("inf") if index % hit_period else 1, True)
            for index in range(user_count)
        ]
        evaluation.tasks["discovery"].segments[segment] = {"fmn": summarize_outcomes(outcomes)}
    assert diagnostics.check_cold_start(evaluation).is_detected == is_detected
