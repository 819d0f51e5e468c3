"""Every version's stored sample, of simulated data, must stay readable. Never edit a sample."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from fmn import Site
from fmn.api.directory_settings import read_choices, use_directory_settings
from fmn.api.pipeline import run_pipeline
from fmn.errors import UserError
from fmn.evaluation.harness import evaluate_release
from fmn.events.event import Event
from fmn.history import open_histories
from fmn.history.erasures import read_erasures
from fmn.history.store import hash_user_key
from fmn.serve.event_ingestion import EventIngestor
from fmn.settings import Settings, load_settings
from fmn.storage.jsonl import read_json_lines
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn.train.job import train_network
from fmn.trends.vote import Vote
from fmn_pipelines.stages.runner import run_sessionize
from fmn_schemas.sessions import LogSummary
from fmn_schemas.table import FORMAT_VERSION
from scripts.format_sample import EVENT, SETTINGS
from scripts.golden_lists import GOLDEN_FILE, SAMPLE, compute_lists
from tests.support.redis_server import RedisServer


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def output_directory(request, tmp_path):
    return OutputLayout(shutil.copytree(request.param, tmp_path / "out"))


def test_stored_release_suggests_with_the_stored_sqlite_history(output_directory):
    site = Site(output_directory.root)
    assert list(site.read_history("u1")) == [EVENT]
    assert site.complete("苹果", "u1", at=EVENT.time)[0].text == EVENT.query
    suggestions = site.suggest("apple")
    assert len(suggestions) >= 6
    assert (suggestions[0].text, suggestions[0].source) == ("apple movie trailer", "cooccurrence")
    assert list(read_erasures(output_directory, Settings().memory)) == [hash_user_key("gone")]


def test_retried_event_merges_with_the_stored_one_under_any_spelling(output_directory):
    retry = EVENT.model_copy(update={"query": "蘋果 PIÉ", "result_count": 121})
    settings = load_settings(None, SETTINGS)
    with closing(open_histories(output_directory, settings.memory)) as histories:
        EventIngestor(output_directory, histories, settings).ingest_events(
            [Event.model_validate(retry.model_dump())]
        )
        [event] = histories.read_history("u1")
    assert (event.query, event.result_count) == (EVENT.query, 121)


def test_stored_settings_are_in_force(output_directory):
    settings = read_choices(output_directory).build_settings()
    assert (settings.model.dimension, settings.memory.days) == (4, 36_500)


def test_stored_event_log_is_readable(output_directory):
    files = list(output_directory.events.iterdir())
    assert files
    events = [event for file in files for event in read_json_lines(file, Event)]
    assert events == [EVENT] * len(files)


def test_stored_redis_history_is_readable(output_directory, tmp_path):
    with RedisServer(tmp_path) as server:
        for command in json.loads((output_directory.root / "redis.json").read_bytes()):
            server.client.execute_command(
                command[0], *(argument.encode("latin-1") for argument in command[1:])
            )
        settings = load_settings(None, [*SETTINGS, f"memory.url={server.url}"]).memory
        with closing(open_histories(output_directory, settings)) as memory:
            assert list(memory.read_history("u1")) == [EVENT]
            assert list(memory.store.read_erasures()) == [hash_user_key("gone")]


@pytest.mark.integration
def test_stored_tables_support_evaluation_training_and_ingestion(output_directory, spark, tmp_path):
    suggester = Site(output_directory.root).suggester
    previous_summary = LogSummary.read(output_directory.sessions)
    evaluation = evaluate_release(suggester.release, suggester.settings)
    assert evaluation.searches == suggester.release.manifest.evaluation.searches
    assert train_network(
        output_directory.triples, load_settings(None, [*SETTINGS, "train.warm_start=true"])
    ).warm_start

    later_event = EVENT.model_copy(
        update={"user": "new", "scope": "uk", "time": EVENT.time + timedelta(days=1)}
    )
    (log_path := tmp_path / "day.jsonl").write_text(later_event.model_dump_json(), encoding="utf-8")
    table = open_dataset(output_directory.sessions).to_table()
    rows, schema = table.to_pylist(), table.schema
    run_sessionize([str(log_path)], output_directory, Settings(), date(2026, 3, 30))
    updated_table = open_dataset(output_directory.sessions).to_table()
    assert updated_table["scope"].to_pylist().count("uk") == 1
    updated_rows = updated_table.select(schema.names).cast(schema).to_pylist()
    assert len(updated_rows) == previous_summary.searches + 1
    assert [row for row in rows if row not in updated_rows] == []


@pytest.mark.integration
def test_next_daily_run_publishes_the_present_format_with_scopes(output_directory, spark, tmp_path):
    old_site, time = Site(output_directory.root), datetime(2026, 3, 30, 12, tzinfo=UTC)
    assert "uk" not in old_site.list_scopes()
    results = [{"id": "1", "clicked": True, "category": "Camping"}]
    events = (
        Event(user=f"new{index}", time=time, query="apple tent", scope="uk", results=results)
        for index in range(3)
    )
    (log := tmp_path / "day.jsonl").write_text("\n".join(map(Event.model_dump_json, events)))
    with use_directory_settings(output_directory, None, (), None) as settings:
        run_pipeline([str(log)], output_directory, settings, time.date())
    site = Site(output_directory.root)
    manifest, old_log = site.suggester.release.manifest, old_site.suggester.release.manifest.log
    assert manifest.format_version == manifest.log.format_version == FORMAT_VERSION
    assert manifest.log.searches == old_log.searches + 3
    first, *_ = site.complete("app", scope="uk")
    assert (first.text, first.category) == ("apple tent", "Camping")
    assert list(site.read_history("u1"))[-1] == EVENT


def test_version_4_keeps_its_scopes_decoder_votes_and_stock(tmp_path):
    site = Site(root := shutil.copytree(Path(__file__).parent / "v4", tmp_path / "out"))
    assert [(item.text, item.category) for item in site.complete("te", scope="ie")] == [
        ("tent", "Camping")
    ]
    request = site.suggester.request_builder.build_related("apple")
    assert request.network.next_query_distribution.search_queries(1)
    assert "apple nutrition" in site.suggester.artifacts.click_through["apple"]
    settings = load_settings(None, SETTINGS).memory
    with closing(open_histories(OutputLayout(root), settings)) as histories:
        [(_, vote)] = histories.store.read_votes(0, 10)
    assert Vote.from_bytes(vote).display_text == EVENT.query
    texts = [item.text.lower() for item in Site(root / "shop").complete("t")]
    assert "tents" in texts
    assert "tarps" not in texts


def test_read_history_rejects_a_newer_sqlite_format(output_directory):
    with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer version"):
        Site(output_directory.root).read_history("u1")


def test_version_1_release_gives_the_golden_lists_and_scores(tmp_path):
    expected = json.loads(GOLDEN_FILE.read_bytes())
    actual = compute_lists(shutil.copytree(SAMPLE, tmp_path / "sample"))
    assert actual == {
        request: [[text, source, pytest.approx(score, abs=1e-3)] for text, source, score in entries]
        for request, entries in expected.items()
    }
