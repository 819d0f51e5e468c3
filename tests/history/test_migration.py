"""Migration of format version 1 stores: the stored sample, with a few added users."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fmn.history.store import hash_user_key
from fmn.history.user_record import History
from scripts.format_sample import EVENT
from tests.history.search_builder import get_queries, make_search, read_record

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "formats" / "v1"
STORED_AT = 1_799_000_000.0
ADDED_EVENTS = [
    make_search("float id", 1, "1042.0"),
    make_search("integer id", 2, "1042", clicks=["1"]),
    make_search("integer id", 2, "1042", clicks=["2"], profile={"mail": "ann@example.com"}),
    make_search("shared", 3, "AnonymousUser"),
]


@pytest.fixture
def histories(open_worker, output_directory, store_url, request):
    rows = [
        (hash_user_key(event.user), STORED_AT, event.model_dump_json()) for event in ADDED_EVENTS
    ]
    if store_url:
        client = request.getfixturevalue("shared_redis").client
        for name, *arguments in json.loads((SAMPLE_DIRECTORY / "redis.json").read_bytes()):
            client.execute_command(name, *(part.encode("latin-1") for part in arguments))
        for user_digest, stored_at, event in rows:
            client.zadd(f"fmn:entries:{user_digest}", {event: stored_at})
    else:
        shutil.copytree(SAMPLE_DIRECTORY / "memory", output_directory.memory)
        with (
            closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as connection,
            connection,
        ):
            connection.executemany("INSERT INTO entries VALUES (?, ?, CAST(? AS BLOB))", rows)
            connection.executemany("REPLACE INTO users VALUES (?, ?, ?)", rows)
    return open_worker(days=36_500)


def test_migration_keeps_events_and_storage_times(histories, open_worker):
    assert histories.read_history("u1") == open_worker(days=36_500).read_history("u1") == (EVENT,)
    assert [entry.stored_at for entry in History(read_record(histories, "1042")).entries] == [
        STORED_AT
    ] * 2


def test_migration_resolves_ids_and_redacts_personal_data(histories):
    assert get_queries(histories, "1042") == ["float id", "integer id"]
    assert (
        histories.read_history("1042")[1].clicked_ids,
        histories.read_history("1042")[1].profile,
    ) == (
        {"1", "2"},
        {},
    )
    assert not read_record(histories, "AnonymousUser").data


def test_migration_leaves_no_version_1_data(histories, output_directory, store_url, request):
    histories.store.verify_database()
    if store_url:
        client = request.getfixturevalue("shared_redis").client
        assert client.keys("fmn:entries:*") + client.keys("fmn:version:*") == []
    else:
        histories.close()
        assert b"AnonymousUser" not in (output_directory.memory / "memory.sqlite").read_bytes()
