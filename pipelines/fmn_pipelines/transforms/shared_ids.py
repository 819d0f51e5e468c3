"""Finds the ids that belong to many people, such as a placeholder that no list contains."""

from collections.abc import Mapping, Set
from itertools import permutations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.events.identity import IdSpace
from fmn.settings.ingestion import SessionSettings
from fmn_pipelines.spark.id_columns import ID_COLUMNS, build_key_column
from fmn_pipelines.transforms.joins import join_mapping

type IdCombinations = Set[frozenset[IdSpace]]
type SharedIds = Mapping[IdSpace, Set[str]]

_SECONDS_PER_DAY = 86_400
_LONG_LIVED_SPACES = [IdSpace.ACCOUNT.value, IdSpace.ANONYMOUS.value]


def find_id_combinations(lines: DataFrame) -> IdCombinations:
    """Return each non-empty set of id spaces that one of `lines` has ids in."""
    flags = lines.select(*(F.col(name).isNotNull().alias(name) for name in ID_COLUMNS.values()))
    return {
        frozenset(space for space, name in ID_COLUMNS.items() if row[name])
        for row in flags.distinct().collect()
        if any(row)
    }


def find_shared_ids(
    lines: DataFrame, combinations: IdCombinations, settings: SessionSettings
) -> SharedIds:
    """Return the ids of `lines` that occur with more other ids than `settings` allow.

    `combinations` is the result of `find_id_combinations`.
    """
    has_address_users = frozenset([IdSpace.ADDRESS]) in combinations
    space_pairs = {
        (space, other_space)
        for combination in combinations
        for space, other_space in permutations(combination, 2)
        if space is not IdSpace.ADDRESS or has_address_users
    }
    if not space_pairs:
        return {}
    pairs = (
        F.struct(
            F.lit(space.value).alias("space"),
            F.col(ID_COLUMNS[space]).alias("id"),
            F.lit(other_space.value).alias("other_space"),
            F.col(ID_COLUMNS[other_space]).alias("other_id"),
        )
        for space, other_space in sorted(space_pairs)
    )
    day = F.floor(F.unix_seconds("time") / _SECONDS_PER_DAY).alias("day")
    daily_pairs = (
        lines.select(day, *ID_COLUMNS.values())
        .distinct()
        .select("day", F.inline(F.array(*pairs)))
        .dropna()
    )
    is_long_lived = F.col("other_space").isin(_LONG_LIVED_SPACES)
    # The null day stands for the whole log, over which one person has many sessions and addresses.
    periods = F.when(is_long_lived, F.array("day", F.lit(None))).otherwise(F.array("day"))
    max_count = F.when(
        is_long_lived & F.col("period").isNotNull(), settings.max_linked_ids_per_day
    ).otherwise(settings.max_linked_ids)
    shared_ids = (
        daily_pairs.withColumn("period", F.explode(periods))
        .groupBy("space", "id", "other_space", "period")
        .agg(F.count_distinct("other_id").alias("id_count"))
        .where(F.col("id_count") > max_count)
        .groupBy("space")
        .agg(F.collect_set("id"))
    )
    return {IdSpace(space): set(ids) for space, ids in shared_ids.collect()}


def add_user_keys(lines: DataFrame, shared_ids: SharedIds) -> DataFrame:
    """Add `account_key`, `device_key` and `address_key`, made of ids that are not in `shared_ids`.

    The device is the anonymous id, or else the session id.
    """
    keys = {space: build_key_column(space) for space in IdSpace}
    flag_columns = {space: f"is_shared_{space}" for space in shared_ids}
    for space, flag in flag_columns.items():
        lines = join_mapping(lines, ID_COLUMNS[space], dict.fromkeys(shared_ids[space], True), flag)
        keys[space] = F.when(F.col(flag).isNull(), keys[space])
    return lines.withColumns(
        {
            "account_key": keys[IdSpace.ACCOUNT],
            "device_key": F.coalesce(keys[IdSpace.ANONYMOUS], keys[IdSpace.SESSION]),
            "address_key": keys[IdSpace.ADDRESS],
        }
    ).drop(*flag_columns.values())
