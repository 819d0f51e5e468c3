"""Turns a run's real searches into the keystrokes of many users who type at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

from fmn.events.event import Event
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.storage.output_layout import OutputLayout
from fmn.text.pinyin import spell_query

MAX_PREFIX_LENGTH = 12
_KEYSTROKE_INTERVAL = timedelta(seconds=0.3)
_CONCURRENT_USERS = 100
_ROUND_COUNT, _MIN_HISTORY_LENGTH = 4, 10


class Keystroke(NamedTuple):
    """`user` has typed `prefix` at `time`."""

    user: str
    prefix: str
    time: datetime


@dataclass(frozen=True)
class TypingWorkload:
    """The users' earlier searches in `histories`, and their last ones in `waves`, in order.

    Each wave holds one search of each of up to 100 users.
    """

    histories: list[Event]
    waves: list[Sequence[Event]]

    @classmethod
    def read(cls, output_directory: Path, user_count: int) -> Self:
        """Read up to `user_count` returning users from the sessions table of `output_directory`."""
        users = []
        for rows in read_rows_by_user(OutputLayout(output_directory).sessions):
            if len(rows) >= _MIN_HISTORY_LENGTH + _ROUND_COUNT and len(users) < user_count:
                users.append(list(map(parse_event_row, rows)))
        if len(users) < _CONCURRENT_USERS:
            raise SystemExit(f"The log of {output_directory} has too few returning users.")
        rounds = zip(*(events[-_ROUND_COUNT:] for events in users), strict=True)
        return cls(
            [event for events in users for event in events[:-_ROUND_COUNT]],
            [wave for row in rounds for wave in batched(row, _CONCURRENT_USERS, strict=False)],
        )


def list_keystrokes(wave: Sequence[Event]) -> Iterator[Keystroke]:
    """Yield the first 12 keystrokes of each search in `wave`, with the users interleaved."""
    typed_texts = [spell_query(search.query)[:MAX_PREFIX_LENGTH] for search in wave]
    for length in range(1, MAX_PREFIX_LENGTH + 1):
        for search, typed in zip(wave, typed_texts, strict=True):
            if length <= len(typed):
                time = search.time - (len(typed) + 1 - length) * _KEYSTROKE_INTERVAL
                yield Keystroke(search.user, typed[:length], time)
