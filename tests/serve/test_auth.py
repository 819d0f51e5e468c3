"""Authentication and authorization of the API key, tokens and local callers."""

import time

import jwt
from fastapi.testclient import TestClient

from fmn.serve.app import create_app
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.service import Service
from tests.support.http_client import (
    API_KEY,
    build_bearer_header,
    get_history_queries,
    post_event,
    read_logged_events,
)

SHOP_ORIGIN = "https://shop.example"
USER_ROUTES = ["GET /v1/suggest", "GET /v1/complete", "GET /v1/opensearch", "GET /v1/attention"]
USER_ROUTES += ["GET /v1/users", "DELETE /v1/users"]
ANONYMOUS_PATHS = ["/v1/suggest?q=a", "/v1/complete?user=null", "/v1/opensearch", "/metrics"]
NO_CREDENTIAL = {"Authorization": ""}


def collect_statuses(client, headers, **ids):
    """Return the statuses of every route that touches the history of `ids`."""
    responses = [
        client.request(*route.split(), params={"q": "a", **ids}, headers=headers)
        for route in USER_ROUTES
    ]
    if "user" in ids:
        path = f"/v1/users/{ids['user']}"
        responses += [client.request(method, path, headers=headers) for method in ("GET", "DELETE")]
    responses.append(post_event(client, "apple", headers=headers, **{"user": None} | ids))
    return {response.status_code for response in responses}


def collect_anonymous_statuses(client, headers=None):
    return {client.get(path, headers=headers).status_code for path in ANONYMOUS_PATHS}


def issue_token(client, **ids):
    return build_bearer_header(
        client.post("/v1/tokens", json=ids).raise_for_status().json()["token"]
    )


def sign_token(claims, key=API_KEY, algorithm="HS256"):
    signing_key = jwt.Key.load(key, algorithm) if key else None
    return build_bearer_header(
        jwt.encode({"exp": int(time.time()) + 600} | claims, signing_key, algorithm)
    )


def test_configured_key_leaves_only_health_open(client):
    for headers in (NO_CREDENTIAL, build_bearer_header(API_KEY[:-1])):
        assert collect_statuses(client, headers, user="ann") == {401}
        assert collect_anonymous_statuses(client, headers) == {401}
        assert client.post("/v1/tokens", json={"user": "ann"}, headers=headers).status_code == 401
        assert client.get("/healthz", headers=headers).status_code == 200
    for malformed_token in [b"\xe9\xff", b"a.b.c", b"W1tb" * 2000 + b".e30.e30"]:
        headers = {b"Authorization": b"Bearer " + malformed_token}
        assert client.get("/v1/complete", headers=headers).status_code == 401
    assert collect_statuses(client, {}, user="ann") == {200, 204}


def test_user_data_needs_the_generated_key_on_loopback(start_client, output_directory):
    client = start_client(api_key=None)
    bare_proxy_headers = {"Host": "127.0.0.1:8080", "Connection": "close"}
    for name in ("user", "anonymous_id", "session_id"):
        assert collect_statuses(client, bare_proxy_headers, **{name: "ann"}) == {401}
    assert client.post("/v1/tokens", json={"user": "ann"}).status_code == 401
    assert "'api_key' in the output directory" in client.get("/v1/users/ann").json()["detail"]
    assert read_logged_events(output_directory) == []
    api_key = (output_directory.root / "api_key").read_text().strip()
    assert collect_statuses(client, build_bearer_header(api_key), user="ann") == {200, 204}


def test_anonymous_requests_need_no_credential_only_if_local(start_client):
    client = start_client(f'serve.origins=["{SHOP_ORIGIN}", "*"]', api_key=None)
    for headers in [
        {},
        {"Origin": SHOP_ORIGIN},
        {"Host": "localhost:8080", "Origin": "http://localhost:8080"},
        {"Host": "[::1]:8080"},
    ]:
        assert collect_anonymous_statuses(client, headers) == {200}, headers
    for headers in [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "shop.example:8080", "Origin": "http://shop.example:8080"},
        {"Host": "127.0.0.1.shop.example"},
        {"Host": "[::1"},
        {"X-Forwarded-For": "192.0.2.1"},
    ]:
        assert collect_anonymous_statuses(client, headers) == {401}, headers


def test_anonymous_requests_need_a_credential_on_a_public_address(output_directory):
    # No socket is opened, so the host only selects the authentication rules.
    app = create_app(Service(ReleaseReloader(output_directory, None, []), host="0.0.0.0"))
    with TestClient(app, base_url="http://127.0.0.1:8080") as client:
        assert collect_anonymous_statuses(client) == {401}


def test_token_is_valid_for_its_account_only(client, output_directory):
    token = issue_token(client, user="ann")
    assert collect_statuses(client, token, user="bob") == {403}
    mixed_batch = {"events": [{"user": user, "query": "apple"} for user in ("ann", "bob")]}
    assert client.post("/v1/events", json=mixed_batch, headers=token).status_code == 403
    assert client.post("/v1/tokens", json={"user": "ann"}, headers=token).status_code == 403
    assert client.get("/metrics", headers=token).status_code == 403
    assert read_logged_events(output_directory) == []
    post_event(client, "zanzibar ferry", headers=token)
    assert "zanzibar ferry" in client.get("/v1/complete?prefix=zanz", headers=token).text
    assert collect_statuses(client, token, user="ann") == {200, 204}


def test_token_cannot_name_an_id_that_it_is_not_bound_to(client, output_directory):
    names = ("user", "anonymous_id", "session_id")
    for bound_name in names:
        token = issue_token(client, **{bound_name: "7"})
        for name in names:
            # The same text in another id space is another person.
            other_id = {name: "8" if name == bound_name else "7"}
            assert collect_statuses(client, token, **other_id) == {403}
            linking_ids = {"user": None, bound_name: "7"} | other_id
            assert post_event(client, "apple", headers=token, **linking_ids).status_code == 403
        bound_ids = {"user": None, bound_name: "7"}
        assert (
            post_event(client, "a", headers=token, address="192.0.2.1", **bound_ids).status_code
            == 403
        )
        assert client.delete("/v1/users?address=7", headers=token).status_code == 403
    assert read_logged_events(output_directory) == []
    for name in names:
        token = issue_token(client, **{name: "7"})
        assert collect_statuses(client, token, **{name: "7"}) == {200, 204}


def test_login_token_links_its_own_device_and_reads_only_its_account(client, output_directory):
    device = {"user": None, "anonymous_id": "cookie-7"}
    post_event(client, "pear", headers=issue_token(client, **device), **device).raise_for_status()
    ids = {"user": "ann", "anonymous_id": "cookie-7", "address": "192.0.2.1"}
    token = issue_token(client, **ids)
    post_event(client, "apple", headers=token).raise_for_status()
    assert ids.items() <= read_logged_events(output_directory)[-1].items()
    for method in ("GET", "DELETE"):
        response = client.request(method, "/v1/users?anonymous_id=cookie-7", headers=token)
        assert response.status_code == 403
    assert get_history_queries(client) == ["pear", "apple"]


def test_token_for_a_placeholder_has_no_history_and_cannot_name_one(client):
    token = sign_token({"sub": "AnonymousUser"})
    assert client.get("/v1/complete", headers=token).status_code == 200
    assert collect_statuses(client, token, user="ann") == {403}


def test_self_signed_token_is_accepted_with_audience_and_clock_skew(client):
    now = int(time.time())
    for claims in [{}, {"iat": now + 30}, {"nbf": now + 30}, {"aud": "shop"}, {"jti": 1}]:
        token = sign_token({"sub": "ann"} | claims)
        assert client.get("/v1/users/ann", headers=token).status_code == 200, claims
    assert client.get("/v1/users/7", headers=sign_token({"sub": 7})).status_code == 200


def test_invalid_token_is_refused_with_its_cause(client):
    now = int(time.time())
    for token, expected_message in [
        (sign_token({"sub": "ann", "exp": now - 1}), "has expired"),
        (sign_token({"sub": "ann", "exp": now + 3600}), "serve.token_minutes"),
        (sign_token({"sub": "ann", "exp": None}), "'exp' claim"),
        (sign_token({"sub": "ann", "exp": float("nan")}), "'exp' claim"),
        (sign_token({"sub": "ann", "nbf": now + 300}), "'nbf' claim"),
        (sign_token({"sub": "anonymous\x1fcookie-7"}), "'sub' claim"),
        (sign_token({"user": "ann"}), "session_id is required"),
        (sign_token({"sub": "ann"}, API_KEY[::-1]), "neither the API key nor"),
        (sign_token({"sub": "ann"}, None, "none"), "neither the API key nor"),
    ]:
        response = client.get("/v1/users/ann", headers=token)
        assert response.status_code == 401
        assert expected_message in response.json()["detail"]


def test_token_cannot_date_an_event_in_the_future(client):
    token = issue_token(client, user="ann")
    receipt = post_event(client, "apple", headers=token, time="2199-01-01T00:00:00Z")
    assert receipt.json()["events"][0]["dropped"] == "time in the future"


def test_rate_limit_follows_the_user_key_not_the_token(start_client):
    client = start_client("serve.token_rate=2")
    tokens = [issue_token(client, user="ann", session_id=index) for index in range(1, 4)]
    responses = [client.get("/v1/complete", headers=token) for token in tokens]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert 0 < int(responses[-1].headers["Retry-After"]) <= 30
    other_token = issue_token(client, anonymous_id="ann")
    assert client.get("/v1/complete", headers=other_token).status_code == 200


def test_cors_allows_only_configured_origins(start_client, client):
    def is_allowed(client, origin):
        headers = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        response = client.options("/v1/events", headers=headers)
        return response.is_success and response.headers["Access-Control-Allow-Origin"] == origin

    cors_client = start_client(f'serve.origins=["{SHOP_ORIGIN}"]')
    assert not is_allowed(client, SHOP_ORIGIN)
    assert is_allowed(cors_client, SHOP_ORIGIN)
    assert not is_allowed(cors_client, "https://other.example")
    assert collect_statuses(cors_client, {"Origin": SHOP_ORIGIN}, user="ann") == {200, 204}
