"""Sorts each user's rows, drops the keystrokes, and splits the rest into searches and sessions."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.events.session_gap import SessionGap
from fmn.typing import BoolArray, IntArray
from fmn_pipelines.spark.arrow_batches import ArrowChunks, chunk_by_key
from fmn_pipelines.spark.arrow_ops import (
    argsort_rows,
    combine_chunks,
    mark_run_starts,
    to_microseconds,
)
from fmn_pipelines.transforms import event_merge
from fmn_pipelines.transforms.keystrokes import build_click_flag, drop_keystrokes
from fmn_schemas.sessions import SESSIONS

_POSITION_COLUMNS = ("file", "block", "index")


def split_sessions(rows: DataFrame, gap_minutes: float, in_file_order: bool = False) -> ArrowChunks:
    """Convert the accepted `rows` to the sessions table. A session ends after `gap_minutes` idle.

    Queries with equal times are ordered by their text, so that the order of files and rows has no
    effect. Where times are too coarse for that, `in_file_order` orders them by file position.
    """
    selected_rows = rows.select(
        *event_merge.SCALAR_REDUCERS,
        *event_merge.LIST_REDUCERS,
        "rank",
        build_click_flag(),
        *(_POSITION_COLUMNS if in_file_order else ()),
    )
    # Most texts equal their normalised query, and null makes the shuffle smaller.
    selected_rows = selected_rows.withColumn("text", F.nullif("text", "query"))
    return chunk_by_key(selected_rows, "voter").map(
        partial(build_session_rows, gap_minutes=gap_minutes)
    )


def build_session_rows(rows: pa.Table, gap_minutes: float) -> pa.Table:
    """Convert all `rows` of some users, in any order, to rows of the sessions table."""
    display_texts = pc.coalesce(rows["text"], rows["query"])
    rows = rows.drop_columns("text").append_column("text", display_texts)
    rows = drop_keystrokes(rows.take(_compute_row_order(rows)))
    is_user_start = mark_run_starts(rows["user"])
    is_session_start = is_user_start | SessionGap(gap_minutes).ends_session(
        np.diff(to_microseconds(rows["time"]), prepend=0) / 1e6
    )
    is_search_start = is_session_start | mark_run_starts(rows["query"])
    is_search_start |= _mark_scope_changes(rows["scope"], is_search_start)
    searches = event_merge.merge_search_rows(rows, is_search_start)

    is_first_of_session, is_first_of_user = (
        is_session_start[is_search_start],
        is_user_start[is_search_start],
    )
    session_indices, indices = is_first_of_session.cumsum() - 1, np.arange(len(is_first_of_session))
    is_successor = ~is_first_of_session & mark_run_starts(searches["query"])
    next_indices = pa.array(indices + 1, mask=np.append(~is_successor[1:], True))
    columns = {
        "session": session_indices
        - session_indices[is_first_of_user][is_first_of_user.cumsum() - 1],
        "position": indices - indices[is_first_of_session][session_indices],
        "session_length": np.bincount(session_indices)[session_indices],
        "next_query": searches["query"].take(next_indices),
        "next_time": searches["time"].take(next_indices),
    }
    return pa.table(searches | columns, SESSIONS.arrow_schema)


def _mark_scope_changes(scopes: pa.ChunkedArray, is_run_start: BoolArray) -> BoolArray:
    """Mark the rows that repeat their run's query in another scope. Null `scopes` change none."""
    indices = np.flatnonzero(scopes.is_valid())
    is_change = np.zeros(len(scopes), bool)
    is_first_of_run = mark_run_starts(pa.array(is_run_start.cumsum()[indices]))
    is_change[indices] = mark_run_starts(scopes.take(indices)) & ~is_first_of_run
    return is_change


def _compute_row_order(rows: pa.Table) -> IntArray:
    """Return the indices that sort `rows` by voter, user and time."""
    users = combine_chunks(rows["user"]).dictionary_encode()
    user_ranks = pc.rank(users.dictionary).take(users.indices)
    keys = {"voter": rows["voter"], "user": user_ranks, "time": rows["time"]}
    if "index" in rows.column_names:
        # An update stays adjacent to its event, at the position of the event's first row.
        positions = argsort_rows(rows.select(_POSITION_COLUMNS)).argsort()
        order = argsort_rows(pa.table({**keys, "query": rows["query"], "file_position": positions}))
        is_event_start = mark_run_starts(
            *rows.select(["user", "time", "query"]).take(order).columns
        )
        positions[order] = positions[order[is_event_start]][is_event_start.cumsum() - 1]
        keys["file_position"] = positions
    return argsort_rows(
        pa.table(keys | {name: rows[name] for name in ("query", "scope", "text", "request_id")})
    )
