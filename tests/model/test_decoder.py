"""Tests of the decoder's inputs, and of its ONNX export against PyTorch."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmn.events.feedback import Feedback, FeedbackKind
from fmn.model.decoder_inputs import END, PAD, UNKNOWN, DecoderVocabulary, list_prefixes
from fmn.model.decoding import NextQueryDistribution
from fmn.model.export import export_network
from fmn.model.inference import Model
from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.settings.training import ModelSettings
from fmn.train.collate import collate_batch
from fmn.train.dataset import CandidateFrequencies, TripleDataset
from tests.support.triples_builder import build_triple, build_triples_table, write_triples

WORDS = ["apple", "pie"]
CARD = ModelCard(settings=ModelSettings(dimension=8), triples={}, words=WORDS, dictionary="")
QUERIES = st.lists(st.sampled_from([*WORDS, "rare", "odd"]), min_size=1, max_size=11).map(" ".join)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Network(WordTokenizer(CARD).size, CARD).requires_grad_(False).eval()


@pytest.fixture(scope="module")
def predict(network, tmp_path_factory):
    export_network(network, WordTokenizer(CARD), CARD, path := tmp_path_factory.mktemp("model"))
    decoder = Model(path).decoder

    def predict(query, typed=()):
        memory = [Feedback(past, past, FeedbackKind.TYPED, 1, 0) for past in typed]
        return NextQueryDistribution(decoder, query, memory, 60)

    return predict


@pytest.fixture(scope="module")
def score_in_training(network, tmp_path_factory):
    write_triples(path := tmp_path_factory.mktemp("triples"), "train", [build_triple("a", "b")])
    frequencies = CandidateFrequencies(TripleDataset(path, "train"), bucket_count=8)

    def score_in_training(rows):
        table, vocabulary = build_triples_table(rows), DecoderVocabulary(WORDS)
        batch = collate_batch(table, WordTokenizer(CARD), vocabulary, frequencies, "cpu")
        return network.decoder(*batch.decoder_inputs).tolist()

    return score_in_training


def test_build_context_reads_typed_queries_once_and_only_the_current_clicked_titles():
    slots = [
        ("old title", FeedbackKind.RESULT_CLICKED),
        ("first", FeedbackKind.TYPED),
        ("ignored", FeedbackKind.SUGGESTION_IGNORED),
        ("second pie", FeedbackKind.TYPED),
        ("first", FeedbackKind.TYPED),
        ("title", FeedbackKind.RESULT_CLICKED),
        ("skipped", FeedbackKind.RESULT_SKIPPED),
    ]
    texts, new_ids = ["apple", *dict(slots)], {}
    vocabulary = DecoderVocabulary(WORDS)
    context = vocabulary.build_context(
        vocabulary.encode_texts([text.split() for text in texts], new_ids),
        np.array([0]),
        np.array([[texts.index(text) for text, _ in slots]]),
        np.array([[kind for _, kind in slots]]),
        np.zeros((1, len(slots))),
        np.ones((1, len(slots)), bool),
    )
    names = ["", "", "|", *WORDS, *new_ids]
    assert " ".join(names[word_id] for word_id in context.word_ids[0]) == (
        "apple | title | first | second pie |"
    )


def test_to_tokens_copies_only_the_unknown_words_of_the_context():
    vocabulary, apple, rare, odd = DecoderVocabulary(WORDS), 3, 5, 6
    tokens = vocabulary.to_tokens(np.array([[apple, rare, odd]]), np.array([[END, rare, rare]]))
    assert tokens.tolist() == [[apple, vocabulary.size + 1, UNKNOWN]]


def test_list_prefixes_never_includes_the_token_to_predict():
    assert list_prefixes(np.array([7, 8, END]))[:, :4].tolist() == [
        [END, PAD, PAD, PAD],
        [7, END, PAD, PAD],
        [8, 7, END, PAD],
    ]


@given(QUERIES, st.lists(QUERIES, max_size=3), st.data())
def test_served_score_equals_the_training_score_in_any_batch(
    predict, score_in_training, query, typed, data
):
    known_words = st.sampled_from([*WORDS, query.split()[0]])
    positive = data.draw(st.lists(known_words, min_size=1, max_size=4))
    other_row = build_triple("x y z", "y", typed=["a b c d e f", "g", "h", "i", "j"])
    rows = [build_triple(query, " ".join(positive), typed=typed), other_row]
    served_score = predict(query, typed).score_queries([("pie",), tuple(positive)])[1]
    assert served_score == pytest.approx(score_in_training(rows)[0], abs=1e-3)


def test_search_queries_finds_what_exhaustive_scoring_ranks_first(predict):
    distribution = predict("rare apple")
    queries = [words for n in (1, 2, 3) for words in product([*WORDS, "rare"], repeat=n)]
    order = np.argsort(-distribution.score_queries(queries))
    assert distribution.search_queries(4) == [queries[index] for index in order[:4]]
