"""Posting and erasing through `EventIngestor`, on each store, without the HTTP layer."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from fmn import text
from fmn.errors import UserError
from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.history import HistoryUnavailableError, open_histories
from fmn.history.erasures import read_erasures
from fmn.history.store import hash_user_key
from fmn.serve.event_ingestion import EventIngestor
from fmn.serve.event_log import EventLog
from fmn.settings import Settings
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout
from tests.history.search_builder import DEVICE_KEY, get_queries, make_search, read_record
from tests.support.redis_server import RedisServer

ONLY_SQLITE = pytest.mark.parametrize("store_url", [""])


@pytest.fixture
def histories(open_worker):
    return open_worker()


@pytest.fixture
def ingestor(output_directory, histories):
    return EventIngestor(output_directory, histories, Settings())


def read_logged_values(output_directory, field="query"):
    lines = EventLog(output_directory.events).read_lines()
    return [json.loads(line).get(field) for line in lines]


def is_on_disk(directory, expected_text):
    # Closing the database file in this process would release SQLite's locks on it.
    return subprocess.run(["grep", "-rq", expected_text, directory], check=False).returncode == 0


def get_drop_reasons(receipt):
    return [event.dropped for event in receipt.events]


@ONLY_SQLITE
def test_log_keeps_ids_as_posted(ingestor, output_directory):
    ids = {"user": "", "anonymous_id": "7.0", "session_id": "s", "address": "192.0.2.1"}
    receipt = ingestor.ingest_events(
        [Event(query="a", **ids), Event(query="b", address="192.0.2.1")]
    )
    assert get_drop_reasons(receipt) == [None, "no user"]
    assert {field: read_logged_values(output_directory, field)[0] for field in ids} == ids


@ONLY_SQLITE
def test_personal_data_in_results_and_profile_is_dropped(ingestor, histories, output_directory):
    results = [
        {"id": "https://example.com/?to=ann%40example.com", "title": "Inbox"},
        {"id": "7", "title": "Card 4111 1111 1111 1111", "clicked": True},
    ]
    profile = {"mail": "ann@example.com", "region": "north"}
    ingestor.ingest_events([make_search("apple", results=results, profile=profile)])
    [event] = histories.read_history("ann")
    assert [(result.id, result.title) for result in event.results] == [(None, "Inbox"), ("7", None)]
    assert event.profile == {"region": "north"}
    assert not is_on_disk(output_directory.root, r"example\.com\|4111 1111")


@ONLY_SQLITE
def test_token_cannot_backdate_events(ingestor, output_directory):
    times = [0, time.time() - 7 * 86_400, time.time() - 600, time.time() + 600]
    events = [Event(user="ann", time=timestamp, query="apple") for timestamp in times]
    expected = ["time in the past", "time in the past", None, "time in the future"]
    assert get_drop_reasons(ingestor.ingest_events(events, is_trusted=False)) == expected
    assert len(read_logged_values(output_directory)) == 1
    assert ingestor.ingest_events(events).stored == 4


def test_erasure_covers_linked_ids_but_not_other_account_on_device(
    ingestor, histories, output_directory, store_url
):
    ingestor.ingest_events(
        [
            make_search("secret before login", 1, "", anonymous_id="cookie"),
            make_search("secret login", 2, anonymous_id="cookie"),
            make_search("bob's", 3, "bob", anonymous_id="cookie"),
            make_search("secret after logout", 4, "", anonymous_id="cookie"),
            make_search("secret in session", 5, "", session_id="visit"),
            make_search("secret second login", 6, session_id="visit"),
            make_search("other id space", 7, "", anonymous_id="ann"),
        ]
    )
    EventLog(output_directory.exposures).append_records(
        [make_search("secret exposure", 4, DEVICE_KEY)]
    )
    ingestor.erase_user("ann")
    assert [get_queries(histories, key) for key in ("ann", DEVICE_KEY, "bob")] == [
        [],
        [],
        ["bob's"],
    ]
    assert read_logged_values(output_directory) == ["bob's", "other id space"]
    assert not is_on_disk(output_directory.root, "secret")
    assert b"ann" not in read_record(histories, DEVICE_KEY).data
    late_event = make_search("secret retry", 4, "", anonymous_id="cookie")
    assert get_drop_reasons(ingestor.ingest_events([late_event])) == ["erased"]
    # The batch jobs would erase bob's rows too if they were given the shared device.
    erased_keys = ["ann", resolve_user_key(None, None, "visit")]
    assert set(read_erasures(output_directory, MemorySettings(url=store_url))) == set(
        map(hash_user_key, erased_keys)
    )


@ONLY_SQLITE
@pytest.mark.parametrize("source", ["log", "store"])
def test_erasure_finds_devices_in_either_source(ingestor, histories, output_directory, source):
    login = make_search("login", anonymous_id="cookie")
    (
        histories.write_events
        if source == "store"
        else EventLog(output_directory.events).append_records
    )([login])
    ingestor.ingest_events([make_search("secret", 1, "", anonymous_id="cookie")])
    ingestor.erase_user("ann")
    assert not is_on_disk(output_directory.root, "secret")


@ONLY_SQLITE
def test_erasing_device_keeps_its_account(ingestor, histories, output_directory):
    ingestor.ingest_events([make_search("login", anonymous_id="cookie")])
    ingestor.ingest_events([make_search("secret", 1, "", anonymous_id="cookie")])
    ingestor.erase_user(DEVICE_KEY)
    assert get_queries(histories) == read_logged_values(output_directory) == ["login"]


@ONLY_SQLITE
@pytest.mark.parametrize(("posted_id", "erased_id"), [("1042.0", "1042"), ("1042", "1042.0")])
def test_erasure_matches_float_formatted_id(ingestor, output_directory, posted_id, erased_id):
    ingestor.ingest_events(
        [make_search("secret", user=posted_id), make_search("kept", user="10420")]
    )
    ingestor.erase_user(erased_id)
    assert read_logged_values(output_directory) == ["kept"]
    assert not is_on_disk(output_directory.root, "secret")


def test_post_dated_before_erasure_is_dropped(ingestor, histories, output_directory):
    login = make_search("secret", anonymous_id="cookie")
    late_events = [login, Event(anonymous_id="cookie", query="secret")]
    ingestor.ingest_events([login])
    ingestor.erase_user("ann")
    receipt = ingestor.ingest_events([*late_events, Event(user="ann", query="new")])
    assert get_drop_reasons(receipt) == ["erased", "erased", None]
    assert get_queries(histories) == read_logged_values(output_directory) == ["new"]


@ONLY_SQLITE
def test_erasure_covers_events_dated_in_future(ingestor, histories, output_directory):
    events = [
        Event(user="ann", time=time.time() + offset_seconds, query="secret")
        for offset_seconds in (30, 9000)
    ]
    ingestor.ingest_events(events)
    ingestor.erase_user("ann")
    assert get_drop_reasons(ingestor.ingest_events(events[:1])) == ["erased"]
    ingestor.ingest_events([Event(user="ann", time=events[0].timestamp + 1, query="new")])
    assert get_queries(histories) == read_logged_values(output_directory) == ["new"]


def test_post_in_flight_during_erasure_is_not_logged(
    ingestor, histories, output_directory, monkeypatch
):
    write = histories.write_events

    def write_then_erase(*arguments):
        write(*arguments)
        ingestor.erase_user("ann")

    monkeypatch.setattr(histories, "write_events", write_then_erase)
    ingestor.ingest_events([Event(user="ann", query="secret")])
    assert get_queries(histories) == read_logged_values(output_directory) == []


@ONLY_SQLITE
def test_wal_is_purged_once_reader_ends(ingestor, histories, output_directory):
    ingestor.eraser.run_pending_jobs()  # The first call purges whether or not a purge has failed.
    ingestor.ingest_events([make_search("secret")])
    with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM histories").fetchall()
        ingestor.erase_user("ann")
        assert ingestor.ingest_events([make_search("pear", user="bob")]).stored == 1
        reader.rollback()
        assert is_on_disk(output_directory.memory, "secret")
        ingestor.eraser.run_pending_jobs()
        assert not is_on_disk(output_directory.memory, "secret")


@ONLY_SQLITE
def test_erasing_worker_clears_its_caches(ingestor, histories):
    ingestor.ingest_events([make_search("secret!")])
    assert histories.read_snapshot("ann")[0].normalized_query == "secret"
    ingestor.erase_user("ann")
    assert (text._fold_query.cache_info().currsize, len(histories._cache)) == (0, 0)


@ONLY_SQLITE
def test_other_worker_clears_its_caches(ingestor, open_worker, output_directory, monkeypatch):
    other_memory = open_worker()
    other_worker = EventIngestor(output_directory, other_memory, Settings())
    ingestor.ingest_events([make_search("secret!")])
    with monkeypatch.context() as patch:  # The erasing worker is another process.
        patch.setattr("fmn.serve.eraser.clear_text_caches", Mock())
        assert other_memory.read_snapshot("ann")[0].normalized_query == "secret"
        ingestor.erase_user("ann")
    assert text._fold_query.cache_info().currsize
    for interval_seconds, run_task in other_worker.list_periodic_tasks():
        if interval_seconds <= 1:
            run_task()
    assert (text._fold_query.cache_info().currsize, len(other_memory._cache)) == (0, 0)


@ONLY_SQLITE
def test_interrupted_erasure_is_finished_by_other_worker(
    ingestor, open_worker, output_directory, monkeypatch
):
    ingestor.ingest_events([make_search("secret", 1, "", anonymous_id="cookie")])
    ingestor.ingest_events([make_search("secret login", 2, anonymous_id="cookie")])
    with monkeypatch.context() as patch:
        patch.setattr(EventLog, "remove_lines", Mock(side_effect=HistoryUnavailableError))
        with pytest.raises(HistoryUnavailableError):
            ingestor.erase_user("ann")
    ingestor.ingest_events([Event(user="ann", query="new")])
    EventIngestor(output_directory, open_worker(), Settings()).eraser.run_pending_jobs()
    assert read_logged_values(output_directory) == ["new"]
    assert not is_on_disk(output_directory.root, "secret")


@ONLY_SQLITE
def test_restored_sqlite_snapshot_serves_nothing_erased(
    ingestor, histories, open_worker, output_directory
):
    ingestor.ingest_events([make_search("secret")])
    histories.close()
    snapshot = shutil.copytree(output_directory.memory, output_directory.root / "snapshot")
    ingestor.erase_user("ann")
    histories.close()
    shutil.rmtree(output_directory.memory)
    snapshot.rename(output_directory.memory)
    restored = open_worker()
    assert get_queries(restored) == []
    EventIngestor(output_directory, restored, Settings()).eraser.run_pending_jobs()
    assert not is_on_disk(output_directory.root, "secret")


def test_restored_redis_snapshot_serves_nothing_erased(output_directory):
    with RedisServer(output_directory.root) as server:
        settings = MemorySettings(url=server.url)
        with closing(open_histories(output_directory, settings)) as histories:
            ingestor = EventIngestor(output_directory, histories, Settings())
            ingestor.ingest_events([make_search("secret")])
            server.client.save()
            ingestor.erase_user("ann")
        server.kill()
        server.start()
        with closing(open_histories(output_directory, settings)) as histories:
            assert b"secret" in read_record(histories).data
            assert get_queries(histories) == []
            EventIngestor(output_directory, histories, Settings()).eraser.run_pending_jobs()
            assert b"secret" not in read_record(histories).data


def test_service_of_second_site_does_not_start(shared_redis, tmp_path):
    shared_redis.client.flushall()
    settings = MemorySettings(url=shared_redis.url)
    first, second = OutputLayout(tmp_path / "first"), OutputLayout(tmp_path / "second")
    read_erasures(first, settings)
    with pytest.raises(UserError, match="another site"):
        EventIngestor(second, open_histories(second, settings), Settings())
