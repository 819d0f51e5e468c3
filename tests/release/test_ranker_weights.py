"""Tests of storing, validating and migrating ranker weights."""

import shutil

import numpy as np
import pytest

from fmn.errors import UserError
from fmn.release import ranker_weights
from fmn.release.migrations import RETIRED_FEATURES
from fmn.release.ranker_weights import DISCOVERY, RankerWeights, get_ranker_path
from fmn.suggest.features import FEATURE_NAMES
from fmn.suggest.features.declaration import RANKER_NAMES
from fmn.suggest.ranking.learned import (
    DEFAULT_BASE_WEIGHTS,
    LearnedRanker,
    create_base_ranker,
    write_default_rankers,
)
from fmn.suggest.request import Task
from scripts.golden_lists import SAMPLE
from tests.support.release_builder import open_suggester

(VERSION_1_RELEASE,) = SAMPLE.glob("releases/2*")


def test_stored_release_ranks_by_its_own_base_weights(small_release, tmp_path, monkeypatch):
    release = shutil.copytree(small_release, tmp_path / "release")
    expected = open_suggester(release, tmp_path).suggest("apple")
    negated = {name: -weight for name, weight in DEFAULT_BASE_WEIGHTS[Task.RELATED].items()}
    monkeypatch.setitem(DEFAULT_BASE_WEIGHTS, Task.RELATED, negated)
    assert open_suggester(release, tmp_path).suggest("apple") == expected
    create_base_ranker(negated).write(release, Task.RELATED)
    assert open_suggester(release, tmp_path).suggest("apple")[0].text != expected[0].text


def test_unknown_feature_name_is_refused(small_release, tmp_path):
    with pytest.raises(UserError, match=r"\['onw'\]"):
        create_base_ranker({"own": 1, "onw": 1})
    release = shutil.copytree(small_release, tmp_path / "release")
    RankerWeights(("own", "from_the_future"), np.ones(2)).write(release, Task.COMPLETION)
    with pytest.raises(UserError, match=r"\['from_the_future'\]"):
        open_suggester(release, tmp_path)


def test_feature_names_are_unique():
    assert len(set(FEATURE_NAMES)) == len(FEATURE_NAMES)


def test_version_1_release_without_a_ranker_file_gets_its_base_weights(tmp_path):
    features = np.zeros((1, len(FEATURE_NAMES)), np.float32)
    features[0, [FEATURE_NAMES.index(name) for name in ("own", "ignored", "users")]] = 1, 3, 7
    rankers = (LearnedRanker(RankerWeights.read(tmp_path, task)) for task in DEFAULT_BASE_WEIGHTS)
    assert [ranker.predict_scores(features)[0] for ranker in rankers] == [0.5, 0.5, 5, 5]


def test_retired_feature_is_dropped_as_if_at_its_mean(monkeypatch):
    stored = RankerWeights.read(VERSION_1_RELEASE, Task.RELATED)
    monkeypatch.setattr(ranker_weights, "RETIRED_FEATURES", RETIRED_FEATURES | {"own_hour"})
    migrated = RankerWeights.read(VERSION_1_RELEASE, Task.RELATED)
    assert set(stored.feature_names) - set(migrated.feature_names) == {"own_hour"}
    features = np.random.default_rng(0).random((5, len(FEATURE_NAMES)), np.float32)
    actual = LearnedRanker(migrated).predict_scores(features)
    mean = stored.residual.feature_mean[stored.feature_names.index("own_hour")]
    features[:, FEATURE_NAMES.index("own_hour")] = mean
    assert actual == pytest.approx(LearnedRanker(stored).predict_scores(features), abs=1e-5)


def test_novel_lists_have_their_own_ranker_or_else_use_the_related_one(small_release, tmp_path):
    release = shutil.copytree(small_release, tmp_path / "release")
    create_base_ranker({"users": 1}).write(release, Task.RELATED)
    create_base_ranker({"users": -1}).write(release, DISCOVERY)

    def get_first_texts():
        suggest = open_suggester(release, tmp_path).suggest
        return [suggest("apple", novel=novel)[0].text for novel in (False, True)]

    related_text, novel_text = get_first_texts()
    assert related_text != novel_text
    get_ranker_path(release, DISCOVERY).unlink()
    assert get_first_texts() == [related_text] * 2


def test_only_the_discovery_ranker_of_a_new_release_reads_the_decoder(tmp_path):
    write_default_rankers(tmp_path)
    features = {name: RankerWeights.read(tmp_path, name).feature_names for name in RANKER_NAMES}
    assert [name for name in features if "decoder" in features[name]] == [DISCOVERY]
