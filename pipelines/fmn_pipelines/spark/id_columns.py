"""The rules of `fmn.events.identity` as Spark column expressions."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn.events.identity import (
    FLOAT_FORMATTED_ID,
    PLACEHOLDER_IDS,
    SPACE_SEPARATOR,
    IdSpace,
    build_user_key,
)

ID_COLUMNS = {
    IdSpace.ACCOUNT: "account_id",
    IdSpace.ANONYMOUS: "anonymous_id",
    IdSpace.SESSION: "session_id",
    IdSpace.ADDRESS: "address",
}
"""The column of each id space in parsed and cleaned rows, strongest first."""

STORED_ID_COLUMNS = (*ID_COLUMNS.values(), "erasure_id")

_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PLACEHOLDER_SIZES = sorted({len(placeholder.encode()) for placeholder in PLACEHOLDER_IDS})


def strip_whitespace(value: Column) -> Column:
    """Remove spaces, and the whitespace outside ASCII, from both ends of `value`."""
    # Trimming by a set of characters is slow, so ASCII values avoid it.
    is_ascii = F.octet_length(value) == F.length(value)
    return F.when(is_ascii, F.trim(value)).otherwise(F.btrim(value, F.lit(_WHITESPACE)))


def is_placeholder(stripped_value: Column) -> Column:
    """Test whether `stripped_value` is one of `PLACEHOLDER_IDS`, in any case."""
    has_size = F.octet_length(stripped_value).isin(_PLACEHOLDER_SIZES)  # lower-casing is slow
    return has_size & F.lower(stripped_value).isin(sorted(PLACEHOLDER_IDS))


def normalize_id_column(raw_id: Column) -> Column:
    """Apply `normalize_id` to `raw_id`. An id that could forge another space's key is null."""
    integer_id = F.regexp_replace(raw_id, FLOAT_FORMATTED_ID, "$1")
    identifier = F.when(raw_id.endswith(".0"), integer_id).otherwise(raw_id)
    is_invalid = is_placeholder(strip_whitespace(identifier)) | raw_id.contains(SPACE_SEPARATOR)
    return F.when(~is_invalid, identifier)


def build_key_column(space: IdSpace, identifier: Column | None = None) -> Column:
    """Apply `build_user_key` to `identifier`, which defaults to the column of `space`."""
    identifier = F.col(ID_COLUMNS[space]) if identifier is None else identifier
    prefix = build_user_key(space, "")
    return F.concat(F.lit(prefix), identifier) if prefix else identifier
