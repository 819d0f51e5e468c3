"""Tests of the release that a real `fmn run` publishes from a simulated log."""

import json
import shutil
from collections import defaultdict
from unittest.mock import Mock

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import torch

from fmn.errors import UserError
from fmn.events.event import Event
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.model.decoder_inputs import DecoderVocabulary
from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.model.weights import from_stored_keys
from fmn.release.loader import open_release
from fmn.storage.output_layout import OutputLayout
from fmn.suggest import query_attributes
from fmn.suggest.candidates import Slate
from fmn.suggest.features.network import compute_network_scores
from fmn.suggest.suggester import Suggester
from fmn.text import has_chinese
from fmn.train import losses
from fmn.train.collate import collate_batch
from fmn.train.dataset import CandidateFrequencies, TripleDataset


@pytest.fixture
def output_directory(pipeline_output):
    return OutputLayout(pipeline_output)


def test_served_network_scores_match_training_scores(output_directory):
    card = ModelCard.read(output_directory.model / "latest")
    network = Network((tokenizer := WordTokenizer(card)).size, card).requires_grad_(False)
    network.load_state_dict(
        from_stored_keys(torch.load(output_directory.model / "latest" / "weights.pt"))
    )
    rows = pq.read_table(output_directory.triples / "split=test").slice(0, 60)
    batch = collate_batch(
        rows,
        tokenizer,
        DecoderVocabulary(card.words),
        CandidateFrequencies(TripleDataset(output_directory.triples, "test")),
        "cpu",
    )
    training_scores = losses.score_batch(network, batch).with_memory[
        np.arange(len(rows)), batch.positive
    ]

    suggester = Suggester.open(output_directory)
    events_by_user = {
        user_rows[0]["user"]: list(map(parse_event_row, user_rows))
        for user_rows in read_rows_by_user(output_directory.sessions)
    }
    for row, expected in zip(rows.to_pylist(), training_scores.tolist(), strict=True):
        request = suggester.request_builder.build_related(
            row["query"], events_by_user[row["user"]], row["time"]
        )
        positive = suggester.generator.build_candidate(request, row["positive"])
        (served_score,) = compute_network_scores(suggester.artifacts, request, Slate([positive]))
        assert served_score == pytest.approx(expected, abs=1e-3)
    assert len(rows) > 50


def test_release_contains_no_private_query_private_word_or_user_id(output_directory):
    suggester, users, users_by_text = Suggester.open(output_directory), set(), defaultdict(set)
    for rows in read_rows_by_user(output_directory.sessions):
        users.add(rows[0]["user"])
        for row in rows:
            for text in (row["query"], *suggester.artifacts.segmenter.split_words(row["query"])):
                users_by_text[text].add(row["user"])
    stored_texts = set(suggester.artifacts.model.card.words)
    for file in suggester.release.path.glob("*.parquet"):
        table = pq.read_table(file)
        for name in {"query", "follower", "word", "left", "right"} & set(table.column_names):
            stored_texts |= set(table[name].to_pylist())
    assert min(map(len, users_by_text.values())) == 1
    assert min(len(users_by_text[text]) for text in stored_texts - {"^", "$"}) >= 3
    manifest = (suggester.release.path / "manifest.json").read_text()
    assert not [user for user in users if f'"{user}"' in manifest]


def test_held_out_snapshot_excludes_the_validation_and_test_slices(output_directory):
    log = open_release(output_directory).manifest.log
    early_rows = ds.dataset(output_directory.sessions).to_table(
        filter=pc.field("time") < log.validation_from
    )
    user_counts = early_rows.group_by("query").aggregate([("user", "count_distinct")]).to_pydict()
    users = dict(zip(user_counts["query"], user_counts["user_count_distinct"], strict=True))
    pool = pq.read_table(
        output_directory.candidates / "pool", filters=pc.field("snapshot") == "held_out"
    )
    assert {row["query"]: row["users"] for row in pool.to_pylist()} == {
        query: count for query, count in users.items() if count >= 3
    }
    training = pq.read_table(output_directory.triples / "split=train")
    assert pc.max(training["time"]).as_py() < log.validation_from < log.test_from


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("index.faiss", b"?", "index.faiss changed"),
        ("vectors.npy", None, "damaged"),
        ("manifest.json", b"{", "damaged"),
        ("manifest.json", json.dumps({"format_version": 99}).encode(), "newer version"),
    ],
)
def test_open_release_reports_corrupt_missing_or_newer_files(
    output_directory, tmp_path, name, content, message
):
    shutil.copytree(output_directory.releases, tmp_path / "releases")
    shutil.copy(output_directory.current, tmp_path)
    file = open_release(OutputLayout(tmp_path)).path / name
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(UserError, match=message):
        open_release(OutputLayout(tmp_path))


def test_complete_ranks_the_users_latest_matching_query_beside_the_most_popular(output_directory):
    suggester = Suggester.open(output_directory)
    history = [Event(user="u", time=suggester.request_builder.log_end, query="apricot tree")]
    top_texts = {suggestion.text for suggestion in suggester.complete("ap", history, k=2)}
    assert top_texts == {"apricot tree", "apple"}


def open_without_derived_values(output_directory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fmn.release.derived_values.compute_code_fingerprint", lambda: "other code")
        return Suggester.open(output_directory)


def test_stored_rankings_give_the_same_lists_as_computed_ones(output_directory, monkeypatch):
    stored = Suggester.open(output_directory)
    prefixes = list(stored.stored_prefixes.rows)
    assert any(map(has_chinese, prefixes))
    assert any(prefix.endswith(" ") for prefix in prefixes)
    computed = open_without_derived_values(output_directory, monkeypatch)
    monkeypatch.setattr(computed, "rank_candidates", rank := Mock(wraps=computed.rank_candidates))
    monkeypatch.setattr(stored, "rank_candidates", Mock(side_effect=AssertionError))
    assert list(map(stored.complete, prefixes)) == list(map(computed.complete, prefixes))
    assert rank.call_count == len(prefixes)


def test_stored_matches_and_attributes_give_a_user_the_same_lists(output_directory, monkeypatch):
    stored = Suggester.open(output_directory)
    computed = open_without_derived_values(output_directory, monkeypatch)
    history = [Event(user="u", time=stored.request_builder.log_end, query="apple tree")]
    pool = stored.artifacts.pool
    for prefix in list(stored.stored_prefixes.rows)[::5]:
        assert stored.complete(prefix, history) == computed.complete(prefix, history)
    for query in map(pool.get_query, pool.rows[::10]):
        assert stored.suggest(query, history) == computed.suggest(query, history)


def test_pool_attributes_are_read_and_not_computed(output_directory, monkeypatch):
    suggester = Suggester.open(output_directory)
    for name in ("_compute_form", "weigh_terms"):
        monkeypatch.setattr(query_attributes, name, Mock(side_effect=AssertionError))
    row, display_text, words = suggester.artifacts.pool.get_entry("apple")
    assert suggester.attributes.get_form(display_text, words, row).correction is None
    assert [term.weight for term in suggester.attributes.get_terms(words, row)] == [1]


def test_stored_prefixes_are_ignored_under_other_settings(output_directory):
    suggester = Suggester.open(output_directory, assignments=["suggest.exploration=0"])
    assert not suggester.stored_prefixes.rows


def test_stored_ranking_yields_to_rules_and_to_another_k(output_directory, tmp_path):
    rules_path = tmp_path / "rules.toml"
    rules_path.write_text("")
    suggester = Suggester.open(output_directory, assignments=[f"safety.rules={rules_path}"])
    first, *others = (suggestion.text for suggestion in suggester.complete("a"))
    rules_path.write_text(f'[[block]]\nterms = "/^{first}$/"')
    assert [suggestion.text for suggestion in suggester.complete("a")][: len(others)] == others
    assert len(suggester.complete("p", k=100)) > 20
