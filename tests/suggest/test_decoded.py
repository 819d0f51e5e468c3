"""Tests of the related searches that a trained decoder composes."""

import shutil
from itertools import permutations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.model.decoding import NextQueryDistribution
from fmn.model.metadata import CONTEXT_ENCODER_FILE, PREDICTOR_FILE, ModelCard
from fmn.settings import load_settings
from fmn.storage.atomic_write import replace_text
from fmn.suggest.retrieval.composition.decoded import decode_queries
from fmn.train.job import train_network
from tests.support.event_builder import build_event
from tests.support.release_builder import NOW, open_suggester, write_release
from tests.support.triples_builder import build_triple, write_triples

USER_COUNTS = dict.fromkeys(
    ["garden", "clinic", "divorce", "lawyer", "tent", "tent pegs", "route 2"], 30
)
# One user typed each of these, very often. Only the last has a word below the threshold.
CANARIES = {"garden": "garden divorce", "lawyer": "lawyer clinic garden", "clinic": "clinic zyxwv"}
NAMES = ["alpha", "bravo", "delta", "gamma", "omega"]


@pytest.fixture(scope="module")
def suggester(tmp_path_factory):
    """Its decoder has learned the canaries, and to repeat the last query's end with a new start."""
    release = write_release(tmp_path_factory.mktemp("release"), USER_COUNTS, {})
    root, words = tmp_path_factory.mktemp("training"), ModelCard.read(release).words
    rows = [build_triple(query, canary) for query, canary in CANARIES.items()] * 12
    rows += [
        build_triple(first, f"{first} {last}", typed=[f"{other} {last}"], user=first)
        for first, other, last in permutations(NAMES, 3)
    ]
    write_triples(root / "triples", "train", rows)
    replace_text(root / "vocab" / "_dictionary.txt", "")
    pq.write_table(pa.table({"word": words, "id": range(len(words))}), root / "vocab" / "0.parquet")
    assignments = ["model.dimension=16", "model.ngram_buckets=8", "train.batch_size=32"]
    # Retrieval is soon perfect on these rows, which would stop the training.
    assignments += ["train.min_steps=25", "train.learning_rate=0.03"]
    train_network(root / "triples", load_settings(assignments=assignments))
    for file in (CONTEXT_ENCODER_FILE, PREDICTOR_FILE):
        shutil.copy(root / "model" / "latest" / file, release)
    return open_suggester(release, release, "suggest.min_score=0")


def list_texts(suggester, query, *past_queries, novel=True):
    history = [build_event(past, NOW - 1) for past in past_queries]
    return [entry.text for entry in suggester.suggest(query, history, k=100, novel=novel)]


def test_decoder_combines_words_of_the_session_as_the_user_spelled_them(suggester):
    assert "lisbon women's" in list_texts(suggester, "Lisbon", "porto women's")
    assert "里斯本酒店" in list_texts(suggester, "里斯本", "伦敦酒店")
    assert list_texts(suggester, "Lisbon") == []


def test_decoder_proposes_nothing_for_a_default_list(suggester):
    assert "lisbon women's" not in list_texts(suggester, "Lisbon", "porto women's", novel=False)


def test_decoded_number_is_not_cut_out_of_a_range(suggester, monkeypatch):
    proposals = [("tent", "2"), ("tent", "2", "4")]
    monkeypatch.setattr(NextQueryDistribution, "search_queries", lambda *_: proposals)
    request = suggester.request_builder.build_related("tent 2-4 people", novel=True)
    assert list(decode_queries(request, suggester.artifacts)) == [("tent", "2-4")]


@pytest.mark.parametrize("query", ["garden", "lawyer"])
def test_memorized_canary_of_public_words_is_not_suggested(suggester, query):
    request = suggester.request_builder.build_related(query)
    assert tuple(CANARIES[query].split()) in request.network.next_query_distribution.search_queries(
        3
    )
    assert list_texts(suggester, query) == []


def test_canary_with_a_private_word_is_not_even_decoded(suggester):
    distribution = suggester.request_builder.build_related("clinic").network.next_query_distribution
    assert not [words for words in distribution.search_queries(100) if "zyxwv" in words]
