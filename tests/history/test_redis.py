"""Site separation, eviction and failover, against real Redis servers."""

import shutil
from contextlib import closing, suppress

import pytest

from fmn.errors import UserError
from fmn.history import HistoryUnavailableError, open_histories
from fmn.history.erasures import read_erasures
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout
from tests.history.search_builder import get_queries, make_search
from tests.support.redis_server import RedisServer


@pytest.fixture
def store_url(shared_redis):
    shared_redis.client.flushall()
    return shared_redis.url


def read_queries(root, store_url):
    with closing(open_histories(OutputLayout(root), MemorySettings(url=store_url))) as histories:
        return get_queries(histories)


def test_second_site_is_refused(open_worker, store_url, tmp_path):
    open_worker().write_events([make_search("private")])
    with pytest.raises(UserError, match="another site"):
        read_queries(tmp_path / "other", store_url)
    with pytest.raises(UserError, match="another site"):
        read_erasures(OutputLayout(tmp_path / "other"), MemorySettings(url=store_url))


def test_copies_of_releases_belong_to_same_site(open_worker, output_directory, store_url, tmp_path):
    (output_directory.releases / "20270101T000000Z-aaaa").mkdir(parents=True)
    shutil.copytree(output_directory.releases, tmp_path / "before site id" / "releases")
    open_worker().write_events([make_search("apple")])
    (output_directory.releases / "20270101T000000Z-aaaa").rename(
        output_directory.releases / "20270102T000000Z-bbbb"
    )
    shutil.copytree(output_directory.releases, tmp_path / "new release" / "releases")
    for name in ("before site id", "new release"):
        assert read_queries(tmp_path / name, store_url) == ["apple"]


def test_workers_agree_after_any_key_is_evicted(open_worker, shared_redis):
    worker = open_worker()
    worker.write_events([make_search("first")])
    for key in shared_redis.client.keys("fmn:*"):
        worker.write_events([make_search("second", 1)])
        assert "second" in get_queries(worker)
        if shared_redis.client.ttl(key) > 0:  # What volatile-lru may evict.
            shared_redis.client.delete(key)
        assert get_queries(worker) == get_queries(open_worker())
    assert shared_redis.client.info("keyspace")["db0"]["expires"] <= 1


def test_write_reconnects_after_failover(output_directory, tmp_path):
    """The Unix socket simulates the DNS name that a failover points to the new primary."""
    sockets = [tmp_path / "old", tmp_path / "new"]
    (endpoint := tmp_path / "url").symlink_to(sockets[0])
    settings = MemorySettings(url=f"unix://:{RedisServer.password}@{endpoint}")
    with (
        RedisServer(tmp_path, "--unixsocket", str(sockets[0])) as old_primary,
        RedisServer(tmp_path, "--unixsocket", str(sockets[1])) as new_primary,
        closing(open_histories(output_directory, settings)) as histories,
    ):
        histories.write_events([make_search("before")])
        old_primary.client.replicaof("127.0.0.1", new_primary.port)
        endpoint.unlink()
        endpoint.symlink_to(sockets[1])
        with suppress(HistoryUnavailableError):
            histories.write_events([make_search("after", 1)])
        histories.write_events([make_search("after", 1)])
        assert get_queries(histories) == ["after"]


def test_newer_format_is_refused(open_worker, shared_redis):
    shared_redis.client.hset("fmn:metadata", "format_version", 99)
    with pytest.raises(UserError, match="format 99, from a newer version"):
        open_worker().read_history("ann")
