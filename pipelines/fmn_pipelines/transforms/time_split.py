"""Splits the searches by time, and checks that the training split has enough data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.safety.threshold import PrivacyThreshold
from fmn.settings import Settings
from fmn_pipelines.transforms.log_end import find_log_end

MIN_TRANSITIONS = 20
MIN_SHARED_QUERIES = 3
_SAMPLE_ROWS = 100_000
_BASE_VOTER_COUNT = 100_000


@dataclass(frozen=True)
class TimeSplit:
    """The boundaries of the training, validation and test splits, and the size of the log."""

    search_count: int
    session_count: int
    validation_from: datetime
    test_from: datetime
    last_time: datetime
    min_users: int
    insufficient_data_error: str | None
    """Why the training split is too small, or None if it is large enough."""


def compute_time_split(sessions: DataFrame, settings: Settings) -> TimeSplit:
    """Split the `sessions` table at the fractions in `settings.split`.

    The quantiles are exact to the second: it counts by hour, then by second within two hours.
    """
    epoch_seconds = F.unix_seconds("time")
    is_session_start, hour = (
        F.col("position") == 0,
        (epoch_seconds - epoch_seconds % 3600).alias("hour"),
    )
    last_time = find_log_end(sessions.where(F.col("next_query").isNull()))
    assert last_time is not None
    is_in_span = F.col("time") <= last_time
    counts = F.count_if(is_in_span), F.count("*"), F.count_if(is_session_start)
    hour_counts = sorted(sessions.groupBy(hour).agg(*counts).collect())
    span_search_count, search_count, session_count = (
        sum(row[index] for row in hour_counts) for index in (1, 2, 3)
    )
    split = settings.split
    quantiles = 1 - split.validation - split.test, 1 - split.test
    boundaries = [
        _locate_rank(hour_counts, int(round(span_search_count * quantile, 6)))
        for quantile in quantiles
    ]
    boundary_rows = sessions.where(hour.isin([start for start, _ in boundaries]))
    second_counts = sorted(boundary_rows.groupBy(epoch_seconds).count().collect())
    validation_from, test_from = (
        datetime.fromtimestamp(
            _locate_rank([row for row in second_counts if row[0] >= start], rank)[0], UTC
        )
        for start, rank in boundaries
    )
    voters = sessions.where(is_session_start & (F.col("session") == 0)).select("voter").distinct()
    # There are no more voters than sessions, so a small log needs no count of them.
    voter_count = voters.count() if session_count > _BASE_VOTER_COUNT else 0
    min_users = settings.privacy.min_users or get_default_min_users(voter_count)
    training_rows = sessions.where(F.col("time") < validation_from)
    insufficient_data_error = _check_training_size(training_rows.limit(_SAMPLE_ROWS), min_users)
    if insufficient_data_error and search_count > _SAMPLE_ROWS:
        insufficient_data_error = _check_training_size(training_rows, min_users)
    return TimeSplit(
        search_count,
        session_count,
        validation_from,
        test_from,
        last_time,
        min_users,
        insufficient_data_error,
    )


def get_default_min_users(voter_count: int) -> int:
    """Return 3, plus 1 for each doubling of `voter_count`: a busy site has more coincidences."""
    return 3 + math.ceil(math.log2(max(voter_count, _BASE_VOTER_COUNT) / _BASE_VOTER_COUNT))


def _locate_rank(counts: Sequence[Sequence[int]], rank: int) -> tuple[int, int]:
    """Return the start of the bucket of `counts` that contains `rank`, and the rank within it."""
    for start, count, *_ in counts:
        if rank < count:
            return start, rank
        rank -= count
    return counts[-1][0], counts[-1][1] - 1


def _check_training_size(training_rows: DataFrame, min_users: int) -> str | None:
    """Return why `training_rows` are too few under the threshold `min_users`, or None."""
    threshold = PrivacyThreshold(min_users)
    weight = F.array(*map(F.lit, threshold.weights))[F.max("vote_strength").cast("int")]
    votes = training_rows.groupBy("query", "voter").agg(
        F.count("next_query").alias("transitions"), weight.alias("weight")
    )
    queries = votes.groupBy("query").agg(
        F.sum("weight").alias("weight"), F.sum("transitions").alias("transitions")
    )
    transition_count, pool_size = queries.agg(
        F.sum("transitions"), F.count_if(F.col("weight") >= threshold.min_weight)
    ).collect()[0]
    if (transition_count or 0) >= MIN_TRANSITIONS and pool_size >= MIN_SHARED_QUERIES:
        return None
    return (
        f"Too little data to learn from. Training needs {MIN_TRANSITIONS} searches that are "
        f"followed by another in their session, and {MIN_SHARED_QUERIES} queries that {min_users} "
        f"or more users typed, or {threshold.min_weak_voters} without an account "
        "(privacy.min_users). The log's training split has "
        f"{transition_count or 0:,} and {pool_size:,}."
    )
