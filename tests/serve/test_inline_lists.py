"""Lists that are built on the event loop."""

from unittest.mock import Mock

import pytest

from tests.support.http_client import get_completions, post_event
from tests.support.redis_server import RedisServer

pytestmark = pytest.mark.integration


@pytest.fixture(params=["sqlite", "redis"])
def workers(request, start_client, tmp_path):
    """Two workers that share one store."""
    if request.param == "sqlite":
        yield start_client(), start_client()
        return
    with RedisServer(tmp_path) as server:
        yield [start_client(f"memory.url={server.url}") for _ in range(2)]


def test_only_long_work_takes_a_thread(workers, monkeypatch):
    client = workers[0]
    post_event(client, "zanzibar ferry").raise_for_status()
    executor = client.app.state.service.suggest_executor
    monkeypatch.setattr(executor, "run_task", run_task := Mock(wraps=executor.run_task))
    for prefix in ("z", "za", "zan"):
        assert "zanzibar ferry" in get_completions(client, prefix)
        assert "zanzibar ferry" not in get_completions(client, prefix, "bob")
    client.get("/v1/suggest?q=zanzibar&user=ann").raise_for_status()
    assert run_task.call_count == 0
    client.get("/v1/suggest?q=zanzibar&user=ann&novel=true").raise_for_status()
    assert run_task.call_count == 1
    for index in range(12):
        post_event(client, f"{'登山鞋' * 60} {index}").raise_for_status()
    assert "zanzibar ferry" in get_completions(client, "zan")
    assert run_task.call_count == 2


def test_next_keystroke_sees_what_another_worker_stored_and_erased(workers):
    client, other_client = workers
    post_event(client, "zanzibar ferry").raise_for_status()
    for prefix in ("zan", "zanz"):
        assert get_completions(client, prefix)[0] == "zanzibar ferry"
    post_event(other_client, "zanzibar hotels").raise_for_status()
    assert {"zanzibar ferry", "zanzibar hotels"} <= set(get_completions(client, "zanz"))
    other_client.delete("/v1/users/ann").raise_for_status()
    assert get_completions(client, "zanz") == []
