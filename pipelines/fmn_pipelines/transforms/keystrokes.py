"""Applies the keystroke rule of `fmn.events.keystrokes` to Arrow tables."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn.events.keystrokes import MAX_KEYSTROKE_GAP_SECONDS, TypedQuery, find_keystrokes
from fmn_pipelines.spark.arrow_ops import mark_run_starts, to_microseconds


def build_click_flag() -> Column:
    """Return the column `has_click` of cleaned rows, which `drop_keystrokes` needs."""
    has_click = (
        F.col("converted")
        | F.array_contains("results.clicked", True)
        | F.array_contains("suggestions.clicked", True)
    )
    return has_click.eqNullSafe(True).alias("has_click")


def drop_keystrokes(rows: pa.Table) -> pa.Table:
    """Remove the keystrokes from `rows`, in which each user's rows are contiguous and by time."""
    seconds = to_microseconds(rows["time"]) / 1e6
    is_burst_start = mark_run_starts(rows["user"])
    is_burst_start[1:] |= np.diff(seconds) > MAX_KEYSTROKE_GAP_SECONDS
    # Only bursts with several queries, which most logs hardly have, become Python objects.
    burst_indices = is_burst_start.cumsum()
    is_query_change = mark_run_starts(rows["query"]) & ~is_burst_start
    indices = np.flatnonzero(np.isin(burst_indices, burst_indices[is_query_change]))
    columns = (rows[name].take(indices).to_pylist() for name in ("query", "has_click"))
    searches = list(map(TypedQuery, seconds[indices].tolist(), *columns, strict=True))
    is_keystroke = np.zeros(len(rows), bool)
    for start, stop in pairwise([*np.flatnonzero(is_burst_start[indices]), len(indices)]):
        if keystrokes := find_keystrokes(burst := searches[start:stop]):
            is_keystroke[indices[start:stop]] = [search in keystrokes for search in burst]
    return rows.filter(~is_keystroke) if is_keystroke.any() else rows
