"""Tests of loading and validating settings."""

import pytest

from fmn.errors import UserError
from fmn.settings import load_settings


def test_assignment_overrides_config_which_overrides_preset(tmp_path):
    config = tmp_path / "fmn.toml"
    config.write_text("\ufeff[triples]\nmin_session = 4\nmax_session = 9\n", encoding="utf-8")
    settings = load_settings(config, ["triples.max_session=7"], "classic")
    assert (settings.triples.min_session, settings.triples.max_session) == (4, 7)
    assert settings.train.loss == "hinge"


def test_classic_preset_has_parameters_of_original_method():
    classic = load_settings(preset="classic")
    assert classic.sessions.gap_minutes == 30
    assert (classic.triples.min_session, classic.triples.max_session) == (3, 50)
    assert classic.vocab.min_count == 6
    assert (classic.model.feedback, classic.model.half_life_days) == ("scalar", None)
    assert (classic.model.pointer, classic.model.ngram_buckets) == (False, 0)
    assert (classic.train.loss, classic.train.margin) == ("hinge", 0.1)
    assert classic.suggest.ranking == "network"


def test_numeric_column_name_is_parsed_as_string():
    assert load_settings(assignments=["input.user=007"]).input.user == "007"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "Unknown setting 'train.epoch'. Did you mean train.epochs"),
        ("encoding=gbk", "Did you mean input.encoding"),
        ("input.encoding=gkb", "Setting 'input.encoding': there is no encoding"),
        ("trian.epochs=3", "Unknown setting 'trian'"),
        ("train.epochs=many", "Setting 'train.epochs'"),
        ("train.epochs=0", "greater than or equal to 1"),
        ("train.epochs", "section.key=value"),
    ],
)
def test_load_settings_reports_invalid_assignment(assignment, message):
    with pytest.raises(UserError, match=message):
        load_settings(assignments=[assignment])
