"""Fixtures that run the history tests on both SQLite and Redis."""

import time
from contextlib import ExitStack, closing

import pytest

from fmn.history import open_histories
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request):
    """The `memory.url` of each store in turn. It is empty for SQLite."""
    if request.param == "sqlite":
        return ""
    server = request.getfixturevalue("shared_redis")
    server.client.flushall()
    return server.url


@pytest.fixture
def output_directory(tmp_path):
    return OutputLayout(tmp_path)


@pytest.fixture
def open_worker(output_directory, store_url):
    """A function that opens the store with a separate cache, as another worker process would."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(open_histories(output_directory, MemorySettings(url=store_url, **settings)))
        )


@pytest.fixture
def advance_days(monkeypatch):
    def advance_clock(days):
        get_time = time.time
        monkeypatch.setattr(time, "time", lambda: get_time() + days * 86_400)

    return advance_clock
