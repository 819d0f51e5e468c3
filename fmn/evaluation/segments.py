"""Defines the request segments by which evaluations and experiments are broken down."""

from enum import StrEnum


class Segment(StrEnum):
    """A subset of requests. The values are stored in manifests and exposure logs."""

    NEW_USER = "user: new"
    RETURNING_USER = "user: returning"
    SESSION_LENGTH_1 = "session length so far: 1"
    SESSION_LENGTH_2 = "session length so far: 2"
    SESSION_LENGTH_3_TO_4 = "session length so far: 3 to 4"
    SESSION_LENGTH_5_OR_MORE = "session length so far: 5 or more"
    HEAD_QUERY = "query: head (in the pool)"
    TAIL_QUERY = "query: tail"


def list_segments(position: int, is_returning: bool, is_in_pool: bool) -> list[str]:
    """Return a request's `Segment` by user, by session length and by query, in that order.

    `position` counts the session's earlier searches. `is_returning` is whether the user has an
    earlier session, and `is_in_pool` whether the pool holds the query.
    """
    return [
        Segment.RETURNING_USER if is_returning else Segment.NEW_USER,
        _get_length_segment(position + 1),
        Segment.HEAD_QUERY if is_in_pool else Segment.TAIL_QUERY,
    ]


def _get_length_segment(session_length: int) -> Segment:
    match session_length:
        case 1:
            return Segment.SESSION_LENGTH_1
        case 2:
            return Segment.SESSION_LENGTH_2
        case 3 | 4:
            return Segment.SESSION_LENGTH_3_TO_4
        case _:
            return Segment.SESSION_LENGTH_5_OR_MORE
