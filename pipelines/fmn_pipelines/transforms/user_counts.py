"""Counts distinct voters. Each voter has one vote, weighted by its `vote_strength`."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn.safety.threshold import PrivacyThreshold as PrivacyThreshold
from fmn.typing import IntArray
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import (
    append_constant_column,
    dictionary_encode,
    encode_rows,
    mark_run_starts,
)
from fmn_pipelines.spark.arrow_shuffle import sum_by_key
from fmn_schemas.candidates import HELD_OUT, LATEST
from fmn_schemas.sessions import LogSummary

_SNAPSHOTS = LATEST, HELD_OUT


def require_contiguous_voters(searches: ArrowChunks) -> None:
    """Raise `UserError` unless each voter's `searches` are contiguous in one file.

    Distinct voters are counted per chunk and then summed, so a voter in two chunks would count
    twice towards the privacy threshold. Every stage that sums such counts must call this first.
    """
    run_starts = searches.map(
        lambda rows: rows.filter(mark_run_starts(rows["voter"]))
    ).to_dataframe({"voter": pa.int64()})
    if not run_starts.groupBy("voter").count().where(F.col("count") > 1).isEmpty():
        raise UserError(
            "The files of the sessions table were rewritten, and a voter's rows are no longer "
            "contiguous in one file. Run jobs/sessionize.py again."
        )


def count_votes(
    searches: ArrowChunks,
    keys: Sequence[str],
    extract_occurrences: Callable[[pa.Table], pa.Table],
    summary: LogSummary,
    flags: Sequence[str] = (),
    chunk_key: str | None = None,
    is_shared: bool = True,
) -> ArrowChunks:
    """Return `snapshot`, the `keys`, their voters as `users`, and the sum of their `weight`.

    `extract_occurrences` maps a chunk of `searches` to the `keys`, `voter`, `weight` and `time` of
    each occurrence. For each of its Boolean columns `flags`, FLAG_users counts the voters of the
    occurrences where it is true. The chunks' counts are summed: see `require_contiguous_voters`.
    If `is_shared`, only the rows that pass `summary.min_users` are returned. `chunk_key` is as for
    `sum_by_key`.
    """
    threshold = PrivacyThreshold(summary.min_users)
    min_weight = threshold.min_weight if is_shared else 1

    def count_chunk(rows: pa.Table) -> pa.Table:
        return _count_occurrences(
            extract_occurrences(add_vote_weights(rows, threshold)),
            keys,
            flags,
            summary.validation_from,
        )

    def split_snapshots(counts: pa.Table) -> pa.Table:
        names, tables = ["weight", "users", *(f"{flag}_users" for flag in flags)], []
        for snapshot in _SNAPSHOTS:
            rows = counts.select([*keys, *(f"{snapshot}_{name}" for name in names)])
            rows = rows.rename_columns([*keys, *names])
            rows = rows.filter(pc.greater_equal(rows["weight"], min_weight))
            tables.append(append_constant_column(rows, "snapshot", snapshot))
        return pa.concat_tables(tables)

    sums = sum_by_key(searches.map(count_chunk), keys, summary.searches, chunk_key)
    return sums.map(split_snapshots)


def describe_counts(keys: Sequence[str]) -> dict[str, pa.DataType]:
    """Return the column types of `count_votes` for `keys` and no flags."""
    texts, counts = ["snapshot", *keys], ["users", "weight"]
    return dict.fromkeys(texts, pa.string()) | dict.fromkeys(counts, pa.int64())


def _count_occurrences(
    occurrences: pa.Table, keys: Sequence[str], flags: Sequence[str], validation_from: datetime
) -> pa.Table:
    """Count each voter of each of `keys` once, with their highest weight, in each snapshot."""
    key_columns = occurrences.select(keys)
    pairs = encode_rows(key_columns) << 32 | np.asarray(occurrences["voter"])
    pairs = pairs[order := pairs.argsort()]
    vote_starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    key_starts = np.flatnonzero(np.diff(pairs[vote_starts] >> 32, prepend=-1))

    def sum_votes(votes: np.ndarray) -> IntArray:
        return np.add.reduceat(votes, key_starts, dtype=np.int32)

    weights = np.asarray(occurrences["weight"], np.int32)[order]
    is_training = np.asarray(pc.less(occurrences["time"], validation_from))[order]
    masks = {flag: np.asarray(occurrences[flag].fill_null(False))[order] for flag in flags}
    counts = key_columns.take(order[vote_starts[key_starts]])
    for snapshot, included in ((LATEST, weights), (HELD_OUT, weights * is_training)):
        votes = np.maximum.reduceat(included, vote_starts)
        columns = {"weight": sum_votes(votes), "users": sum_votes(votes > 0)}
        for flag, mask in masks.items():
            has_flag = np.logical_or.reduceat(mask & (included > 0), vote_starts)
            columns[f"{flag}_users"] = sum_votes(has_flag)
        for name, values in columns.items():
            counts = counts.append_column(f"{snapshot}_{name}", [values])
    return counts


def filter_by_threshold(counts: DataFrame, min_users: int) -> DataFrame:
    """Return the rows of `counts` whose `weight` passes `min_users`, without that column."""
    return counts.where(F.col("weight") >= PrivacyThreshold(min_users).min_weight).drop("weight")


def add_vote_weights(rows: pa.Table, threshold: PrivacyThreshold) -> pa.Table:
    """Add each row's `weight` under `threshold`, and drop the `rows` that have none."""
    weights = np.array(threshold.weights)[np.asarray(rows["vote_strength"])]
    voters = dictionary_encode(rows["voter"])
    rows = rows.drop_columns(["user", "voter"]).append_column("voter", voters)
    rows = rows.append_column("weight", pa.array(weights))
    return rows if weights.all() else rows.filter(weights > 0)


def explode_lists(rows: pa.Table, time_column: str, **lists: pa.ListArray) -> pa.Table:
    """Return a row per item of the equally long `lists`, with its parent's index as `row`.

    Each has the `voter` and `weight` of its parent in `rows`, and its `time_column` as `time`.
    """
    parent_indices = np.asarray(next(iter(lists.values())).value_parent_indices())
    items = {name: list_array.flatten() for name, list_array in lists.items()}
    votes = {name: rows[name].take(parent_indices) for name in ("voter", "weight")}
    return pa.table(
        votes | {"time": rows[time_column].take(parent_indices), "row": parent_indices} | items
    )
