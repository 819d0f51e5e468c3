"""Converts what format version 1 stored, in which a row had one id, of no stated id space."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from fmn.events.identity import IdSpace
from fmn_pipelines.spark.arrow_ops import map_distinct
from fmn_pipelines.spark.id_columns import build_key_column, normalize_id_column
from fmn_schemas.cleaned import CLEANED
from fmn_schemas.sessions import ACCOUNT_VOTE

CLEANED_V1_SCHEMA = pa.schema(
    [*CLEANED.arrow_schema, ("user", pa.string()), ("by_session", pa.bool_())]
)
"""Reads a version 1 partition of the cleaned table. The id columns are null."""

# Version 1 prefixed a short number from any id column but the log's first.
_GUEST_PREFIX = "guest:"
_SHORT_NUMBER = r"\d{1,12}"
_IP_ADDRESS = r"^(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*)$"


def migrate_cleaned_ids(lines: DataFrame) -> DataFrame:
    """Move `user` of `lines`, read with `CLEANED_V1_SCHEMA`, to the column of its id space.

    An unprefixed id that was not marked `by_session` was served as an account, and stays one.
    """
    user, by_session = F.col("user"), F.coalesce("by_session", F.lit(False))
    is_guest = user.rlike(f"^{_GUEST_PREFIX}{_SHORT_NUMBER}$")
    bare_id = F.when(is_guest, F.substr(user, F.lit(len(_GUEST_PREFIX) + 1))).otherwise(user)
    is_address = user.rlike(_IP_ADDRESS)
    conditions = {
        "account_id": ~by_session & ~is_guest,
        "anonymous_id": ~by_session & is_guest,
        "session_id": by_session & ~is_address,
        "address": by_session & is_address,
    }
    lines = lines.withColumn("id", normalize_id_column(bare_id))
    id_columns = {name: F.when(condition, F.col("id")) for name, condition in conditions.items()}
    return lines.withColumns(id_columns).select(*CLEANED.names)


def migrate_sessions(searches: pa.RecordBatch) -> pa.RecordBatch:
    """Make each user of `searches` a voter. The stored `min_users` already allows for weak ids."""
    voters = map_distinct(_hash_user, searches["user"], pa.int64())
    strengths = pa.array(np.full(len(searches), ACCOUNT_VOTE, np.int8))
    return searches.append_column("voter", voters).append_column("vote_strength", strengths)


def list_version_1_keys(space: IdSpace, identifier: Column) -> list[tuple[Column, Column]]:
    """Return the other keys under which the normalized `identifier` of `space` may be erased.

    Each has a flag that says whether it is unambiguous. A bare number is not: in version 2 it is
    an account's key, and says nothing about the session that has the same number.
    """
    is_number = identifier.rlike(r"^-?\d+$")
    keys = [(F.when(is_number, F.concat(identifier, F.lit(".0"))), F.lit(False))]
    keys.append((F.when(is_number, identifier.try_cast("double").cast("string")), F.lit(False)))
    is_counter = identifier.rlike(f"^{_SHORT_NUMBER}$")
    if space is IdSpace.ACCOUNT:
        # A migrated row may have a cookie as its account id.
        anonymous_key = F.when(~is_counter, build_key_column(IdSpace.ANONYMOUS, identifier))
        return [*((key, F.lit(True)) for key, _ in keys), (anonymous_key, F.lit(True))]
    guest_key = F.when(is_counter, F.concat(F.lit(_GUEST_PREFIX), identifier))
    return [*keys, (identifier, ~is_counter), (guest_key, F.lit(True))]


def _hash_user(user: str) -> int:
    return int.from_bytes(blake2b(user.encode(), digest_size=8).digest(), signed=True)
