"""Finds the rows that erasures cover: by any of their ids, or by the account that they join."""

from collections.abc import Mapping
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from fmn.events.identity import IdSpace
from fmn.settings.ingestion import SessionSettings
from fmn_pipelines.spark.id_columns import ID_COLUMNS, build_key_column
from fmn_pipelines.spark.migration_v1 import list_version_1_keys
from fmn_pipelines.transforms.joins import join_mapping
from fmn_pipelines.transforms.logins import (
    find_logins,
    get_time_or_epoch,
    is_anonymous_row,
    summarize_devices,
)
from fmn_pipelines.transforms.shared_ids import add_user_keys, find_id_combinations, find_shared_ids

_MAX_UTC_OFFSET_SECONDS = 14 * 3600
_ID_SPACE_BY_COLUMN = {name: space for space, name in ID_COLUMNS.items()}
_ID_SPACE_BY_COLUMN["erasure_id"] = IdSpace.ACCOUNT


class ErasureMarker:
    """Matches `erasures` (see `read_erasures`) against all the cleaned `lines` of a log.

    Erasures up to the epoch seconds `version_1_until` may name an id without its space.
    `settings` and `past_logins` are as for `resolve_users`.
    """

    def __init__(
        self,
        lines: DataFrame,
        erasures: Mapping[str, float],
        version_1_until: float,
        settings: SessionSettings,
        past_logins: DataFrame | None,
    ) -> None:
        self._erased_ids = _find_erased_ids(lines, erasures, version_1_until)
        self._shared_ids = dict(find_shared_ids(lines, find_id_combinations(lines), settings))
        # An account that asks for erasure is a person, however many devices it has.
        shared_accounts = self._shared_ids.get(IdSpace.ACCOUNT, set())
        self._shared_ids[IdSpace.ACCOUNT] = shared_accounts - self._erased_ids["account_id"].keys()
        self.logins = find_logins(self._mark_by_id(lines), past_logins)
        """The result of `find_logins`, with `source` and `is_erased`."""
        devices = summarize_devices(self.logins).dropna(subset="owner_erased_until")
        devices = devices.select("device_hash", "owner_erased_until", "join_until")
        self._erased_devices = lines.sparkSession.createDataFrame(devices.toArrow())

    def mark_lines(self, lines: DataFrame) -> DataFrame:
        """Add the flag `is_erased` to `lines`, which are any of the log's."""
        device_hash = F.when(is_anonymous_row(), F.xxhash64("device_key"))
        has_joined = get_time_or_epoch() <= F.col("join_until")
        is_erased = F.col("is_erased") | (
            has_joined & _is_before_erasure(F.col("owner_erased_until"))
        )
        return (
            self._mark_by_id(lines)
            .withColumn("device_hash", device_hash)
            .join(F.broadcast(self._erased_devices), "device_hash", "left")
            .select(*lines.columns, F.coalesce(is_erased, F.lit(False)).alias("is_erased"))
        )

    def _mark_by_id(self, lines: DataFrame) -> DataFrame:
        """Add the user keys, `is_erased`, and the account's `erased_until`."""
        for name, times in self._erased_ids.items():
            lines = join_mapping(lines, name, times, f"{name}_erased_until")
        times_by_id = {
            name: F.col(f"{name}_erased_until").cast("double") for name in self._erased_ids
        }
        return add_user_keys(lines, self._shared_ids).withColumns(
            {
                "is_erased": _is_before_erasure(F.greatest(*times_by_id.values())),
                "erased_until": times_by_id["account_id"],
            }
        )


def _find_erased_ids(
    lines: DataFrame, erasures: Mapping[str, float], version_1_until: float
) -> dict[str, dict[str, float]]:
    """Return, for each id column, its erased ids and the epoch seconds of their erasure."""

    def list_keys(name: str) -> DataFrame:
        space, identifier = _ID_SPACE_BY_COLUMN[name], F.col("id")
        keys = [(build_key_column(space, identifier), F.lit(True))]
        keys += list_version_1_keys(space, identifier)
        structs = (
            F.struct(F.sha2(key, 256).alias("digest"), is_unambiguous.alias("is_unambiguous"))
            for key, is_unambiguous in keys
        )
        ids = lines.select(F.col(name).alias("id")).dropna().distinct()
        return ids.select(F.lit(name).alias("column"), "id", F.inline(F.array(*structs)))

    keys = reduce(DataFrame.unionByName, map(list_keys, _ID_SPACE_BY_COLUMN))
    until = F.col("until").cast("double")
    matches = (
        join_mapping(keys, "digest", erasures, "until")
        .where(until.isNotNull() & (F.col("is_unambiguous") | (until <= version_1_until)))
        .groupBy("column", "id")
        .agg(F.max(until))
    )
    erased_ids: dict[str, dict[str, float]] = {name: {} for name in _ID_SPACE_BY_COLUMN}
    for name, identifier, erased_until in matches.collect():
        erased_ids[name][identifier] = erased_until
    return erased_ids


def _is_before_erasure(erased_until: Column) -> Column:
    """A time without a zone was parsed as UTC, but may have been that of a zone further east."""
    tolerance_seconds = F.when(F.col("zoneless"), _MAX_UTC_OFFSET_SECONDS).otherwise(0)
    return get_time_or_epoch().cast("double") <= erased_until + tolerance_seconds
