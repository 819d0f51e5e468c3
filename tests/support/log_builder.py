"""Builds event logs for the tests of sessionize."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq

START = datetime(2024, 3, 1, 0, 0, 1, tzinfo=UTC)
DAY_MINUTES = 1440


def get_time(minutes):
    """Return the time `minutes` after `START`."""
    return START + timedelta(minutes=minutes)


def build_line(minutes, query, user=None, **fields):
    """Return the JSON line of a search for `query`, `minutes` after `START`."""
    event = {"user": user, "time": get_time(minutes).isoformat(), "query": query, **fields}
    return json.dumps({name: value for name, value in event.items() if value is not None}) + "\n"


def build_background_lines(start_minutes=0, step_minutes=1):
    """Return 96 rows of 12 accounts, which are enough to learn from."""
    return [
        build_line(
            start_minutes + index // 8 * step_minutes + index % 8,
            "abcd"[index % 4],
            f"u{index // 8}",
        )
        for index in range(96)
    ]


def read_queries_by_user(output_directory):
    """Return each user's queries in the sessions table of `output_directory`."""
    queries = {}
    for row in pq.read_table(output_directory.sessions).to_pylist():
        queries.setdefault(row["user"], []).append(row["query"])
    return queries


def dump_tables(output_directory):
    """Return every value of every Parquet file as one string."""
    files = output_directory.root.rglob("*.parquet")
    return str([pq.ParquetFile(file).read().to_pylist() for file in files])
