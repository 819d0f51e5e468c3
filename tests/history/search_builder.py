"""Builds events and inspects histories."""

from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.history.store import hash_user_key
from fmn.history.user_record import History

BASE_TIMESTAMP = 1_147_910_400  # 2006-05-18T00:00:00Z
DAY_SECONDS = 86_400
DEVICE_KEY = resolve_user_key(None, "cookie")


def make_search(query, offset_seconds=0, user="ann", clicks=(), **fields):
    results = [{"id": click, "clicked": True} for click in clicks]
    return Event(
        user=user,
        time=BASE_TIMESTAMP + offset_seconds,
        query=query,
        **{"results": results} | fields,
    )


def get_queries(histories, user_key="ann"):
    """Also checks that the cached snapshot, which lists read, agrees with the store."""
    queries = [search.query for search in histories.read_snapshot(user_key)]
    assert queries == [event.query for event in histories.read_history(user_key)]
    return queries


def read_record(histories, user_key="ann"):
    return histories.store.read_records([hash_user_key(user_key)])[0]


def count_stored_entries(histories, user_key="ann"):
    return len(History(read_record(histories, user_key)).entries)
