"""Detects users whose search rate or row count exceeds what a person can produce.

Rows are first counted with sums, which each task pre-aggregates, so a user with very many rows
causes no skew. Only the busy days of the remaining users are shuffled.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn.settings.ingestion import SessionSettings
from fmn_pipelines.spark.arrow_batches import chunk_by_key
from fmn_pipelines.spark.arrow_ops import argsort_rows, mark_run_starts, to_microseconds
from fmn_pipelines.transforms.keystrokes import build_click_flag, drop_keystrokes

_SECONDS_PER_DAY = 86_400


class BotDetection(NamedTuple):
    """The number of distinct users, and the user keys of the bots among them."""

    user_count: int
    bots: list[str]


def detect_bots(rows: DataFrame, settings: SessionSettings) -> BotDetection:
    """Apply the limits in `settings` to the users of `rows`, ignoring rows that have a `reason`."""
    is_accepted = F.col("reason").isNull()
    row_counts = rows.groupBy("user").agg(F.count_if(is_accepted).alias("rows"))
    exceeds_max_rows = F.col("rows") > settings.max_rows
    user_count, high_volume_users = row_counts.agg(
        F.count("user"), F.collect_list(F.when(exceeds_max_rows, F.col("user")))
    ).collect()[0]
    remaining_rows = rows.where(is_accepted)
    if high_volume_users:
        excluded_users = broadcast_users(rows.sparkSession, high_volume_users)
        remaining_rows = remaining_rows.join(excluded_users, "user", "left_anti")
    rate_violators = {row.user for row in _find_rate_violators(remaining_rows, settings).collect()}
    return BotDetection(user_count, high_volume_users + sorted(rate_violators))


def broadcast_users(spark: SparkSession, users: list[str]) -> DataFrame:
    """Return `users` as a DataFrame with the column `user`, for a broadcast join."""
    return F.broadcast(spark.createDataFrame(pa.table({"user": pa.array(users, pa.string())})))


def _find_rate_violators(rows: DataFrame, settings: SessionSettings) -> DataFrame:
    """Return each `user` over a rate limit, at least once."""
    # Few user-days have enough rows to exceed a limit, and an integer key is fast to group by.
    day = F.floor(F.unix_seconds("time") / _SECONDS_PER_DAY)
    rows = rows.withColumn("user_day", F.xxhash64("user", day))
    min_limit = min(settings.max_per_minute, settings.max_per_hour, settings.max_per_day)
    busy_days = rows.groupBy("user_day").count().where(F.col("count") > min_limit)
    busy_rows = rows.join(F.broadcast(busy_days), "user_day", "left_semi").select(
        "user_day", "user", "time", "query", build_click_flag()
    )
    violators = chunk_by_key(busy_rows, "user_day").map(
        partial(_select_rate_violators, settings=settings)
    )
    return violators.to_dataframe({"user": pa.string()})


def _select_rate_violators(rows: pa.Table, settings: SessionSettings) -> pa.Table:
    """Return the users of `rows`, which hold whole user-days, whose searches exceed a rate limit.

    Keystrokes are not searches, and rows with equal time and query are one search.
    """
    rows = drop_keystrokes(rows.take(argsort_rows(rows.select(["user_day", "time", "query"]))))
    searches = rows.filter(mark_run_starts(rows["user_day"], rows["time"], rows["query"]))
    microseconds, is_user_start = (
        to_microseconds(searches["time"]),
        mark_run_starts(searches["user"]),
    )
    # A log with dates but no times puts all of a day's searches at one instant, so searches exactly
    # on a quarter of an hour count only towards the daily limit.
    has_time = microseconds % (900 * 10**6) != 0
    is_violator = np.zeros(len(searches), bool)
    for bucket_seconds, limit, is_counted in (
        (60, settings.max_per_minute, has_time),
        (3600, settings.max_per_hour, has_time),
        (_SECONDS_PER_DAY, settings.max_per_day, np.ones_like(has_time)),
    ):
        buckets = pa.array(microseconds // (bucket_seconds * 10**6))
        start_indices = np.flatnonzero(is_user_start | mark_run_starts(buckets))
        is_violator[start_indices] |= np.add.reduceat(is_counted, start_indices) > limit
    return pa.table({"user": searches["user"].filter(is_violator).unique()})
