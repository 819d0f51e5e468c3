"""Tests session splitting, bot detection and the default privacy threshold."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from fmn.settings.ingestion import SessionSettings
from fmn_pipelines.readers.base_parser import RESULTS_TYPE
from fmn_pipelines.transforms.bots import detect_bots
from fmn_pipelines.transforms.sessions import split_sessions
from fmn_pipelines.transforms.time_split import get_default_min_users
from fmn_schemas.sessions import SESSIONS

START = datetime(2024, 3, 1, tzinfo=UTC)
NULL_COLUMN_TYPES = {
    "results": RESULTS_TYPE,
    "suggestions": "array<struct<key: string, text: string, clicked: boolean>>",
    "profile": "array<struct<key: string, value: string>>",
    "vote_strength": "byte",
    **{"rank": "int", "result_count": "long", "converted": "boolean", "block": "long"},
    **dict.fromkeys(["request_id", "scope", "file", "reason"], "string"),
}


def build_rows(spark, rows):
    """Build accepted rows from `rows` of `(user, seconds, query)`."""
    values = [
        (user, START + timedelta(seconds=seconds), query, query, index)
        for index, (user, seconds, query) in enumerate(rows)
    ]
    frame = spark.createDataFrame(values, ["user", "time", "query", "text", "index"])
    frame = frame.withColumn("voter", F.xxhash64("user") % 3)
    return frame.withColumns(
        {name: F.lit(None).cast(data_type) for name, data_type in NULL_COLUMN_TYPES.items()}
    )


def collect_sessions(frame, **options):
    columns = "user", "session", "position", "session_length", "query", "next_query"
    sessions = split_sessions(frame, 30, **options).to_dataframe(SESSIONS.arrow_schema)
    return sorted(map(tuple, sessions.select(*columns).collect()))


def test_split_sessions_ends_session_after_gap_is_exceeded(spark):
    # The click at 1,000 keeps the session alive until 2,800.
    rows = [("u", 0, "a"), ("u", 1000, "a"), ("u", 2800, "b"), ("u", 4601, "b"), ("v", 1, "b")]
    assert collect_sessions(build_rows(spark, rows)) == [
        ("u", 0, 0, 2, "a", "b"),
        ("u", 0, 1, 2, "b", None),
        ("u", 1, 0, 1, "b", None),
        ("v", 0, 0, 1, "b", None),
    ]


def test_split_sessions_in_file_order_orders_equal_times_by_position(spark):
    rows = build_rows(spark, [("u", 0, "z"), ("u", 0, "a"), ("u", 0, "z")])
    assert [row[4] for row in collect_sessions(rows, in_file_order=True)] == ["z", "a"]


def split_sequentially(rows):
    sessions, last_times = {}, {}
    for user, second, query in sorted(rows):
        user_sessions = sessions.setdefault(user, [])
        if not user_sessions or second - last_times[user] > 1800:
            user_sessions.append([])
        if user_sessions[-1][-1:] != [query]:
            user_sessions[-1].append(query)
        last_times[user] = second
    return [
        (user, session_index, position, len(queries), query, [*queries, None][position + 1])
        for user, user_sessions in sessions.items()
        for session_index, queries in enumerate(user_sessions)
        for position, query in enumerate(queries)
    ]


SECONDS = st.builds(lambda n, jitter: 900 * n + jitter, st.integers(0, 12), st.integers(0, 1))
ROW = st.tuples(st.sampled_from("uvwxyz"), SECONDS, st.sampled_from("abc"))


@settings(max_examples=6)
@given(st.lists(ROW, min_size=60, max_size=120), st.integers(1, 3))
def test_split_sessions_equals_sequential_reference_for_any_order_and_partitioning(
    spark, rows, partitions
):
    assert collect_sessions(build_rows(spark, rows).repartition(partitions)) == split_sequentially(
        rows
    )


def test_detect_bots_flags_users_only_above_each_limit(spark):
    limits = SessionSettings(max_per_minute=3, max_per_hour=5, max_per_day=7, max_rows=9)
    rows = []
    for name, limit, step in [
        ("minute", 3, 1),
        ("hour", 5, 60),
        ("day", 7, 3600),
        ("all", 9, 86400),
    ]:
        rows += [(f"{name} at the limit", 1 + n * step, "a") for n in range(limit)]
        rows += [(name, 1 + n * step, "a") for n in range(limit + 1)]
    rows += [("clicks a lot", 1, "a")] * 9 + [("dates only", 0, query) for query in "abcdefg"]
    user_count, bots = detect_bots(build_rows(spark, rows), limits)
    assert (user_count, sorted(bots)) == (10, ["all", "day", "hour", "minute"])


def test_keystrokes_are_dropped_from_sessions_and_do_not_count_towards_bot_limits(spark):
    query = "a long query typed one character at a time by a fast typist"
    rows = [("typist", 1 + n / 5, query[:n].strip()) for n in range(1, len(query) + 1)]
    rows += [("typist", 30, "lamp"), ("typist", 31, "lamps"), ("typist", 31, "lamps")]
    rows += [("bot", 1 + n / 5, f"query {n:02}") for n in range(41)]
    frame = build_rows(spark, rows).withColumn("converted", F.col("query") == "lamp")
    assert detect_bots(frame, SessionSettings()).bots == ["bot"]
    queries = [row[4] for row in collect_sessions(frame) if row[0] == "typist"]
    assert queries == [query, "lamp", "lamps"]


def test_get_default_min_users_rises_with_voter_count():
    voter_counts = [0, 100_000, 100_001, 200_001, 1_000_000]
    assert list(map(get_default_min_users, voter_counts)) == [3, 3, 4, 5, 7]
