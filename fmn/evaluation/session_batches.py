"""Streams the sessions table as Arrow batches, for counts over a log of any size."""

import math
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fmn.events.session_reader import has_outdated_keys, migrate_search_keys
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset, stream_parquet_file

_BATCH_SIZE = 1 << 17
_MIGRATION_COLUMNS = ("text", "query", "next_query", "next_time")


def iter_user_batches(
    sessions: StoragePath, columns: list[str], max_rows: float = math.inf
) -> Iterator[pa.Table]:
    """Yield `user` and the `columns` of the table `sessions`, with each user in only one batch.

    It stops after the batch that reaches `max_rows`. Users are in hash order, so that is a sample.
    """
    columns, row_count = ["user", *columns], 0
    needs_migration = has_outdated_keys(sessions)
    stored_columns = list({*columns, *_MIGRATION_COLUMNS}) if needs_migration else columns
    for rows in _read_user_batches(sessions, stored_columns):
        yield (migrate_search_keys(rows) if needs_migration else rows).select(columns)
        if (row_count := row_count + len(rows)) >= max_rows:
            return


def count_users(rows: pa.Table, keys: list[str]) -> pa.Table:
    """Return the distinct `keys` of `rows`, with their count of distinct users as `users`."""
    counts = rows.group_by(keys, use_threads=False).aggregate([("user", "count_distinct")])
    return counts.rename_columns({"user_count_distinct": "users"})


def _read_user_batches(sessions: StoragePath, columns: list[str]) -> Iterator[pa.Table]:
    dataset = open_dataset(sessions)
    for path in dataset.files:
        with stream_parquet_file(path, dataset.filesystem) as file:
            last_user_rows: list[pa.Table] = []
            for batch in file.iter_batches(_BATCH_SIZE, columns=columns):
                rows = pa.concat_tables([*last_user_rows, pa.table(batch)])
                split_index = pc.index(rows["user"], rows["user"][-1]).as_py()
                last_user_rows = [rows[split_index:]]
                if split_index:
                    yield rows[:split_index]
            yield from last_user_rows
