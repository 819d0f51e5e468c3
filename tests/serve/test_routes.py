"""The HTTP routes: their responses, their limits and their effects on the histories."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from tests.support.http_client import (
    get_completions,
    get_history_queries,
    post_event,
    read_logged_events,
)

NOON = "2026-05-18T12:00:00Z"


def test_openapi_keeps_published_schema_names_and_operation_ids(client):
    """Generated clients take their class and method names from these."""
    document = client.get("/openapi.json").json()
    assert set(document["components"]["schemas"]) >= {
        *("Answer", "Attention", "Batch", "Event", "EventReceipt", "Health", "PostedEvent"),
        *("PostedResult", "PostedSuggestion", "Receipt", "Remembered", "Result"),
        *("ShownSuggestion", "Slot", "Suggested", "Token", "TokenRequest"),
    }
    operations = (operation for path in document["paths"].values() for operation in path.values())
    assert {operation["operationId"] for operation in operations} == {
        "suggest_v1_suggest_get",
        "complete_v1_complete_get",
        "opensearch_v1_opensearch_get",
        "events_v1_events_post",
        "attention_v1_attention_get",
        "get_history_v1_users_get",
        "erase_history_v1_users_delete",
        "remembered_v1_users__user__get",
        "erase_v1_users__user__delete",
        "token_v1_tokens_post",
        "prometheus_metrics_get",
        "health_healthz_get",
    }


@pytest.mark.parametrize("path", ["/v1/suggest?q=apple&k=3", "/v1/complete?prefix=a&k=3"])
def test_suggestion_response_has_release_unique_request_id_and_k_items(
    client, output_directory, path
):
    response = client.get(path).json()
    assert response["release"] == client.get("/healthz").json()["release"]
    assert response["release"] == output_directory.current.read_text().strip()
    assert response["request_id"] != client.get(path).json()["request_id"]
    assert [set(suggestion) for suggestion in response["suggestions"]] == [
        {"text", "score", "source", "highlights", "category"}
    ] * 3
    assert all(0 < suggestion["score"] < 1 for suggestion in response["suggestions"])
    assert response["correction"] is None


@pytest.mark.parametrize(
    "parameters",
    ["q=zzyzx+qwxyz", "q=apple&user=stranger", "q=apple&k=100", "q=apple&user=&at=", "q=%3F%3F"],
)
def test_suggest_accepts_unknown_words_unknown_users_and_blank_parameters(client, parameters):
    response = client.get(f"/v1/suggest?{parameters}").raise_for_status().json()
    texts = [suggestion["text"] for suggestion in response["suggestions"]]
    assert texts or "apple" not in parameters
    assert len(set(texts)) == len(texts) <= (100 if "k=100" in parameters else 10)
    assert response["degraded"] is False


def test_posted_event_affects_next_request_of_its_user_only(client):
    assert post_event(client, "zanzibar ferry").json()["stored"] == 1
    assert "zanzibar ferry" in get_completions(client, "zanz")
    # An empty prefix omits the current search, so this asks after its session has ended.
    next_session = (datetime.now(UTC) + timedelta(hours=2)).isoformat()
    assert "zanzibar ferry" in get_completions(client, "", at=next_session)
    assert "zanzibar ferry" not in get_completions(client, "zanz", user="bob")
    assert get_history_queries(client) == ["zanzibar ferry"]


def test_at_excludes_later_events_and_novel_excludes_history_queries(client):
    post_event(client, "zanzibar ferry", time=NOON)
    assert "zanzibar ferry" not in get_completions(client, "zanz", at="2026-05-18T19:59:59+08:00")
    assert "zanzibar ferry" in get_completions(client, "zanz", at="2026-05-18T12:00:01")
    for novel in (False, True):
        parameters = {"q": "zanzibar", "user": "ann", "k": 100, "novel": novel}
        texts = [
            suggestion["text"]
            for suggestion in client.get("/v1/suggest", params=parameters).json()["suggestions"]
        ]
        assert ("zanzibar ferry" in texts) != novel


def test_event_within_clock_skew_is_used_immediately(client):
    for query, seconds in [("zanzibar ferry", 30), ("zanzibar hotel", 3600)]:
        post_event(client, query, time=(datetime.now(UTC) + timedelta(seconds=seconds)).isoformat())
    assert {"zanzibar ferry", "zanzibar hotel"} & {*get_completions(client, "zanz")} == {
        "zanzibar ferry"
    }


def test_event_reposted_with_receipt_time_updates_search(client, output_directory):
    time = post_event(client, "apple", user=7, results=None).json()["events"][0]["time"]
    post_event(client, "apple", user="7", time=time, results=[{"id": 42, "clicked": True}])
    [event] = client.get("/v1/users/7").json()["events"]
    assert [(result["id"], result["clicked"]) for result in event["results"]] == [("42", True)]
    assert [(line["user"], line["time"]) for line in read_logged_events(output_directory)] == [
        ("7", time)
    ] * 2


def test_post_events_drops_invalid_events_without_failing_batch(client, output_directory):
    suggestions = [{"text": "ann@example.com"}, {"text": "apple pie"}]
    events = [{"user": "ann", "query": query} for query in ("ann@example.com", "x" * 1000, "")]
    events.append({"user": "ann", "query": "apple", "suggestions": suggestions})
    receipt = client.post("/v1/events", json={"events": events}).json()
    assert (receipt["stored"], receipt["dropped"]) == (1, 3)
    reasons = [outcome["dropped"] for outcome in receipt["events"]]
    assert reasons == ["personal data", "too long", "empty query", None]
    assert (
        "example.com"
        not in f"{read_logged_events(output_directory)}{client.get('/v1/users/ann').text}"
    )
    assert read_logged_events(output_directory)[0]["suggestions"] == [
        {"text": "apple pie", "clicked": False}
    ]


def test_opensearch_returns_query_and_completions(client):
    response = client.get("/v1/opensearch?q=app")
    assert response.headers["content-type"].startswith("application/x-suggestions+json")
    assert response.json() == ["app", get_completions(client, "app")]
    assert "apple" in response.json()[1]


def test_attention_lists_feedback_with_weights_summing_to_at_most_one(client):
    post_event(client, "apple", time=NOON, suggestions=[{"text": "apple tv"}])
    slots = client.get("/v1/attention?user=ann&q=pear").json()["slots"]
    assert [(slot["action"], slot["kind"], slot["signal"], slot["time"]) for slot in slots] == [
        ("apple", "typed", 1, NOON),
        ("apple tv", "suggestion_ignored", -0.25, NOON),
    ]
    assert 0 < sum(slot["weight"] for slot in slots) <= 1.0001


@pytest.mark.parametrize("user", ["ann", "a/b c?", '安"\\', "ann/"])
def test_delete_user_removes_only_that_user_from_history_and_log(client, output_directory, user):
    other_user = f"{user}2"
    for posting_user in (user, other_user, user):
        post_event(client, "apple", posting_user)
    assert client.delete(f"/v1/users/{quote(user, safe='')}").status_code == 204
    assert get_history_queries(client, quote(user, safe="")) == []
    assert get_history_queries(client, quote(other_user, safe="")) == ["apple"]
    post_event(client, "pear", user)
    lines = [(line["user"], line["query"]) for line in read_logged_events(output_directory)]
    assert lines == [(other_user, "apple"), (user, "pear")]


def test_id_spaces_have_separate_histories_that_can_be_read_and_erased(client):
    queries = {
        "user": "zanzibar ferry",
        "anonymous_id": "zanzibar inn",
        "session_id": "zanzibar map",
    }
    for name, query in queries.items():
        assert post_event(client, query, **{"user": None, name: 1042}).json()["stored"] == 1
    for name, query in queries.items():
        ids = {name: "1042.0"}
        suggestions = get_completions(client, "zanz", **{"user": "undefined"} | ids)
        assert {*suggestions} & {*queries.values()} == {query}
        slots = client.get("/v1/attention", params=ids).json()["slots"]
        assert [slot["action"] for slot in slots] == [query]
        events = client.get("/v1/users", params=ids).json()["events"]
        assert [event["query"] for event in events] == [query]
        assert client.delete("/v1/users", params=ids).status_code == 204
        assert client.get("/v1/users", params=ids).json()["events"] == []


def test_history_routes_need_exactly_one_id(client):
    for parameters in ["", "user=", "user=ann&anonymous_id=7", "user=anonymous%1F7"]:
        for method in ("GET", "DELETE"):
            assert client.request(method, f"/v1/users?{parameters}").status_code == 422
    assert client.post("/v1/tokens", json={"address": "192.0.2.1"}).status_code == 422


def test_requests_exceeding_limits_are_rejected(client, output_directory):
    for parameters in ["k=0", "k=101", "at=soon", "at=0001-01-01T00:00:00Z", f"user={'x' * 257}"]:
        assert client.get(f"/v1/suggest?q=a&{parameters}").status_code == 422, parameters
    assert client.get(f"/v1/complete?prefix={'x' * 1001}").status_code == 422
    event = {"user": "ann", "query": "apple"}
    for invalid_fields in [
        {"query": "x" * 1001},
        {"user": ""},
        {"user": "ann\n"},
        {"user": None, "address": "192.0.2.1"},
        {"anonymous_id": "x" * 257},
        {"session_id": "7\x1f"},
        {"time": "9999-12-31T23:59:59-23:00"},
        {"results": [{"id": "1"}] * 201},
        {"result_count": 2**63},
    ]:
        assert (
            client.post("/v1/events", json={"events": [event, event | invalid_fields]}).status_code
            == 422
        )
    assert client.post("/v1/events", json={"events": [event] * 1001}).status_code == 422
    assert client.post("/v1/events", content=b" " * (2**20 + 1)).status_code == 413
    assert client.post("/v1/events", content=iter([b" " * 2**19] * 3)).status_code == 413
    assert get_history_queries(client) == read_logged_events(output_directory) == []


def test_malformed_json_is_rejected(client):
    for body in [
        b"",
        b"\xff\xfe",
        b"[" * 100_000,
        rb'{"events": [{"user": "\ud800", "query": "a"}]}',
        b'{"events": [{"user": "ann", "query": "a", "results": [{"dwell_s": NaN}]}]}',
    ]:
        for path in ("/v1/events", "/v1/tokens"):
            response = client.post(path, content=body, headers={"Content-Type": "application/json"})
            assert response.status_code in (400, 422), (path, body[:20])


def test_metrics_name_routes_but_no_user_or_query(client):
    post_event(client, "zanzibar")
    client.delete("/v1/users/ann")
    client.get("/zanzibar")
    text = client.get("/metrics").text
    assert 'fmn_requests_total{method="DELETE",route="/v1/users/{user}",status="204"}' in text
    assert "zanzibar" not in text
    assert "/ann" not in text


@pytest.mark.parametrize("user", ["undefined", "NULL", " guest"])
def test_placeholder_user_ids_get_no_history(client, user):
    assert post_event(client, "zanzibar ferry", user).json()["events"][0]["dropped"] == "no user"
    assert "zanzibar ferry" not in get_completions(client, "zanz", user)
