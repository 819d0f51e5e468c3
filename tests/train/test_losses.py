"""Tests of batch collation, scoring, losses and ranks."""

import math
from types import SimpleNamespace

import pytest
import torch

from fmn.model.decoder_inputs import DecoderVocabulary
from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.settings.training import ModelSettings, TrainSettings
from fmn.train import losses
from fmn.train.collate import collate_batch
from fmn.train.dataset import CandidateFrequencies, TripleDataset
from tests.support.triples_builder import build_triple, build_triples_table, write_triples

MASKED = -math.inf
BATCH = SimpleNamespace(
    positive=torch.tensor([0, 1]),
    negatives=torch.tensor([[False, True, True], [False, False, True]]),
    log_weights=torch.tensor([[0, math.log(3), 0], [MASKED, 0, 0]]),
    cold_start_log_weights=torch.tensor([[0, math.log(4), MASKED], [MASKED, 0, 0]]),
)
SCORES = losses.Scores(torch.tensor([[0.5, 0.45, 0.1], [9.0, 0.2, 0.4]]), torch.zeros(2, 3))
CARD_FILE = ModelCard(settings=ModelSettings(dimension=8), triples={}, words=[], dictionary="")
ROWS = [
    build_triple("a", "b", ["r"], ["h"], typed=["m"], user="ann"),
    build_triple("b", "c", ["r"], user="ann"),
    build_triple("x", "b", ["s"], typed=["m", "b", "longer query", "n"], user="bob"),
]


@pytest.fixture
def make_batch(tmp_path):
    write_triples(tmp_path, "train", ROWS * 2)
    frequencies = CandidateFrequencies(TripleDataset(tmp_path, "train"))
    return lambda rows: collate_batch(
        build_triples_table(rows),
        WordTokenizer(CARD_FILE),
        DecoderVocabulary([]),
        frequencies,
        "cpu",
    )


def test_hinge_loss_adds_the_weighted_cold_start_term():
    with_memory = ((0.1 - 0.5 + 0.45) + 0 + (0.1 - 0.2 + 0.4)) / 3
    loss = losses.compute_loss(SCORES, BATCH, TrainSettings(loss="hinge", empty_memory_weight=0.5))
    assert loss.item() == pytest.approx(with_memory + 0.5 * 0.1)


def test_softmax_loss_applies_log_weights():
    first = math.log(math.exp(0.5) + 3 * math.exp(0.45) + math.exp(0.1)) - 0.5
    second = math.log(math.exp(0.2) + math.exp(0.4)) - 0.2
    loss = losses.compute_loss(SCORES, BATCH, TrainSettings(empty_memory_weight=0.5))
    assert loss.item() == pytest.approx((first + second) / 2 + 0.5 * math.log(5 * 2) / 2)


def test_compute_ranks_skips_masked_candidates_and_counts_ties_against_the_positive():
    assert losses.compute_ranks(SCORES.with_memory, BATCH).tolist() == [1, 2]
    assert losses.compute_ranks(SCORES.empty_memory, BATCH).tolist() == [3, 2]


def test_collate_masks_same_user_positives_and_applies_logq_correction(make_batch):
    def compute_correction(expected_count):
        return -math.log(1 - math.exp(-expected_count))

    # The candidates: b, c, r, s, h, m, then the rest of bob's memory.
    ann, ann_second, bob = make_batch(ROWS).log_weights[:, :6].tolist()
    assert ann == pytest.approx([0, MASKED, compute_correction(2), compute_correction(1), 0, 0])
    assert ann_second == pytest.approx(
        [MASKED, 0, compute_correction(2), compute_correction(1), MASKED, MASKED]
    )
    assert bob == pytest.approx(
        [0, compute_correction(1), compute_correction(2), compute_correction(1), MASKED, 0]
    )


def test_collate_masks_cold_start_candidates_outside_the_pool(make_batch):
    # The candidates: r, b, s, h, m. Only r and s are ever drawn from the pool.
    rows = [
        build_triple("a", "r", ["s"], ["h"], ["m"], "ann"),
        build_triple("a", "b", ["s"], user="bob"),
    ]
    assert make_batch(rows).cold_start_log_weights.isfinite().tolist() == [
        [True, False, True, False, False],
        [False, True, False, False, False],
    ]


def test_score_batch_is_independent_of_padding_and_other_examples(make_batch):
    torch.manual_seed(0)
    network = Network(WordTokenizer(CARD_FILE).size, CARD_FILE)

    def score_positives(rows):
        batch = make_batch(rows)
        return (
            losses.score_batch(network, batch)
            .with_memory[range(len(rows)), batch.positive]
            .tolist()
        )

    assert score_positives(ROWS) == pytest.approx(
        [score_positives([row])[0] for row in ROWS], abs=1e-5
    )


def test_decoder_objective_equals_the_loss_of_the_padded_batch(make_batch):
    decoder, batch = Network(1, CARD_FILE).eval().decoder, make_batch([*ROWS[::-1], *ROWS])
    expected = -decoder(*batch.decoder_inputs).mean().item()
    assert losses.DecoderObjective(decoder)(batch).item() == pytest.approx(expected, rel=1e-5)
