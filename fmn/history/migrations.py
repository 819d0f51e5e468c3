"""Migrates stores of format version 1, which held a set of event JSON for each user."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.history.redaction import redact_event
from fmn.history.store import RecordTable, hash_user_key
from fmn.history.user_record import History


def migrate_user(entries: Mapping[bytes, float], table: RecordTable, max_events: int) -> None:
    """Merge one user's version 1 `entries`, from JSON to storage time, into `table`.

    The id is resolved again, so `1042.0` joins `1042` and a placeholder's history is dropped.
    Repeating the call changes nothing.
    """
    events = defaultdict(list)
    for event_json, stored_at in sorted(entries.items(), key=itemgetter(1)):
        event = redact_event(Event.model_validate_json(event_json))
        if user_key := resolve_user_key(event.user):
            events[hash_user_key(user_key)].append((event, stored_at))
    for user_digest, user_events in events.items():
        is_committed = False
        while not is_committed:
            history = History(*table.read_records([user_digest]))
            for event, stored_at in user_events:
                history.add_event(event, stored_at)
            history.trim_entries(max_events)
            is_committed = table.commit_changes([history.build_change(user_digest)])


def migrate_sqlite(connection: sqlite3.Connection, table: RecordTable, max_events: int) -> None:
    """Move the version 1 tables of `connection` into `table`, which uses the same transaction."""
    for (user_digest,) in connection.execute("SELECT user FROM users"):
        rows = connection.execute("SELECT event, stored FROM entries WHERE user = ?", [user_digest])
        migrate_user(dict(rows), table, max_events)
    connection.execute("DROP TABLE entries")
    connection.execute("DROP TABLE users")


def migrate_redis(client: Any, table: RecordTable, max_events: int) -> None:
    """Move the version 1 keys of the Redis `client` into `table`, user by user."""
    for key in client.scan_iter("fmn:entries:*", count=1000):
        migrate_user(dict(client.zrange(key, 0, -1, withscores=True)), table, max_events)
        client.delete(key, key.replace(b":entries:", b":version:"))
