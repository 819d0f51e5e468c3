"""The behaviour that every history store must have."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fmn.events.event import Event
from fmn.history import entries
from fmn.history.store import Record, hash_user_key
from fmn.history.user_record import MAX_HISTORY_ACTIONS, MAX_HISTORY_BYTES
from tests.history.search_builder import (
    BASE_TIMESTAMP,
    count_stored_entries,
    get_queries,
    make_search,
    read_record,
)


def test_read_of_unknown_user_returns_nothing_and_creates_no_file(open_worker, output_directory):
    assert open_worker().read_history("nobody") == ()
    assert not output_directory.memory.exists()


def test_read_returns_every_field_written_by_another_worker(open_worker):
    event = Event(
        user="用户/007",
        time="2026-05-18T09:30:00.123456+08:00",
        query="苹果 'pie'",
        request_id="r1",
        results=[{"id": "1", "title": "Pie", "clicked": True, "dwell_s": 0}],
        result_count=0,
        converted=True,
        suggestions=[{"text": "苹果手机"}],
        profile={"region": "north"},
    )
    open_worker().write_events([event])
    assert open_worker().read_history("用户/007") == (event,)


def test_read_orders_by_time_then_by_insertion(open_worker):
    histories = open_worker()
    histories.write_events(
        [
            make_search("z", 5),
            make_search("y", 5),
            make_search("first", 1),
            make_search("bob's", user="bob"),
        ]
    )
    histories.write_events([make_search("x", 5), make_search("z", 5, clicks=["1"])])
    assert get_queries(histories) == get_queries(open_worker()) == ["first", "z", "y", "x"]


def test_write_merges_events_with_same_user_time_and_query(open_worker):
    histories = open_worker()
    histories.write_events([make_search("Apple", clicks=["1"])])
    histories.write_events([make_search("apple!", clicks=["2"]), make_search("apple", 1)])
    assert [(event.query, event.clicked_ids) for event in histories.read_history("ann")] == [
        ("Apple", {"1", "2"}),
        ("apple", set()),
    ]
    assert count_stored_entries(histories) == 2


def test_write_retains_only_latest_max_events_searches(open_worker):
    histories = open_worker(max_events=2)
    for offset_seconds in (2, 4, 3, 1):
        histories.write_events([make_search(f"q{offset_seconds}", offset_seconds)])
    assert get_queries(histories) == ["q3", "q4"]
    assert count_stored_entries(histories) == 2


@pytest.mark.parametrize("title", ["", "长" * 2000])
def test_history_size_is_bounded(open_worker, title):
    histories = open_worker()
    results = [{"id": str(index), "title": title} for index in range(20)]
    histories.write_events(
        make_search(f"q{index}", 100 * index, results=results) for index in range(350)
    )
    events = open_worker().read_history("ann")
    assert events[-1].query == "q349"
    assert len(read_record(histories).data) < MAX_HISTORY_BYTES + 10_000
    assert sum(len(event.results) for event in events) <= MAX_HISTORY_ACTIONS


def test_full_history_keeps_every_search_and_click_and_the_latest_details(open_worker):
    results = [{"id": str(index), "title": "Pie", "clicked": index == 3} for index in range(20)]
    searches = [make_search(f"q{index}", 100 * index, results=results) for index in range(500)]
    open_worker().write_events(searches)
    events = open_worker().read_history("ann")
    assert [event.clicked_ids for event in events] == [{"3"}] * 500
    assert [event.results for event in events[-200:]] == [searches[0].results] * 200
    assert [(result.id, result.title) for result in events[0].results] == [("3", None)]


def test_history_merges_pages_by_the_same_rule_as_events(open_worker):
    pages = [
        make_search("apple", results=[{"id": f"{page}-{index}"} for index in range(100)])
        for page in range(3)
    ]
    open_worker().write_events(pages)
    [event] = open_worker().read_history("ann")
    assert event.results == pages[0].merge_updates(*pages[1:]).results
    assert len(event.results) == 200


def test_search_larger_than_a_history_keeps_its_clicks(open_worker):
    results = [{"id": f"{index}-{'x' * 8000}", "clicked": index == 7} for index in range(200)]
    open_worker().write_events([make_search("apple", results=results)])
    [event] = open_worker().read_history("ann")
    assert event.clicked_ids == {results[7]["id"][:500]}


def test_write_neither_parses_nor_loads_all_existing_histories(open_worker, monkeypatch):
    histories, users = open_worker(), [f"user{index}" for index in range(100)]
    histories.write_events(
        make_search(f"q{day}", day * 86_400, user) for user in users for day in range(5)
    )
    read_records = Mock(wraps=histories.store.read_records)
    monkeypatch.setattr(
        entries, "parse_searches", parse_searches := Mock(wraps=entries.parse_searches)
    )
    monkeypatch.setattr(histories.store, "read_records", read_records)
    histories.write_events(make_search("new", 9 * 86_400, user) for user in users)
    assert (
        0
        < sum(len(call.args[0].splitlines()) for call in parse_searches.call_args_list)
        <= len(users)
    )
    assert max(len(call.args[0]) for call in read_records.call_args_list) == 32
    assert [get_queries(histories, user)[-1] for user in users] == ["new"] * 100


def test_entries_expire_by_storage_time(open_worker, advance_days):
    histories = open_worker(days=10)
    histories.write_events([make_search("stored first", 9)])
    advance_days(6)
    histories.write_events([make_search("stored later", 1)])
    assert get_queries(histories) == ["stored later", "stored first"]
    advance_days(6)
    assert get_queries(histories) == get_queries(open_worker(days=10)) == ["stored later"]
    histories.write_events([make_search("new", 2)])
    assert count_stored_entries(histories) == 2


def test_delete_expired_removes_entries_of_idle_users(open_worker, advance_days):
    histories = open_worker(days=10)
    histories.write_events([make_search("old"), make_search("old", user="bob")])
    advance_days(6)
    histories.write_events([make_search("new", 1)])
    advance_days(6)
    histories.delete_expired()
    assert b"old" not in read_record(histories).data
    assert count_stored_entries(histories) == 1
    assert read_record(histories, "bob") == Record()


def test_cached_history_reflects_writes_and_erasures_of_another_worker(open_worker):
    first_worker, second_worker = open_worker(), open_worker()
    first_worker.write_events([make_search("a", 1)])
    assert first_worker.read_snapshot("ann") is first_worker.read_snapshot("ann")
    second_worker.write_events([make_search("b", 2), make_search("bob's", user="bob")])
    assert get_queries(first_worker) == ["a", "b"]
    second_worker.erase_users({hash_user_key("ann"): time.time()})
    assert get_queries(first_worker) == []
    second_worker.write_events([Event(user="ann", query="c")])
    assert get_queries(first_worker) == ["c"]
    assert get_queries(first_worker, "bob") == ["bob's"]


def test_write_retries_after_version_conflict_and_keeps_both_updates(open_worker, monkeypatch):
    first_worker, second_worker = open_worker(), open_worker()
    first_worker.write_events([make_search("apple", clicks=["1"])])
    commit = first_worker.store.commit_changes

    def commit_after_concurrent_write(changes):
        monkeypatch.setattr(first_worker.store, "commit_changes", commit)
        second_worker.write_events([make_search("apple", clicks=["2"])])
        return commit(changes)

    monkeypatch.setattr(first_worker.store, "commit_changes", commit_after_concurrent_write)
    first_worker.write_events([make_search("apple", clicks=["3"])])
    for histories in (first_worker, second_worker):
        assert [event.clicked_ids for event in histories.read_history("ann")] == [{"1", "2", "3"}]


def test_concurrent_writers_for_one_user_lose_nothing(open_worker):
    workers = [open_worker() for _ in range(3)]
    workers[0].store.verify_database()

    def write_searches(index):
        workers[index % 3].write_events(
            [make_search("shared", clicks=[str(index)]), make_search(f"q{index}", 60 + 60 * index)]
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write_searches, range(20)))
    for histories in workers:
        assert get_queries(histories) == ["shared", *(f"q{index}" for index in range(20))]
        assert len(histories.read_history("ann")[0].clicked_ids) == 20


def test_erase_users_keeps_events_after_erasure_time(open_worker):
    histories = open_worker()
    histories.write_events([make_search("before")])
    erased_at = time.time()
    histories.write_events([Event(user="ann", query="after")])
    histories.erase_users({hash_user_key("ann"): erased_at, hash_user_key("never seen"): erased_at})
    assert get_queries(histories) == ["after"]


@pytest.mark.parametrize("has_record", [False, True])
def test_write_in_flight_during_erasure_is_refused(open_worker, monkeypatch, has_record):
    writer, eraser = open_worker(), open_worker()
    writer.write_events([make_search("earlier")] * has_record)
    commit = writer.store.commit_changes

    def commit_after_erasure(changes):
        monkeypatch.setattr(writer.store, "commit_changes", commit)
        eraser.erase_users({hash_user_key("ann"): time.time()})
        return commit(changes)

    monkeypatch.setattr(writer.store, "commit_changes", commit_after_erasure)
    writer.write_events([make_search("secret", 1)])
    assert count_stored_entries(writer) == 0


def test_float_formatted_id_shares_history_with_integer_id(open_worker):
    histories = open_worker()
    histories.write_events([make_search("a", 1, "1042.0"), make_search("b", 2, "1042")])
    assert get_queries(histories, "1042") == get_queries(histories, "1042.0") == ["a", "b"]


_user_indices = count()
_writes = st.tuples(st.integers(0, 1), st.integers(0, 7), st.sampled_from("xyz"))


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(writes=st.lists(_writes, max_size=12))
def test_two_workers_match_dictionary_model(open_worker, writes):
    workers, user = [open_worker(max_events=4) for _ in range(2)], f"user{next(_user_indices)}"
    clicks = {}
    for worker_index, offset_seconds, click in writes:
        workers[worker_index].write_events([make_search("q", offset_seconds, user, [click])])
        clicks.setdefault(offset_seconds, set()).add(click)
        for histories in workers:
            actual = [
                (event.timestamp - BASE_TIMESTAMP, event.clicked_ids)
                for event in histories.read_history(user)
            ]
            assert actual == sorted(clicks.items())[-4:]
