"""Reads real users with long histories, whose searches become the timed requests."""

from itertools import islice
from pathlib import Path

from fmn.events.event import Event
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.storage.output_layout import OutputLayout

HISTORY_LENGTH = 200


def read_returning_users(
    output_directory: Path, user_count: int, extra_event_count: int
) -> list[list[Event]]:
    """Return the first `HISTORY_LENGTH + extra_event_count` events of up to `user_count` users."""
    event_count = HISTORY_LENGTH + extra_event_count
    long_histories = (
        rows
        for rows in read_rows_by_user(OutputLayout(output_directory).sessions)
        if len(rows) >= event_count
    )
    histories = [
        list(map(parse_event_row, rows[:event_count]))
        for rows in islice(long_histories, user_count)
    ]
    if len(histories) < 2:
        raise SystemExit(
            f"The log of {output_directory} has too few users with {event_count} searches."
        )
    return histories
