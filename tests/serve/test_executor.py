"""No user can occupy every thread, and every queue is bounded."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import HTTPException

from fmn.serve.executor import MAX_QUEUED_PER_USER, MAX_QUEUED_TASKS, BoundedExecutor
from tests.support.http_client import post_event
from tests.support.redis_server import wait_until


def run_blocked_tasks(executor, users):
    """Submit a blocking task for each of `users`, release them all, and return their statuses."""
    release_event = threading.Event()

    async def run_task(user):
        try:
            await executor.run_task(user, release_event.wait, 60)
        except HTTPException as error:
            return error.status_code
        return 200

    async def run_all_tasks():
        tasks = [asyncio.create_task(run_task(user)) for user in users]
        await asyncio.sleep(0)  # Every task is now running, queued or refused.
        release_event.set()
        return await asyncio.gather(*tasks)

    return asyncio.run(run_all_tasks())


def test_full_user_queue_refuses_that_user_only():
    accepted_count = 1 + MAX_QUEUED_PER_USER
    statuses = run_blocked_tasks(BoundedExecutor(2), ["ann"] * (accepted_count + 2) + ["bob"])
    assert statuses == [200] * accepted_count + [429, 429, 200]


def test_full_shared_queue_refuses_tasks_until_it_drains():
    executor, accepted_count = BoundedExecutor(2), 2 + MAX_QUEUED_TASKS
    for _ in range(2):
        statuses = run_blocked_tasks(executor, [None] * (accepted_count + 1))
        assert statuses == [200] * accepted_count + [503]


def test_task_past_the_queue_timeout_does_not_run():
    calls = []
    with pytest.raises(HTTPException, match="503"):
        asyncio.run(BoundedExecutor(1, queue_timeout_seconds=-1).run_task("ann", calls.append, 1))
    assert calls == []


@pytest.mark.parametrize("route", ["suggest", "events"])
def test_slow_user_holds_one_thread_while_others_are_served(client, monkeypatch, route):
    service, release_event = client.app.state.service, threading.Event()
    component, method_name, send_request = {
        "suggest": (
            service.circuit_breaker,
            "read_history",
            lambda user: client.get(f"/v1/suggest?q=apple&user={user}&novel=true").is_success,
        ),
        "events": (
            service.ingestor,
            "ingest_events",
            lambda user: post_event(client, "app", user).is_success,
        ),
    }[route]
    method, authenticate = (
        getattr(component, method_name),
        service.authenticator.authenticate_caller,
    )
    blocked_calls, received_requests = [], []

    def block_slow_user(subject, *arguments):
        if "slow-user" in str(subject):
            blocked_calls.append(subject)
            release_event.wait(60)
        return method(subject, *arguments)

    def count_request(*arguments):
        received_requests.append(arguments)
        return authenticate(*arguments)

    monkeypatch.setattr(component, method_name, block_slow_user)
    monkeypatch.setattr(service.authenticator, "authenticate_caller", count_request)
    with ThreadPoolExecutor(12) as pool:
        slow_requests = [pool.submit(send_request, "slow-user") for _ in range(12)]
        try:
            wait_until(lambda: blocked_calls and len(received_requests) == 12)
            assert send_request("bob")
            assert len(blocked_calls) == 1
            assert not any(request.done() for request in slow_requests)
        finally:
            release_event.set()
