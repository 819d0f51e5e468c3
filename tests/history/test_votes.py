"""Tests of the shared log of votes, on SQLite and on Redis."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import batched

import pytest

from fmn.events.event import Event
from fmn.history import HistoryUnavailableError, open_histories
from fmn.history.erasures import record_erasure
from fmn.history.store import hash_user_key
from fmn.settings.history import MemorySettings
from fmn.settings.trends import TrendSettings
from fmn.trends.recorder import VoteRecorder
from fmn.trends.window import VoteWindow
from tests.support.redis_server import RedisServer

MAX_VOTES = 60


class Worker:
    """The components of one service worker that handle votes, on `histories`."""

    def __init__(self, output_directory, histories):
        self.histories = histories
        self.recorder = VoteRecorder(histories, TrendSettings(max_votes=MAX_VOTES), b"secret")
        self.window = VoteWindow(output_directory, histories.store, MAX_VOTES, 86_400)

    def post_events(self, *events):
        self.histories.write_events(events)
        self.recorder.enqueue_events(events, is_trusted=True)
        self.recorder.flush_votes()

    def read_votes(self):
        self.window.read_changes()
        self.window.delete_removed()
        return [vote for vote in self.window.votes.values() if vote.display_text]

    def read_queries(self):
        return [vote.display_text for vote in self.read_votes()]

    def read_stored_bytes(self):
        return b"".join(data for _, data in self.histories.store.read_votes(0, 1000))


@pytest.fixture
def workers(open_worker, output_directory):
    return [Worker(output_directory, open_worker()) for _ in range(2)]


def test_keystrokes_posted_to_any_worker_have_no_vote(workers):
    start = int(time.time()) // 60 * 60 - 59
    for index, query in enumerate(["t", "te", "ten", "tent"]):
        worker, event = workers[index % 2], Event(user="ann", time=start + index // 2, query=query)
        worker.histories.write_events([event])
        worker.recorder.enqueue_events([event], is_trusted=True)
        worker.recorder.flush_votes(min_age_seconds=3600)
    for worker in workers:
        worker.recorder.flush_votes()
    assert workers[0].read_queries() == ["tent"]


def test_flood_of_distinct_queries_is_bounded_and_evicts_no_trend(workers):
    workers[0].post_events(*(Event(user=f"fan{n}", query="tent") for n in range(6)))
    for numbers in batched(range(4 * MAX_VOTES), 40, strict=True):
        workers[0].post_events(*(Event(user=f"u{n}", query=f"q{n}") for n in numbers))
        assert len(workers[0].read_votes()) <= MAX_VOTES
    assert len(workers[0].histories.store.read_votes(0, 1000)) <= MAX_VOTES
    queries = workers[1].read_queries()
    assert queries == workers[0].read_queries()
    assert queries[:6] == ["tent"] * 6
    assert queries[-1] == f"q{4 * MAX_VOTES - 1}"


def test_store_keeps_the_latest_votes_if_no_worker_evicts(workers):
    store = workers[0].histories.store
    for votes in ([b"a", b"b"], [b"c", b"d"]):
        store.append_votes(votes, max_count=3)
    assert [data for _, data in store.read_votes(0, 10)] == [b"b", b"c", b"d"]


def test_repeated_event_is_one_vote_without_raw_ids(workers):
    event = Event(anonymous_id="cookie-7", address="203.0.113.9", query="tent")
    for _ in range(3):
        workers[0].post_events(event)
    assert workers[1].read_queries() == ["tent"]
    for private_text in ("cookie-7", "203.0.113.9", hash_user_key("203.0.113.9")[:16]):
        assert private_text.encode() not in workers[1].read_stored_bytes()


def test_erasure_removes_votes_from_every_worker_and_the_store(workers, output_directory):
    workers[0].post_events(Event(user="ann", query="secret"), Event(user="bob", query="tent"))
    assert workers[1].read_queries() == ["secret", "tent"]
    record_erasure(output_directory, hash_user_key("ann"), time.time())
    assert [worker.read_queries() for worker in workers] == [["tent"], ["tent"]]
    assert b"secret" not in workers[0].read_stored_bytes()
    workers[0].post_events(Event(user="ann", query="kayak"))
    assert workers[1].read_queries() == ["tent", "kayak"]


def test_bot_loses_the_votes_from_before_its_detection(workers):
    start = datetime.now(UTC) - timedelta(minutes=1)
    events = [Event(user="bot", query=f"q{n}", time=start + timedelta(0, n)) for n in range(50)]
    workers[0].post_events(Event(user="ann", query="tent"), *events[:10])
    assert len(workers[1].read_queries()) == 11
    workers[0].post_events(*events[10:])
    assert [worker.read_queries() for worker in workers] == [["tent"], ["tent"]]
    assert b"q1" not in workers[0].read_stored_bytes()


def test_device_votes_as_its_only_account(workers):
    for user, device in (("ann", "phone"), ("bob", "kiosk"), ("eve", "kiosk")):
        workers[0].post_events(Event(user=user, anonymous_id=device, query="login"))
    workers[1].post_events(*(Event(anonymous_id=id_, query="tent") for id_ in ("phone", "kiosk")))
    [vote] = [vote for vote in workers[0].read_votes() if vote.display_text == "tent"]
    assert hash_user_key("ann")[:16] in vote.ids


def test_votes_expire_by_their_storage_time(workers, advance_days):
    workers[0].post_events(Event(user="ann", query="tent", time=datetime(2011, 1, 1, tzinfo=UTC)))
    assert workers[1].read_queries() == ["tent"]
    advance_days(1.1)
    assert not workers[1].read_queries()
    assert not workers[1].read_stored_bytes()


def test_queued_votes_survive_a_restart_of_redis(output_directory, tmp_path):
    with (
        RedisServer(tmp_path) as server,
        closing(open_histories(output_directory, MemorySettings(url=server.url))) as histories,
    ):
        worker = Worker(output_directory, histories)
        worker.post_events(Event(user="ann", query="secret"), Event(user="bob", query="tent"))
        worker.read_votes()
        histories.store.publish_erasures({hash_user_key("ann"): time.time()})
        assert worker.read_queries() == ["tent"]
        server.kill()
        worker.recorder.enqueue_events([Event(user="bob", query="kayak")], is_trusted=True)
        with pytest.raises(HistoryUnavailableError):
            worker.recorder.flush_votes()
        server.start()
        worker.recorder.flush_votes()
        assert worker.read_queries() == ["tent", "kayak"]


def test_sqlite_format_2_gains_the_log_and_keeps_its_histories(output_directory):
    with closing(open_histories(output_directory, MemorySettings())) as histories:
        histories.write_events([Event(user="ann", query="tent")])
    with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as connection:
        connection.executescript("DROP TABLE votes; PRAGMA user_version = 2")
    with closing(open_histories(output_directory, MemorySettings())) as histories:
        worker = Worker(output_directory, histories)
        worker.post_events(Event(user="ann", query="kayak"))
        assert worker.read_queries() == ["kayak"]
        assert [event.query for event in histories.read_history("ann")] == ["tent", "kayak"]
