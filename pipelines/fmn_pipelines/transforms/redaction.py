"""Removes personal data from the fields of cleaned rows that are not queries."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.safety.pii import has_personal_data_in_field
from fmn_pipelines.spark.arrow_ops import combine_chunks, map_distinct

# Every value with personal data matches this in NFKC: an at sign, an escape or six digits.
_SUSPECT_VALUE = r"(?is)@|[(\[]at[)\]]|%[0-9a-f]{2}|&#|&\w+;|(?:\p{Nd}.*){6}"
_REDACTED_FIELDS = {"results": ("id", "title", "category"), "profile": ("value",)}


def redact_fields(lines: pa.Table) -> pa.Table:
    """Null the scopes, result fields and profile values of `lines` that hold personal data."""
    for name, field_names in _REDACTED_FIELDS.items():
        lists = combine_chunks(lines[name])
        items = lists.values
        fields = {
            field.name: redact_values(values) if field.name in field_names else values
            for field, values in zip(items.type, items.flatten(), strict=True)
        }
        redacted_items = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        offsets = pa.array(np.asarray(lists.offsets))  # Arrow refuses a mask with a sliced array
        redacted_lists = pa.ListArray.from_arrays(offsets, redacted_items, mask=lists.is_null())
        lines = lines.set_column(lines.column_names.index(name), name, redacted_lists)
    scopes = redact_values(combine_chunks(lines["scope"]))
    return lines.set_column(lines.column_names.index("scope"), "scope", scopes)


def redact_values(values: pa.Array) -> pa.Array:
    """Null the `values` with personal data. Only distinct, suspect values reach Python."""
    encoded = values.dictionary_encode()
    distinct_values = encoded.dictionary
    is_suspect = pc.match_substring_regex(
        pc.utf8_normalize(distinct_values, "NFKC"), _SUSPECT_VALUE
    )
    suspects = pc.if_else(is_suspect, distinct_values, None)
    is_personal = map_distinct(has_personal_data_in_field, suspects, pa.bool_()).fill_null(False)
    return pc.if_else(is_personal, None, distinct_values).take(encoded.indices)


def mask_records(lines: pa.Table) -> pa.Table:
    """Replace the digits and the text of each `record` of `lines`, leaving ASCII punctuation.

    The ids of a malformed line are unknown, so no erasure could find it later.
    """
    records = pc.replace_substring_regex(lines["record"], r"[^\x00-\x40\[-`{-~]", "x")
    records = pc.replace_substring_regex(records, "[0-9]", "9")
    return lines.set_column(lines.column_names.index("record"), "record", records)
