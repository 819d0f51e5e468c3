"""Finds the end time of a log, ignoring the outlying times of a few voters."""

from datetime import UTC, datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_MIN_TOLERANCE = timedelta(days=1)
_MAX_SAMPLED_VOTERS = 100_000


def find_log_end(rows: DataFrame) -> datetime | None:
    """Return the latest `time` of `rows` that is no outlier, or None if there are no rows.

    The reference is the time that 1% of the `voter` values, and at least 3, reach. A row may be
    later than that by a day, or by more in a log where voters are days apart.
    """
    microseconds = F.unix_micros("time")
    last_times = (
        rows.groupBy("voter")
        .agg(F.max("time").alias("time"))
        .orderBy(F.desc("time"))
        .limit(_MAX_SAMPLED_VOTERS)
        .toArrow()["time"]
        .sort("descending")
    )
    if not len(last_times):
        return None
    end: datetime = last_times[0].as_py().astimezone(UTC)
    quorum = max(3, len(last_times) // 100)
    if len(last_times) < 2 * quorum:
        return end
    reference_time, earlier_time = (last_times[rank - 1].as_py() for rank in (quorum, 2 * quorum))
    limit = reference_time + max(_MIN_TOLERANCE, 3 * (reference_time - earlier_time))
    if end <= limit:
        return end
    (end_microseconds,) = rows.where(F.col("time") <= limit).agg(F.max(microseconds)).collect()[0]
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=end_microseconds)
