"""Decides which anonymous rows of a device join the account that logs in on it.

A login is a row with both an account and a device. Only a device's first account receives rows:
those up to its last login before any other account's first.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from fmn_schemas.cleaned import PAST_LOGINS


def get_time_or_epoch() -> Column:
    """Return `time`, or the epoch where it is unreadable, since it may precede any other row."""
    return F.coalesce("time", F.timestamp_seconds(F.lit(0)))


def is_anonymous_row() -> Column:
    """Test whether a row with the columns of `add_user_keys` has a device and no account."""
    return F.col("account_key").isNull() & F.col("device_key").isNotNull()


def find_logins(keyed_lines: DataFrame, past_logins: DataFrame | None) -> DataFrame:
    """Return the logins of `keyed_lines` (see `add_user_keys`) and `past_logins`.

    They have the columns of both, and `join_until`: the time up to which the device's anonymous
    rows join the login's account, or null if that is not its first account.
    """
    logins = keyed_lines.dropna(subset=["account_key", "device_key"]).withColumns(
        {
            "device_hash": F.xxhash64("device_key"),
            "account_hash": F.xxhash64("account_key"),
            "time": get_time_or_epoch(),
        }
    )
    if "erased_until" not in logins.columns:
        logins = logins.withColumn("erased_until", F.lit(None).cast("double"))
    if past_logins is not None:
        past_logins = past_logins.withColumn("is_past", F.lit(True))
        logins = logins.unionByName(past_logins, allowMissingColumns=True)
    else:
        logins = logins.withColumn("is_past", F.lit(None).cast("boolean"))
    device_window, time = Window.partitionBy("device_hash"), F.col("time")
    first_account = F.min(F.struct("time", "account_hash")).over(device_window)["account_hash"]
    is_first_account, handover_time = F.col("is_first_account"), F.col("handover_time")
    is_exclusive = is_first_account & (handover_time.isNull() | (time < handover_time))
    return (
        logins.withColumn("is_first_account", F.col("account_hash") == first_account)
        .withColumn("handover_time", F.min(F.when(~is_first_account, time)).over(device_window))
        .withColumn(
            "join_until",
            F.when(is_first_account, F.max(F.when(is_exclusive, time)).over(device_window)),
        )
    )


def summarize_devices(logins: DataFrame) -> DataFrame:
    """Return a row for each `device_hash` of `logins`, the result of `find_logins`.

    `owner_key` is the first account, or null if only past logins remain of it.
    """
    return (
        logins.where("is_first_account")
        .groupBy("device_hash")
        .agg(
            F.max("account_key").alias("owner_key"),
            F.max("account_hash").alias("owner_hash"),
            F.max("erased_until").alias("owner_erased_until"),
            F.max("join_until").alias("join_until"),
            F.max("handover_time").isNotNull().alias("has_several_accounts"),
        )
    )


def compact_logins(logins: DataFrame) -> DataFrame:
    """Reduce `logins` (see `find_logins`) to the `PAST_LOGINS` rows that link in the same way.

    These are an account's first login on each device, and its last one that rows join.
    """
    time = F.col("time")
    times = F.array(F.min(time), F.max(F.when(time <= F.col("join_until"), time)))
    return (
        logins.groupBy("device_hash", "account_hash")
        .agg(times.alias("times"), F.max("erased_until").alias("erased_until"))
        .withColumn("time", F.explode(F.array_distinct(F.array_compact("times"))))
        .select(*PAST_LOGINS.names)
    )
