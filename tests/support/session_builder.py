"""Builds rows of the sessions table, without running sessionize."""

from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq

from fmn import text
from fmn_schemas.sessions import ACCOUNT_VOTE, SESSIONS, LogSummary
from tests.support.event_builder import at_minute

VALIDATION_FROM, TEST_FROM, END = 1000, 2000, 3000


def build_session(user, start, *searches, number=0, voter=None, strength=ACCOUNT_VOTE):
    """Yield the rows of `searches` by `user`, one per minute from minute `start`.

    Each search is its text, or a pair of its text and other columns.
    """
    searches = [(search, {}) if isinstance(search, str) else search for search in searches]
    for index, (raw_query, columns) in enumerate(searches):
        is_last = index + 1 == len(searches)
        yield {
            "user": user,
            "voter": crc32((voter or user).encode()),
            "vote_strength": strength,
            "session": number,
            "position": index,
            "session_length": len(searches),
            "time": at_minute(start + index),
            "query": text.normalize_query(raw_query),
            "text": raw_query,
            "next_query": None if is_last else text.normalize_query(searches[index + 1][0]),
            "next_time": None if is_last else at_minute(start + index + 1),
            "results": [],
            "converted": False,
            "suggestions": [],
            "profile": [],
        } | columns


def build_sessions_table(*sessions):
    """Return the rows of `sessions` as an Arrow table."""
    return pa.Table.from_pylist(
        [row for session in sessions for row in session], SESSIONS.arrow_schema
    )


def write_sessions(directory, *sessions):
    """Write the rows of `sessions` as a table in `directory`, and return `directory`."""
    pq.write_table(build_sessions_table(*sessions), directory / "rows.parquet")
    return directory


LOG = LogSummary.model_construct(
    searches=100_000,
    validation_from=at_minute(VALIDATION_FROM),
    test_from=at_minute(TEST_FROM),
    last_time=at_minute(END),
    min_users=3,
)
