"""Arm assignment and exposure logging through the HTTP API."""

import pytest

from fmn.errors import UserError
from fmn.events.identity import resolve_user_key
from fmn.experiment.analysis import analyze_experiment
from fmn.experiment.attribution import attribute_outcomes, read_exposures
from fmn.release.registry import is_protected, read_active_name
from fmn.suggest.suggester import Suggester
from tests.support.http_client import post_event, republish_release
from tests.support.redis_server import wait_until

USERS = [f"user{index}" for index in range(30)]


def fetch_suggestions(client, user):
    return client.get("/v1/suggest", params={"q": "apple", "user": user}).json()


def test_replicas_agree_on_arms_and_logs_attribute_clicks_to_them(start_client, output_directory):
    old_release, new_release = (
        read_active_name(output_directory),
        republish_release(output_directory),
    )
    arms = {"control": "cooccurrence", "new": "current", "old": old_release}
    client, replica = (
        start_client(*(f"experiment.arms.{arm}={variant}" for arm, variant in arms.items()))
        for _ in range(2)
    )
    responses = {user: fetch_suggestions(client, user) for user in USERS}
    assert [fetch_suggestions(replica, user)["arm"] for user in USERS] == [
        response["arm"] for response in responses.values()
    ]
    served_releases = {(response["arm"], response["release"]) for response in responses.values()}
    assert served_releases == {("control", new_release), ("new", new_release), ("old", old_release)}
    assert fetch_suggestions(client, "")["arm"] is None

    suggester = Suggester.open(output_directory)
    baseline_score = suggester.with_ranking("cooccurrence").suggest("apple")[0].score
    for user, response in responses.items():
        top_suggestion = response["suggestions"][0]
        assert (top_suggestion["score"] == baseline_score) == (response["arm"] == "control")
        if response["arm"] == "new":
            clicked = [{"text": top_suggestion["text"], "clicked": True}]
            post_event(
                client, "apple", user, request_id=response["request_id"], suggestions=clicked
            )
    wait_until(lambda: len(list(read_exposures([output_directory]))) == 2 * len(USERS))
    overall, *segments = analyze_experiment(
        "",
        attribute_outcomes([output_directory], next(read_exposures([output_directory])).experiment),
        None,
        0.05,
    ).comparisons
    rates = {name: arm.rates["click_through"].value for name, arm in overall.arms.items()}
    assert rates == {"control": 0, "new": 0.5, "old": 0}
    assert [comparison.segment for comparison in segments] == [
        "query: head (in the pool)",
        "session length so far: 1",
        "user: new",
    ]


def test_exposure_log_omits_input_text_and_erased_users(start_client, output_directory):
    client = start_client('experiment.arms={a = "current", b = "current"}')
    for user in ("ann", "bob"):
        client.get("/v1/complete", params={"prefix": "call 415-555 app", "user": user})
        client.get("/v1/opensearch", params={"q": "app", "user": user})
    wait_until(lambda: len(list(read_exposures([output_directory]))) == 2)
    fetch_suggestions(client, "ann")  # This exposure is still queued at the erasure.
    client.delete("/v1/users/ann")
    fetch_suggestions(client, "cy")
    wait_until(lambda: "cy" in {exposure.user for exposure in read_exposures([output_directory])})
    assert [exposure.user for exposure in read_exposures([output_directory])] == ["bob", "cy"]
    assert next(read_exposures([output_directory])).contains_query("call 415 555 apple")
    assert "415-555" not in "".join(
        path.read_text() for path in output_directory.exposures.iterdir()
    )


def test_queued_exposure_dated_in_future_is_erased(start_client, output_directory):
    client = start_client('experiment.arms={a = "current", b = "current"}')
    router = client.app.state.service.experiment_router
    with router._flush_lock:  # Keeps the exposure in the queue until after the erasure.
        client.get("/v1/suggest?q=apple&user=ann&at=2199-01-01T00:00:00Z").raise_for_status()
        client.delete("/v1/users/ann").raise_for_status()
    request_id = fetch_suggestions(client, "ann")["request_id"]
    router.flush_exposures()
    assert [exposure.request_id for exposure in read_exposures([output_directory])] == [request_id]


def test_logged_out_visitor_has_an_arm_and_a_click_under_the_user_key(
    start_client, output_directory
):
    client = start_client("experiment.name=test", 'experiment.arms={a = "current", b = "current"}')
    response = client.get("/v1/suggest?q=apple&anonymous_id=7").json()
    clicked = [{"text": response["suggestions"][0]["text"], "clicked": True}]
    fields = {"anonymous_id": "7", "request_id": response["request_id"], "suggestions": clicked}
    post_event(client, "apple", user=None, **fields)
    [outcome] = wait_until(lambda: list(attribute_outcomes([output_directory], "test")))
    assert outcome.exposure.user == resolve_user_key(None, anonymous_id="7")
    assert outcome.exposure.arm == response["arm"]
    assert outcome.clicked


def test_repeated_query_counts_once_in_session_length_segment(start_client, output_directory):
    client = start_client('experiment.arms={a = "current", b = "current"}')
    for query in ("pear", "pear", "pear", "apple"):
        post_event(client, query, "ann")
    fetch_suggestions(client, "ann")
    wait_until(lambda: any(read_exposures([output_directory])))
    assert "session length so far: 2" in next(read_exposures([output_directory])).segments


def test_release_that_an_arm_names_is_protected_from_pruning(start_client, output_directory):
    old_release, new_release = (
        read_active_name(output_directory),
        republish_release(output_directory),
    )
    start_client("experiment.arms.a=current", f"experiment.arms.b={old_release}")
    assert [is_protected(output_directory, name) for name in (old_release, new_release)] == [
        True,
        False,
    ]


def test_arm_with_unknown_release_is_rejected_at_start(start_client):
    with pytest.raises(UserError, match="There is no release 'popluar'"):
        start_client("experiment.arms.a=current", "experiment.arms.b=popluar")
