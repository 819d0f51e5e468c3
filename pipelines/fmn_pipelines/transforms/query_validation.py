"""Applies the service's query validation to Arrow columns, once for each distinct text."""

from typing import NamedTuple
from urllib.parse import unquote_plus

import pyarrow as pa
import pyarrow.compute as pc

from fmn import text
from fmn.safety.pii import has_personal_data
from fmn.safety.query_validation import (
    EMPTY_QUERY,
    MAX_QUERY_LENGTH,
    PERSONAL_DATA,
    SEPARATOR_REPLACEMENTS,
    SIMPLE_QUERY_PATTERN,
    SUSPECT_QUERY_PATTERN,
    get_rejection_reason,
)
from fmn_pipelines.spark.arrow_ops import map_distinct

MAX_STORED_CHARACTERS = 1000
_RESULT_TYPE = pa.struct(
    {"key": pa.string(), "text": pa.string(), "reason": pa.string(), "private": pa.bool_()}
)


class ValidatedQueries(NamedTuple):
    """The validation results of a column. `reason` is null where the text is valid."""

    normalized_query: pa.Array
    display_text: pa.Array
    reason: pa.Array
    is_private: pa.Array


def validate_queries(texts: pa.Array) -> ValidatedQueries:
    """Validate and normalise `texts`. Simple texts, the majority, never become Python objects."""
    encoded = texts.fill_null("").dictionary_encode()
    texts = encoded.dictionary
    is_simple = pc.and_not(
        *(
            pc.match_substring_regex(texts, pattern)
            for pattern in (SIMPLE_QUERY_PATTERN, SUSPECT_QUERY_PATTERN)
        )
    )
    is_simple = pc.and_(is_simple, pc.less_equal(pc.binary_length(texts), MAX_QUERY_LENGTH))
    python_results = map_distinct(_validate_query, pc.if_else(is_simple, "a", texts), _RESULT_TYPE)
    normalized_queries, display_texts, *other_fields = python_results.flatten()
    simple_queries = texts
    for separator, replacement in SEPARATOR_REPLACEMENTS.items():
        simple_queries = pc.replace_substring(simple_queries, separator, replacement)
    fields = (
        pc.if_else(is_simple, simple_queries, normalized_queries),
        pc.if_else(is_simple, texts, display_texts),
        *other_fields,
    )
    return ValidatedQueries(*(field.take(encoded.indices) for field in fields))


def detect_personal_data(texts: pa.Array) -> pa.Array:
    """Return whether each of `texts` has personal data, as written or URL-decoded."""
    return map_distinct(_has_personal_data, texts, pa.bool_())


def _validate_query(raw_text: str) -> tuple[str | None, str | None, str | None, bool]:
    if not (reason := get_rejection_reason(raw_text)) and (query := text.normalize_query(raw_text)):
        return query, text.normalize_display_text(raw_text), None, False
    # A query that is dropped for another reason may hold personal data all the same.
    truncated_text = raw_text[:MAX_STORED_CHARACTERS]
    return (
        None,
        truncated_text,
        reason or EMPTY_QUERY,
        reason == PERSONAL_DATA or _has_personal_data(truncated_text),
    )


def _has_personal_data(raw_text: str) -> bool:
    variants = {raw_text[:MAX_STORED_CHARACTERS], unquote_plus(raw_text[:MAX_STORED_CHARACTERS])}
    return any(has_personal_data(text.normalize_display_text(variant)) for variant in variants)
