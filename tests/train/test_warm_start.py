"""Tests of warm starts and stable word ids."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.model.inference import Model
from fmn.model.metadata import ModelCard
from fmn.settings import load_settings
from fmn.storage.atomic_write import replace_text
from fmn.train.job import train_network
from fmn.train.warm_start import assign_stable_word_ids
from fmn_schemas.sessions import LogSummary
from tests.support.event_builder import at_minute
from tests.support.triples_builder import build_ambiguous_triples, write_triples

VOCABULARY = st.lists(st.text("abc", min_size=1, max_size=2), unique=True)
TEXTS = ["apple", "cider", "unheard of"]


@given(VOCABULARY, VOCABULARY, VOCABULARY)
def test_assign_stable_word_ids_preserves_the_ids_of_retained_words(first, second, third):
    old = assign_stable_word_ids(first, second)
    new = assign_stable_word_ids(old, third)
    assert sorted(word for word in new if " " not in word) == sorted(third)
    assert all(new.index(word) == old.index(word) for word in set(second) & set(third))
    assert len(set(new)) == len(new) == max(len(old), len(third))


def train_with_warm_start(root, words, validation_from, *assignments):
    """Train in `root` on a log that ends 100 minutes after the minute `validation_from`."""
    times = dict.fromkeys(
        ["first_time", "validation_from", "test_from"], at_minute(validation_from)
    )
    counts = dict.fromkeys(["rows", "users", "searches", "sessions", "min_users"], 1)
    end = at_minute(validation_from + 100)
    log = LogSummary(inputs=[], rejected={}, last_time=end, **times, **counts)
    for split in ("train", "validation"):
        write_triples(root / "triples", split, build_ambiguous_triples(48))
    replace_text(root / "triples" / "_summary.json", log.model_dump_json())
    replace_text(root / "vocab" / "_dictionary.txt", "")
    pq.write_table(pa.table({"word": words, "id": range(len(words))}), root / "vocab" / "0.parquet")
    small_model = ["model.dimension=8", "model.ngram_buckets=64", "train.min_steps=3", *assignments]
    return train_network(
        root / "triples", load_settings(None, [*small_model, "train.warm_start=true"])
    )


@pytest.mark.parametrize(
    ("validation_from", "snapshot"), [(0, "held_out"), (100, "held_out"), (101, "latest")]
)
def test_warm_start_uses_the_newest_snapshot_from_before_validation(
    tmp_path, validation_from, snapshot
):
    assert not train_with_warm_start(tmp_path, ["private", "apple", "cider"], 0).warm_start
    expected = Model(tmp_path / "model" / snapshot).encode(TEXTS)
    negligible_rate = "train.learning_rate=1e-12"
    assert train_with_warm_start(
        tmp_path, ["cider", "new", "newer", "apple"], validation_from, negligible_rate
    ).warm_start
    assert ModelCard.read(tmp_path / "model" / "latest").words == ["new", "apple", "cider", "newer"]
    assert Model(tmp_path / "model" / "held_out").encode(TEXTS) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("validation_from", "assignment"), [(-1, "seed=0"), (500, "model.dimension=4")]
)
def test_warm_start_skips_a_leaking_or_incompatible_snapshot(tmp_path, validation_from, assignment):
    train_with_warm_start(tmp_path, ["apple"], 0)
    assert not train_with_warm_start(tmp_path, ["apple"], validation_from, assignment).warm_start
