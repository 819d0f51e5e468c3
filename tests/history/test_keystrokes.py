"""Tests of keystroke runs that are posted to a history, on each store."""

import pytest

from fmn.history.user_record import History
from fmn.settings.ingestion import SessionSettings
from tests.history.search_builder import get_queries, make_search, read_record


def make_keystrokes(query, offset_seconds):
    return [make_search(query[:n], offset_seconds + n / 4) for n in range(1, len(query) + 1)]


@pytest.mark.parametrize("is_batched", [False, True])
def test_write_events_stores_and_counts_each_keystroke_run_once(open_worker, is_batched):
    histories, limits = open_worker(), SessionSettings(max_per_minute=4)
    events = make_keystrokes("steel rake head", 1) + make_keystrokes("hoe", 20)
    events.append(make_search("hoe handle", 30))
    for batch in [events, events] if is_batched else ([event] for event in events):
        histories.write_events(batch, limits)
    assert get_queries(histories) == ["steel rake head", "hoe", "hoe handle"]
    assert len(History(read_record(histories)).header.search_times) == 3


def test_write_events_continues_run_after_its_keystrokes_were_removed(open_worker):
    histories = open_worker()
    for offset_seconds, query in enumerate(["ra", "rake for", "rake for leaves"], 1):
        histories.write_events([make_search(query, offset_seconds)])
    assert get_queries(histories) == ["rake for leaves"]


def test_write_events_drops_late_keystroke_unless_it_has_click(open_worker):
    histories = open_worker()
    for event in make_search("carpet", 3), make_search("ca", 1), make_search("car", 2, clicks="x"):
        histories.write_events([event])
    assert get_queries(histories) == ["car", "carpet"]
