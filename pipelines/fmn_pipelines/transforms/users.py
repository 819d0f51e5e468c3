"""Resolves the ids of each row to a user, whose history it is, and a voter, who is counted once."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.events.identity import IdSpace
from fmn.settings.ingestion import SessionSettings
from fmn_pipelines import rejection_reasons
from fmn_pipelines.spark.id_columns import STORED_ID_COLUMNS
from fmn_pipelines.transforms.addresses import find_address_voters
from fmn_pipelines.transforms.joins import join_where
from fmn_pipelines.transforms.logins import find_logins, is_anonymous_row, summarize_devices
from fmn_pipelines.transforms.shared_ids import add_user_keys, find_id_combinations, find_shared_ids
from fmn_schemas.sessions import ACCOUNT_VOTE, NO_VOTE, WEAK_VOTE

_DEVICE_SPACES = frozenset([IdSpace.ANONYMOUS, IdSpace.SESSION])


def resolve_users(
    lines: DataFrame, settings: SessionSettings, past_logins: DataFrame | None = None
) -> DataFrame:
    """Replace the id columns of the cleaned `lines` with `user`, `voter` and `vote_strength`.

    All rows of a user have the same voter and strength. `settings` say which ids belong to many
    people, and `past_logins` has the logins whose rows are gone. Unneeded steps are skipped.
    """
    other_columns = [name for name in lines.columns if name not in (*STORED_ID_COLUMNS, "reason")]
    combinations = find_id_combinations(lines)
    shared_ids = find_shared_ids(lines, combinations, settings)
    has_weak_users = bool(shared_ids) or any(
        IdSpace.ACCOUNT not in combination for combination in combinations
    )
    has_logins = past_logins is not None or any(
        IdSpace.ACCOUNT in combination and combination & _DEVICE_SPACES
        for combination in combinations
    )
    has_addresses = any(IdSpace.ADDRESS in combination for combination in combinations)

    lines = add_user_keys(lines, shared_ids)
    if has_weak_users and has_logins:
        lines = _link_devices(lines, past_logins)
    else:
        lines = lines.withColumns(
            {"owner_hash": F.lit(None).cast("long"), "has_several_accounts": F.lit(False)}
        )
    has_account, reason = F.col("account_key").isNotNull(), F.col("reason")
    user = F.coalesce("account_key", "device_key", "address_key")
    # Other events keep their ids only to serve as logins.
    lines = lines.withColumn(
        "user", F.when(~reason.eqNullSafe(rejection_reasons.NOT_A_SEARCH), user)
    )
    voters = [F.when(~has_account, F.col("owner_hash"))]
    if has_weak_users and has_addresses:
        is_unlinked = F.col("user").isNotNull() & ~has_account & F.col("owner_hash").isNull()
        lines = join_where(lines, is_unlinked, find_address_voters(lines, is_unlinked), "user")
        voters.append(F.col("address_voter"))
    # On a device with several accounts, any of them may have typed the anonymous rows.
    vote_strength = (
        F.when(has_account, ACCOUNT_VOTE)
        .when(F.col("has_several_accounts"), NO_VOTE)
        .otherwise(WEAK_VOTE)
    )
    lines = lines.select(
        *other_columns,
        F.coalesce(reason, F.when(user.isNull(), rejection_reasons.BOT)).alias("reason"),
        "user",
        F.coalesce(*voters, F.xxhash64("user")).alias("voter"),
        vote_strength.cast("byte").alias("vote_strength"),
    )
    # Callers scan the result several times, which must not repeat the shuffles.
    return lines.localCheckpoint() if has_weak_users and (has_logins or has_addresses) else lines


def _link_devices(keyed_lines: DataFrame, past_logins: DataFrame | None) -> DataFrame:
    """Fill `account_key` of the rows that join an account, and add their device's summary."""
    devices = summarize_devices(find_logins(keyed_lines, past_logins))
    lines = keyed_lines.withColumn("device_hash", F.xxhash64("device_key"))
    joined_account = F.when(F.col("time") <= F.col("join_until"), F.col("owner_key"))
    return join_where(lines, is_anonymous_row(), devices, "device_hash").withColumn(
        "account_key", F.coalesce("account_key", joined_account)
    )
