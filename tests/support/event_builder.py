"""Builds search events for tests."""

from datetime import UTC, datetime, timedelta

from fmn.events.event import Event

START = datetime(2026, 3, 1, tzinfo=UTC)


def at_minute(minutes):
    """Return the time `minutes` after `START`."""
    return START + timedelta(minutes=minutes)


def build_event(query, at=0, user="u", **fields):
    """Return the search of `user` for `query`, `at` minutes after `START`."""
    return Event(user=user, time=at_minute(at), query=query, **fields)
