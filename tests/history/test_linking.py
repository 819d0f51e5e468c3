"""Logins, shared devices, and ids that many people share."""

import time
from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.history import open_histories
from fmn.history.store import hash_user_key
from fmn.settings.history import MemorySettings
from fmn.settings.ingestion import SessionSettings
from fmn.storage.output_layout import OutputLayout
from tests.history.search_builder import (
    DAY_SECONDS,
    DEVICE_KEY,
    get_queries,
    make_search,
    read_record,
)


def make_device_search(query, offset_seconds, user=""):
    return make_search(query, offset_seconds, user, anonymous_id="cookie")


@pytest.mark.parametrize("field", ["anonymous_id", "session_id"])
def test_login_moves_device_searches_to_account(open_worker, field):
    histories, ids = open_worker(), {field: "cookie"}
    device_key = resolve_user_key(None, **ids)
    histories.write_events([make_search("before", 1, "", address="192.0.2.1", **ids)])
    assert get_queries(histories, device_key) == ["before"]
    assert get_queries(histories, "cookie") == []
    open_worker().write_events(
        [make_search("login", 2, **ids), make_search("logged out", 3, "null", **ids)]
    )
    assert histories.read_history("ann") == (make_search("before", 1), make_search("login", 2))
    assert get_queries(histories, device_key) == ["logged out"]
    assert b"192.0.2.1" not in read_record(histories).data


def test_session_id_beside_anonymous_id_and_address_do_not_link(open_worker):
    histories, ids = open_worker(), {"session_id": "visit", "address": "192.0.2.1"}
    histories.write_events([make_search("other", 1, "", **ids)])
    histories.write_events([make_search("login", 2, anonymous_id="cookie", **ids)])
    assert get_queries(histories) == ["login"]


def test_late_anonymous_event_goes_to_account(open_worker):
    histories = open_worker()
    histories.write_events([make_device_search("before", 1), make_device_search("login", 9, "ann")])
    histories.write_events([make_search("before", 1, "", clicks=["7"], anonymous_id="cookie")])
    assert [event.clicked_ids for event in histories.read_history("ann")] == [{"7"}, set()]
    assert get_queries(histories, DEVICE_KEY) == []


def test_late_event_does_not_go_to_second_account_whose_login_arrived_first(open_worker):
    histories = open_worker()
    for query, offset_seconds, user in [("b", 9, "bob"), ("a", 5, "ann"), ("private", 1, "")]:
        histories.write_events([make_device_search(query, offset_seconds, user)])
    assert get_queries(histories, "bob") == ["b"]


def test_restore_does_not_move_searches_to_account(open_worker):
    histories = open_worker()
    events = [make_device_search("private", 1), make_device_search("b", 9, "bob")]
    histories.restore_events(
        [*events, make_device_search("also private", 2)], time.time(), SessionSettings()
    )
    assert (get_queries(histories, "bob"), get_queries(histories, DEVICE_KEY)) == (["b"], [])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    steps=st.lists(st.tuples(st.sampled_from(["", "", "ann", "bob"]), st.sampled_from("xy"))),
    batch_size=st.integers(1, 4),
)
def test_linking_matches_reference_model(steps, batch_size):
    expected = {name: [] for name in ("ann", "bob", "x", "y")}
    accounts, events = {"x": set(), "y": set()}, []
    for index, (user, device) in enumerate(steps):
        events.append(make_search(str(index), 60 * index, user, anonymous_id=device))
        expected[user or device].append(index)
        accounts[device] |= {user} - {""}
        if accounts[device] == {user}:
            expected[user], expected[device] = sorted(expected[user] + expected[device]), []
    with (
        TemporaryDirectory() as path,
        closing(
            open_histories(OutputLayout.from_location(path), MemorySettings(url=""))
        ) as histories,
    ):
        for start in range(0, len(events), batch_size):
            histories.write_events(events[start : start + batch_size])
        for name, indices in expected.items():
            user_key = resolve_user_key(None, name) if name in accounts else name
            assert get_queries(histories, user_key) == list(map(str, indices))


@pytest.mark.parametrize(
    "user",
    ["AnonymousUser", "00000000-0000-0000-0000-000000000000", "[object Object]", "false", "0.0"],
)
def test_placeholder_id_gets_no_history(open_worker, user):
    histories = open_worker()
    histories.write_events([make_search("private", user=user)])
    assert histories.read_history(user) == ()


@pytest.mark.parametrize(("limit", "interval_seconds"), [(40, 1), (400, 8), (1500, 50)])
def test_id_beyond_rate_limit_loses_history(open_worker, limit, interval_seconds):
    events = [make_search(f"q{index}", index * interval_seconds) for index in range(limit + 1)]
    histories = open_worker(max_events=10)
    histories.write_events(events[: limit // 2])
    histories.write_events(events[limit // 2 : limit])
    assert get_queries(histories) == [f"q{index}" for index in range(limit - 10, limit)]
    open_worker().write_events(events[limit:])
    assert histories.read_history("ann") == ()


@pytest.mark.parametrize("batch_size", [50, 51])
def test_login_takes_no_searches_from_device_beyond_rate_limit(open_worker, batch_size):
    histories = open_worker()
    events = [make_device_search(f"stranger {index}", index) for index in range(50)]
    events.append(make_device_search("login", 50, "ann"))
    histories.write_events(events[:batch_size])
    histories.write_events(events[batch_size:])
    assert (get_queries(histories), get_queries(histories, DEVICE_KEY)) == (["login"], [])


def test_shared_id_stays_without_history(open_worker, advance_days):
    histories = open_worker()
    histories.write_events(
        [make_search("a", 1), make_search("b", 2)], SessionSettings(max_per_minute=1)
    )
    histories.erase_users({hash_user_key("ann"): 1.0})
    advance_days(100)
    histories.delete_expired()
    histories.write_events(
        [make_device_search("anonymous", 500), make_device_search("posted", 600, "ann")]
    )
    histories.backfill_events([make_search("logged", 700)], lambda _: time.time())
    assert histories.read_history("ann") == ()
    assert get_queries(histories, DEVICE_KEY) == ["anonymous"]


@pytest.mark.parametrize(("field", "limit"), [("anonymous_id", 10), ("session_id", 50)])
def test_id_with_many_devices_in_one_day_loses_history(open_worker, field, limit):
    histories = open_worker()
    users = {"shared": (limit + 1, 60), "busy": (limit, 60), "long-lived": (250, DAY_SECONDS)}
    for user, (device_count, interval_seconds) in users.items():
        histories.write_events(
            make_search(f"q{index}", index * interval_seconds, user, **{field: f"{user}{index}"})
            for index in range(device_count)
        )
    assert [len(histories.read_history(user)) for user in users] == [0, limit, 250]


def test_restore_detects_shared_id_again(open_worker):
    histories = open_worker()
    events = [make_search(f"q{index}", index, "shared") for index in range(50)]
    events += [make_search(f"q{index}", index / 1000) for index in range(50)]
    histories.restore_events(events, time.time(), SessionSettings())
    assert (len(histories.read_history("shared")), len(histories.read_history("ann"))) == (0, 50)


def test_bulk_import_and_retries_do_not_mark_id_as_shared(open_worker):
    histories = open_worker()
    imported_events = [make_search(f"q{index}", 60 * index) for index in range(3000)]
    for _ in range(2):
        histories.write_events(imported_events)
    histories.write_events(
        [Event(user="ann", query=f"without time {index}") for index in range(100)]
    )
    for _ in range(50):
        histories.write_events([Event(user="ann", query="retried")])
    expected = [f"q{index}" for index in range(2150, 3000)]
    expected += [f"without time {index}" for index in range(100)] + ["retried"] * 50
    assert get_queries(histories) == expected
