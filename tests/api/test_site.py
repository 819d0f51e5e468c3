"""Tests of `Site` and `fmn suggest` on a copy of the version 1 sample."""

import inspect
import json
import shutil
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from fmn import Site
from fmn.cli import main
from fmn.errors import GateRefusedError, UserError
from fmn.release.registry import read_active_name
from fmn.settings.choices import Choices
from fmn.settings.store import StoredSettings, write_stored_settings
from fmn.storage.output_layout import OutputLayout
from scripts.golden_lists import SAMPLE

QUERY = "zanzibar ferry"  # in neither the sample's pool nor its histories


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """A site that no test changes. Opening it migrates its release, once."""
    return Site(shutil.copytree(SAMPLE, tmp_path_factory.mktemp("site") / "out"))


@pytest.fixture
def output_directory(shared_site, tmp_path):
    return shutil.copytree(shared_site.suggester.release.output_directory.root, tmp_path / "out")


def store_event(output_directory, **ids):
    """Record a search for `QUERY` by `ids` a week after the log's end, and return the event."""
    site = Site(output_directory)
    time = site.suggester.request_builder.log_end + timedelta(days=7)
    return site.record_event(QUERY, time=time, **ids)


def get_history_texts(suggestions):
    return [suggestion.text for suggestion in suggestions if suggestion.source == "history"]


@pytest.mark.parametrize(
    ("function", "expected_names"),
    [
        (Site, "folder config settings release"),
        (Site.build, "logs out catalogue config settings preset"),
        (Site.suggest, "self query user k novel at scope anonymous_id session_id"),
        (Site.complete, "self prefix user k at scope anonymous_id session_id"),
    ],
)
def test_site_keeps_documented_parameter_names(function, expected_names):
    assert list(inspect.signature(function).parameters) == expected_names.split()


def test_site_build_runs_pipeline_in_out_and_opens_it(output_directory, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "fmn.api.pipeline.run_pipeline",
        lambda logs, layout, *_: calls.append((logs, layout.root)),
    )
    site = Site.build("log.csv", out=output_directory)
    assert calls == [(["log.csv"], output_directory)]
    assert site.suggest("apple") == Site(folder=output_directory).suggest("apple")


def test_site_complete_uses_event_stored_after_log_end(output_directory):
    event = store_event(output_directory, user="ann")
    site = Site(folder=output_directory)
    assert get_history_texts(site.complete("zanz", user="ann")) == [QUERY]
    assert get_history_texts(site.complete("zanz")) == []
    earlier_time = event.time - timedelta(seconds=1)
    assert get_history_texts(site.complete("zanz", user="ann", at=earlier_time)) == []


def test_anonymous_id_reads_history_that_user_with_same_id_does_not(output_directory):
    store_event(output_directory, anonymous_id="ann")
    site = Site(output_directory)
    assert get_history_texts(site.complete("zanz", anonymous_id="ann")) == [QUERY]
    assert get_history_texts(site.complete("zanz", user="ann")) == []


@pytest.mark.parametrize(("option", "expected"), [("--user", [QUERY]), ("--anonymous-id", [])])
def test_suggest_command_uses_account_event_stored_after_log_end(
    output_directory, option, expected, monkeypatch, capsys
):
    store_event(output_directory, user="ann")
    arguments = [str(output_directory), "zanz", "--complete", option, "ann", "--json"]
    monkeypatch.setattr(sys, "argv", ["fmn", "suggest", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    suggestions = json.loads(capsys.readouterr().out)["suggestions"]
    assert [entry["text"] for entry in suggestions if entry["source"] == "history"] == expected


def test_site_add_day_passes_day_and_settings_and_reopens_release(output_directory, monkeypatch):
    calls = []

    def run_pipeline(logs, _, settings, day, catalogue):
        calls.append((pd.read_parquet(logs[0])["query"].tolist(), day, settings.train.epochs))

    monkeypatch.setattr("fmn.api.pipeline.run_pipeline", run_pipeline)
    site = Site(output_directory)
    suggester, day = site.suggester, pd.Timestamp("2026-05-18")
    site.add_day(pd.DataFrame({"query": ["a"]}), day=day, settings={"train.epochs": 7})
    assert calls == [(["a"], date(2026, 5, 18), 7)]
    assert site.suggester is not suggester


def test_site_add_day_keeps_release_and_no_dataframe_after_refusal(output_directory, monkeypatch):
    def refuse_release(*_):
        raise GateRefusedError("refused")

    monkeypatch.setattr("fmn.api.pipeline.run_pipeline", refuse_release)
    site = Site(output_directory)
    suggestions = site.suggest("apple", user="u1")
    with pytest.raises(GateRefusedError):
        site.add_day([{"query": "a"}], day="2026-05-18")
    assert site.suggest("apple", user="u1") == suggestions
    assert not list(output_directory.rglob("dataframe-*"))


def test_site_promote_release_activates_it_for_every_process(output_directory):
    site = Site(output_directory)
    name, layout = site.release_name, OutputLayout(output_directory)
    layout.current.write_text("20200101T000000Z-0000")
    site.promote_release(name)
    assert read_active_name(layout) == name
    with pytest.raises(UserError, match="no-such-release"):
        site.promote_release("no-such-release")
    assert site.suggest("apple", user="u1")


def test_site_takes_config_as_text_and_settings_as_dict(output_directory, tmp_path):
    (tmp_path / "c.toml").write_text("[suggest]\nmin_score = 0.25\ncompose = true")
    site = Site(str(output_directory), str(tmp_path / "c.toml"), {"suggest.compose": False})
    settings = site.suggester.settings.suggest
    assert (settings.min_score, settings.compose) == (0.25, False)


def test_site_complete_takes_numeric_user_and_textual_time(output_directory):
    site = Site(output_directory)
    event = site.record_event(QUERY, np.int64(123), "2026-12-01 09:30", scope=float("nan"))
    assert (event.user, event.time) == ("123", datetime(2026, 12, 1, 9, 30, tzinfo=UTC))
    assert get_history_texts(site.complete("zanz", user=123, at="2026-12-02")) == [QUERY]
    assert get_history_texts(site.complete("zanz", user=123.0, at=date(2026, 12, 1))) == []


def test_site_record_event_updates_search_and_appends_to_event_log(output_directory):
    site = Site(output_directory)
    event = site.record_event(QUERY, "ann")
    site.record_event(QUERY, "ann", event.time, results=[{"id": 7, "clicked": True}])
    assert [search.clicked_ids for search in site.read_history("ann")] == [{"7"}]
    (log_path,) = (output_directory / "events").glob(f"{event.time:%F}.*.jsonl")
    assert log_path.read_text().count(QUERY) == 2


@pytest.mark.parametrize(
    ("query", "fields", "expected_message"),
    [
        ("apple", {}, "anonymous_id or session_id is required"),
        ("apple", {"user": "guest"}, "not stored: no user"),
        ("ann@example.com", {"user": "ann"}, "not stored: personal data"),
        ("apple", {"user": "ann", "result": []}, "result: Extra inputs"),
        ("apple", {"user": "ann", "results": [{"id": 1, "click": 1}]}, "results.0.click"),
    ],
)
def test_site_record_event_names_cause_of_refusal(shared_site, query, fields, expected_message):
    with pytest.raises(UserError, match=expected_message):
        shared_site.record_event(query, **fields)


def test_site_erase_user_deletes_history_log_lines_and_trend(output_directory):
    site = Site(output_directory)
    for user in range(101, 107):
        site.record_event(QUERY, user, anonymous_id=f"cookie-{user}")
    assert [trend.text for trend in Site(output_directory).list_trends()] == [QUERY]
    site.erase_user(101)
    assert (len(site.read_history(101)), len(site.read_history(102))) == (0, 1)
    assert site.list_trends() == []
    log_text = "".join(path.read_text() for path in output_directory.glob("events/*.jsonl"))
    assert "cookie-101" not in log_text
    assert "cookie-102" in log_text


def test_site_erase_user_requires_exactly_one_id(shared_site):
    with pytest.raises(UserError, match="exactly one of"):
        shared_site.erase_user("ann", anonymous_id="cookie-7")


def test_site_record_event_requires_url_if_directory_uses_redis(output_directory):
    stored_settings = StoredSettings(choices=Choices(uses_redis=True))
    write_stored_settings(OutputLayout(output_directory), stored_settings)
    with pytest.raises(UserError, match="FMN_MEMORY_URL"):
        Site(output_directory).record_event("apple", "ann")


def test_site_explain_suggestions_traces_list_of_suggest(shared_site):
    texts = [suggestion.text for suggestion in shared_site.suggest("apple", user="u1")]
    explanation = shared_site.explain_suggestions("apple", "u1", why=texts[1])
    assert [suggestion.text for suggestion in explanation.suggestions] == texts
    assert explanation.verdicts == {texts[1]: "it is shown at rank 2"}


def test_site_suggest_batch_takes_column_with_missing_values(shared_site, tmp_path):
    shared_site.suggest_batch(pd.Series(["apple", None]), path := tmp_path / "lists.parquet", k=2)
    expected = pd.DataFrame(shared_site.suggest("apple", k=2))
    assert pd.read_parquet(path)["text"].tolist() == expected["text"].tolist()


def test_site_evaluate_release_applies_settings(pipeline_output):
    site = Site(pipeline_output, settings={"replay.test_searches": 20})
    evaluation = site.evaluate_release()
    assert 0 < evaluation.searches < site.suggester.release.manifest.evaluation.searches
    assert evaluation.tasks["completion"].systems["fmn"].mrr > 0
