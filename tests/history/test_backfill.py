"""Backfilling the histories from the sessions table."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.events.event import Event
from fmn.history import EventHistories
from fmn.history.backfill import backfill_histories
from fmn.history.erasures import read_erasures, record_erasure
from fmn.history.store import hash_user_key
from fmn.settings import Settings
from fmn_schemas.sessions import SESSIONS, LogSummary
from tests.history.search_builder import DEVICE_KEY, count_stored_entries, get_queries, read_record


def make_time(day_index, seconds=0):
    return datetime(2006, 3, 1, tzinfo=UTC) + timedelta(day_index, seconds)


@pytest.fixture
def run_backfill(output_directory, store_url):
    def write_log_and_backfill(*searches, **settings):
        default_fields = {"results": [], "suggestions": [], "profile": [], "converted": False}
        default_fields |= {"voter": 0, "vote_strength": 2}
        rows = [
            {"user": user, "time": time, "text": text, "query": text.lower(), **default_fields}
            for user, time, text in searches
        ]
        output_directory.sessions.mkdir(exist_ok=True)
        pq.write_table(
            pa.Table.from_pylist(rows, SESSIONS.arrow_schema),
            output_directory.sessions / "0.parquet",
        )
        last_time = max(row["time"] for row in rows)
        times = dict.fromkeys(["last_time", "validation_from", "test_from"], last_time)
        times["first_time"] = min(row["time"] for row in rows)
        counts = dict.fromkeys(["rows", "users", "searches", "sessions", "min_users"], 1)
        summary = LogSummary(inputs=[], rejected={}, **times, **counts)
        (output_directory.sessions / "_summary.json").write_text(summary.model_dump_json())
        return backfill_histories(output_directory, Settings(memory={"url": store_url, **settings}))

    return write_log_and_backfill


def test_backfill_loads_last_retention_period_of_archive(run_backfill, open_worker):
    log = [
        ("ann", make_time(0), "stale"),
        ("ann", make_time(9), "Apple"),
        ("bob", make_time(1), "stale"),
    ]
    assert run_backfill(*log, ("cy", make_time(10), "pear"), days=5) == 2
    assert [get_queries(open_worker(), user) for user in ("ann", "bob", "cy")] == [
        ["Apple"],
        [],
        ["pear"],
    ]


def test_repeated_backfill_leaves_record_unchanged(run_backfill, open_worker):
    log = [("ann", make_time(0), "b"), ("ann", make_time(0), "a"), ("ann", make_time(0, 1), "b")]
    run_backfill(*log)
    original_record = read_record(open_worker())
    run_backfill(*log)
    assert read_record(open_worker()) == original_record
    assert get_queries(open_worker()) == ["b", "a", "b"]


def test_backfill_does_not_evict_newer_posted_event(run_backfill, open_worker):
    open_worker().write_events([Event(user="ann", query="live")])
    run_backfill(*[("ann", make_time(index), f"q{index}") for index in range(5)], max_events=3)
    assert get_queries(open_worker()) == ["q3", "q4", "live"]


@pytest.mark.parametrize("clock_difference", [0, -2])
def test_backfill_leaves_posted_copy_of_logged_search_unchanged(
    run_backfill, open_worker, clock_difference
):
    posted_event = Event(
        user="ann", time=make_time(1), query="apple", results=[{"id": "1", "clicked": True}]
    )
    open_worker().write_events([posted_event])
    run_backfill(("ann", make_time(1, clock_difference), "Apple"))
    assert open_worker().read_history("ann") == (posted_event,)


def test_backfill_skips_rows_before_erasure(run_backfill, open_worker, output_directory):
    for user in ("ann", "bob"):
        record_erasure(output_directory, hash_user_key(user), make_time(2).timestamp())
    assert (
        run_backfill(
            ("ann", make_time(1), "old"), ("ann", make_time(3), "new"), ("bob", make_time(2), "old")
        )
        == 1
    )
    assert (get_queries(open_worker()), get_queries(open_worker(), "bob")) == (["new"], [])


def test_backfill_applies_erasure_recorded_while_it_runs(
    run_backfill, open_worker, output_directory, monkeypatch
):
    backfill_events = EventHistories.backfill_events

    def erase_then_backfill(*arguments):
        record_erasure(output_directory, hash_user_key("ann"), make_time(2).timestamp())
        backfill_events(*arguments)

    monkeypatch.setattr(EventHistories, "backfill_events", erase_then_backfill)
    run_backfill(("ann", make_time(1), "old"))
    assert count_stored_entries(open_worker()) == 0


def test_backfill_does_not_restore_expired_archive_entry(run_backfill, open_worker, advance_days):
    log = [("ann", make_time(0), "first"), ("ann", make_time(8), "last")]
    run_backfill(*log, days=10)
    advance_days(3)
    run_backfill(*log, days=10)
    assert get_queries(open_worker(days=10)) == ["last"]
    advance_days(8)
    assert run_backfill(*log, days=10) == 0
    assert run_backfill(log[0], days=10) == 0  # A part of the same log, which ends earlier.
    assert get_queries(open_worker(days=10)) == []


def test_backfilled_search_of_recent_log_expires_by_event_time(
    run_backfill, open_worker, advance_days
):
    now = datetime.now(UTC)
    run_backfill(*[("ann", now - timedelta(age), f"age {age}") for age in (300, 91, 89, 3)])
    assert get_queries(open_worker()) == ["age 89", "age 3"]
    advance_days(2)
    assert get_queries(open_worker()) == ["age 3"]


def test_backfill_does_not_restore_expired_posted_event(run_backfill, open_worker, advance_days):
    open_worker().write_events([event := Event(user="ann", query="apple")])
    advance_days(91)
    run_backfill(("ann", event.time, "apple"))
    assert get_queries(open_worker()) == []


def test_backfill_loads_older_disjoint_archive_after_newer_one(run_backfill, open_worker):
    run_backfill(("bob", make_time(1000), "newer"))
    run_backfill(("ann", make_time(0), "older"))
    assert get_queries(open_worker()) == ["older"]


def test_backfill_removes_device_search_that_log_attributes_to_account(run_backfill, open_worker):
    run_backfill((DEVICE_KEY, make_time(0), "Before"), (DEVICE_KEY, make_time(2), "popular"))
    log = [
        ("ann", make_time(0), "Before"),
        ("ann", make_time(1), "login"),
        ("bob", make_time(2), "popular"),
    ]
    run_backfill(*log, (DEVICE_KEY, make_time(2), "popular"))
    assert get_queries(open_worker()) == ["Before", "login"]
    assert get_queries(open_worker(), DEVICE_KEY) == ["popular"]


def test_backfill_does_not_return_linked_search_to_device(run_backfill, open_worker):
    anonymous_search = Event(anonymous_id="cookie", time=make_time(0), query="before")
    open_worker().write_events(
        [
            anonymous_search,
            Event(user="ann", anonymous_id="cookie", time=make_time(1), query="login"),
        ]
    )
    run_backfill((DEVICE_KEY, make_time(0, 2), "before"))
    assert get_queries(open_worker()) == ["before", "login"]
    assert get_queries(open_worker(), DEVICE_KEY) == []


def test_read_erasures_merges_output_directory_and_redis_by_latest_time(
    output_directory, shared_redis
):
    shared_redis.client.flushall()
    settings = Settings(memory={"url": shared_redis.url}).memory
    shared_redis.client.zadd("fmn:erasures", {"a": 1.5, "b": 9})
    record_erasure(output_directory, "b", 2)
    record_erasure(output_directory, "c", 3)
    assert read_erasures(output_directory, settings) == {"a": 1.5, "b": 9, "c": 3}
