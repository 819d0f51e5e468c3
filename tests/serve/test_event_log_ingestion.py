"""The service's event log as the input of the batch jobs."""

import shutil

import pytest

from fmn.events.session_reader import read_rows_by_user
from fmn.history.backfill import backfill_histories
from fmn.settings import Settings
from fmn_pipelines.stages.runner import run_sessionize
from tests.support.http_client import get_history_queries, post_event


@pytest.fixture
def client(start_client):
    return start_client("memory.days=36500")


def test_sessionize_reads_event_log_and_omits_erased_rows(
    client, output_directory, spark, simulated_log
):
    time = post_event(client, "zanzibar ferry").json()["events"][0]["time"]
    post_event(client, "zanzibar ferry", time=time, results=[{"id": "1", "clicked": True}])
    shown = [{"text": "zanzibar map"}, {"text": "zanzibar hotel", "clicked": True}]
    completions = {"prefix": "zan", "request_id": "completion-request", "shown": shown}
    post_event(client, "zanzibar hotel", completions=completions)
    assert '"u1"' in simulated_log.read_text(encoding="utf-8")
    client.delete("/v1/users/u1")
    post_event(client, "a fresh start", "u1")

    settings = Settings(memory={"days": 36_500})
    run_sessionize([str(simulated_log), str(output_directory.events)], output_directory, settings)
    backfill_histories(output_directory, settings)

    rows = {
        user_rows[0]["user"]: user_rows
        for user_rows in read_rows_by_user(output_directory.sessions)
    }
    assert [(row["text"], len(row["results"])) for row in rows["ann"]] == [
        ("zanzibar ferry", 1),
        ("zanzibar hotel", 0),
    ]
    assert "zanzibar map" not in str(rows["ann"])
    assert "completion-request" not in str(rows["ann"])
    assert get_history_queries(client) == ["zanzibar ferry", "zanzibar hotel"]
    assert (
        [row["text"] for row in rows["u1"]]
        == get_history_queries(client, "u1")
        == ["a fresh start"]
    )
    assert get_history_queries(client, "u2") == [row["text"] for row in rows["u2"]]


def test_sessionize_links_and_erases_ids_as_service_does(
    client, output_directory, spark, simulated_log
):
    def post_device_event(device, query, user=None):
        post_event(client, query, user, anonymous_id=device).raise_for_status()

    for device, query, user in [
        ("shared", "secret before login", None),
        ("shared", "secret login", "ann"),
        ("shared", "zanzibar ferry", "bob"),
        ("phone", "zanzibar hotel", None),
        ("phone", "zanzibar map", "bob"),
    ]:
        post_device_event(device, query, user)
    earlier_log = shutil.copytree(
        output_directory.events, output_directory.root.parent / "copied events"
    )
    client.delete("/v1/users/ann").raise_for_status()

    settings = Settings(memory={"days": 36_500})
    run_sessionize([str(simulated_log), str(earlier_log)], output_directory, settings)
    backfill_histories(output_directory, settings)

    texts = {
        rows[0]["user"]: [row["text"] for row in rows]
        for rows in read_rows_by_user(output_directory.sessions)
    }
    expected = ["zanzibar ferry", "zanzibar hotel", "zanzibar map"]
    assert texts["bob"] == get_history_queries(client, "bob") == expected
    assert "secret" not in str(texts)
