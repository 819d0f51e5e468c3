"""The service while its history store or its event log is failing."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fmn.history.erasures import read_local_erasures
from fmn.history.store import hash_user_key
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import (
    get_completions,
    get_history_queries,
    post_event,
    read_logged_events,
)
from tests.support.redis_server import RedisServer, wait_until

pytestmark = pytest.mark.integration


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def client_with_redis(start_client, redis_server):
    client = start_client(f"memory.url={redis_server.url}")
    wait_until(lambda: redis_server.client.keys("fmn:mark:*"))
    post_event(client, "zanzibar ferry").raise_for_status()
    return client


def assert_degraded(client):
    response = client.get("/v1/suggest?q=apple&user=ann").json()
    assert response["degraded"]
    assert response["suggestions"]
    assert "zanzibar ferry" not in get_completions(client, "zanz")
    assert client.get("/healthz").status_code == 200


def test_redis_outage_degrades_suggestions_and_fails_writes_with_503(
    client_with_redis, redis_server, output_directory
):
    redis_server.kill()
    assert_degraded(client_with_redis)
    assert post_event(client_with_redis, "pear").status_code == 503
    assert client_with_redis.delete("/v1/users/bob").status_code == 503
    assert [line["query"] for line in read_logged_events(output_directory)] == ["zanzibar ferry"]


def test_service_starts_while_redis_is_down(start_client, redis_server):
    redis_server.kill()
    client = start_client(f"memory.url={redis_server.url}")
    assert_degraded(client)
    redis_server.start()
    assert post_event(client, "pear").status_code == 200


def test_circuit_breaker_opens_after_one_timeout_and_closes_on_recovery(
    client_with_redis, redis_server, monkeypatch
):
    histories, read_user_keys = client_with_redis.app.state.service.histories, []
    read = histories.read_snapshot
    monkeypatch.setattr(
        histories, "read_snapshot", lambda user: read_user_keys.append(user) or read(user)
    )
    redis_server.suspend()
    for _ in range(3):
        assert_degraded(client_with_redis)
    assert read_user_keys.count("ann") == 1
    assert post_event(client_with_redis, "pear").status_code == 503
    redis_server.resume()
    wait_until(lambda: "zanzibar ferry" in get_completions(client_with_redis, "zanz"))


def test_redis_restart_restores_lost_writes_and_erasures(client_with_redis, redis_server):
    post_event(client_with_redis, "secret", user="bob")
    redis_server.client.save()
    [heartbeat_key] = redis_server.client.keys("fmn:mark:*")
    saved_heartbeat = redis_server.client.get(heartbeat_key)
    post_event(client_with_redis, "pear")
    client_with_redis.delete("/v1/users/bob")
    wait_until(lambda: redis_server.client.get(heartbeat_key) != saved_heartbeat)
    redis_server.kill()
    redis_server.start()
    wait_until(lambda: get_history_queries(client_with_redis) == ["zanzibar ferry", "pear"])
    wait_until(lambda: get_history_queries(client_with_redis, "bob") == [])
    assert redis_server.client.zscore("fmn:erasures", hash_user_key("bob"))


def test_erasure_reaches_log_of_replica_with_separate_output_directory(
    client_with_redis, start_client, redis_server, output_directory, tmp_path
):
    replica_directory = OutputLayout(shutil.copytree(output_directory.root, tmp_path / "replica"))
    start_client(f"memory.url={redis_server.url}", output_directory=replica_directory).delete(
        "/v1/users/ann"
    )
    assert get_history_queries(client_with_redis) == []
    wait_until(lambda: read_logged_events(output_directory) == [])
    assert read_local_erasures(output_directory) == read_local_erasures(replica_directory)


def test_suggestions_do_not_wait_for_blocked_writes(client, output_directory, monkeypatch):
    post_event(client, "zanzibar ferry")
    store = client.app.state.service.histories.store
    commit, commit_started, release_event = (
        store.commit_changes,
        threading.Event(),
        threading.Event(),
    )

    def commit_when_released(changes):
        commit_started.set()
        release_event.wait(60)
        return commit(changes)

    monkeypatch.setattr(store, "commit_changes", commit_when_released)
    with ThreadPoolExecutor(50) as pool:
        posts = [
            pool.submit(post_event, client, f"pear {index}", f"user{index}") for index in range(50)
        ]
        commit_started.wait(60)
        assert "zanzibar ferry" in get_completions(client, "zanz")
        assert not any(post.done() for post in posts)
        release_event.set()


def test_locked_database_and_unwritable_log_return_503(client, output_directory):
    output_directory.events.write_text("a file instead of a directory")
    assert post_event(client, "apple").status_code == 503
    output_directory.events.unlink()
    with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert post_event(client, "pear").status_code == 503
    assert post_event(client, "pear").status_code == 200


def test_keystroke_with_a_cached_history_degrades_when_redis_hangs(client_with_redis, redis_server):
    for prefix in ("za", "zan"):
        assert "zanzibar ferry" in get_completions(client_with_redis, prefix)
    redis_server.suspend()
    response = client_with_redis.get("/v1/complete?prefix=zanz&user=ann").json()
    assert (response["degraded"], response["suggestions"]) == (True, [])
    redis_server.resume()
    wait_until(lambda: "zanzibar ferry" in get_completions(client_with_redis, "zanz"))
