"""Normalises the text of parsed rows, and assigns a rejection reason to each invalid row."""

import re
import time
from functools import partial
from hashlib import blake2b
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.safety.query_validation import FUTURE_TIME, NO_USER, PERSONAL_DATA
from fmn.typing import BoolArray
from fmn_pipelines import rejection_reasons
from fmn_pipelines.spark.arrow_batches import ArrowChunks, chunk_lines
from fmn_pipelines.spark.arrow_ops import build_list_array, combine_chunks, map_distinct
from fmn_pipelines.spark.id_columns import ID_COLUMNS, STORED_ID_COLUMNS
from fmn_pipelines.transforms import query_validation
from fmn_pipelines.transforms.redaction import redact_fields
from fmn_schemas.cleaned import CLEANED

_MIN_DATE = "1990-01-01"
_SECONDS_PER_DAY = 86_400
_BOT_USER_AGENT_PATTERN = (
    r"(?i)(?<!cu)bot\b|crawl|spider|slurp|scrapy|headlesschrome|sqlmap|nikto|nuclei|acunetix"
    r"|^(?:curl|wget|python-requests|python-urllib|go-http-client)"
)
_SEARCH_COLUMNS = ("results", "rank", "result_count", "converted", "request_id", "scope")


def clean_rows(rows: DataFrame, batch: str = "") -> ArrowChunks:
    """Convert the parsed `rows` to the cleaned table.

    `batch` is hashed into `source`, to distinguish the versions of one file.
    """
    return chunk_lines(_assign_rejection_reasons(rows)).map(partial(_validate_text, batch=batch))


def _assign_rejection_reasons(rows: DataFrame) -> DataFrame:
    """Add the `reason` that can be determined without validating the query."""
    parse_error, timestamp = F.col("parse_error"), F.col("time")
    is_bad_time = timestamp.isNull() | (timestamp < F.to_timestamp(F.lit(_MIN_DATE)))
    is_future = timestamp > F.timestamp_seconds(F.lit(int(time.time()) + _SECONDS_PER_DAY))
    reason = (
        F.when(parse_error.isNotNull(), parse_error)
        .when(is_bad_time, rejection_reasons.BAD_TIME)
        .when(is_future, FUTURE_TIME)
        .when(F.coalesce(*ID_COLUMNS.values()).isNull(), NO_USER)
        .when(F.col("agent").rlike(_BOT_USER_AGENT_PATTERN), rejection_reasons.BOT)
    )
    is_parsed = parse_error.isNull()
    # An event that is no search, such as a page view, still shows which account used a device.
    has_device = F.coalesce("anonymous_id", "session_id").isNotNull()
    is_login = (
        (parse_error == rejection_reasons.NOT_A_SEARCH)
        & F.col("account_id").isNotNull()
        & has_device
    )
    has_ids = is_parsed | is_login
    return rows.select(
        *("file", "block", "index", "dateless", "zoneless", "written_time", "raw_query"),
        *(*_SEARCH_COLUMNS, "suggestions", F.map_entries("profile").alias("profile")),
        reason.alias("reason"),
        is_parsed.alias("is_parsed"),
        *(
            F.when(is_parsed if name == "address" else has_ids, F.col(name)).alias(name)
            for name in STORED_ID_COLUMNS
        ),
        F.when(has_ids & ~is_bad_time & ~is_future, timestamp).alias("time"),
        F.substring("record", 1, query_validation.MAX_STORED_CHARACTERS).alias("record"),
    )


def _validate_text(lines: pa.Table, batch: str) -> pa.Table:
    """Validate the queries of `lines`. A `private` row is stored without its raw text."""
    input_columns = {name: combine_chunks(lines[name]) for name in lines.column_names}
    queries, is_parsed = (
        query_validation.validate_queries(input_columns["raw_query"]),
        _to_mask(input_columns["is_parsed"]),
    )
    is_personal = is_parsed & _to_mask(pc.equal(queries.reason, PERSONAL_DATA))
    reason = pc.if_else(
        is_personal, PERSONAL_DATA, pc.coalesce(input_columns["reason"], queries.reason)
    )
    is_accepted = _to_mask(reason.is_null())
    is_private = (
        _to_mask(queries.is_private)
        | _to_mask(pc.equal(reason, rejection_reasons.NOT_A_SEARCH))
        | _to_mask(query_validation.detect_personal_data(input_columns["record"]))
        | _to_mask(
            query_validation.detect_personal_data(
                _null_unless(input_columns["time"].is_null(), input_columns["written_time"])
            )
        )
    )
    search_columns = {
        **{name: input_columns[name] for name in (*_SEARCH_COLUMNS, "profile")},
        "query": queries.normalized_query,
        "suggestions": _filter_suggestions(input_columns["suggestions"]),
    }
    columns = input_columns | {
        "source": map_distinct(
            partial(_compute_source_number, batch), input_columns["file"], pa.int64()
        ),
        "file": map_distinct(_decode_file_uri, input_columns["file"], pa.string()),
        "reason": reason,
        "private": is_private,
        "written_time": _null_unless(
            is_parsed & ~is_accepted & ~is_private, input_columns["written_time"]
        ),
        "text": _null_unless(is_parsed & ~is_private, queries.display_text),
        "record": _null_unless(~is_private, input_columns["record"]),
        **{name: _null_unless(is_accepted, values) for name, values in search_columns.items()},
    }
    return redact_fields(pa.table(columns)).select(CLEANED.names).cast(CLEANED.arrow_schema)


def _filter_suggestions(lists: pa.ListArray) -> pa.ListArray:
    """Normalise the suggestions in `lists`, and drop those that fail query validation."""
    texts, clicked = lists.flatten().flatten()
    suggestions = query_validation.validate_queries(texts)
    is_safe = suggestions.reason.is_null()
    items = pa.StructArray.from_arrays(
        [suggestions.normalized_query, suggestions.display_text, clicked],
        ["key", "text", "clicked"],
    )
    parent_indices = np.asarray(lists.value_parent_indices().filter(is_safe))
    return build_list_array(items.filter(is_safe), parent_indices, len(lists))


def _decode_file_uri(file: str) -> str:
    """Convert the URI by which Spark names a file that it reads to that file's location."""
    return re.sub("^file:/+", "/", unquote(file)) if ":/" in file else file


def _compute_source_number(batch: str, file: str) -> int:
    return int.from_bytes(blake2b(f"{batch} {file}".encode(), digest_size=8).digest(), signed=True)


def _to_mask(condition: pa.Array) -> BoolArray:
    return np.asarray(condition.fill_null(False))


def _null_unless(condition: BoolArray | pa.Array, values: pa.Array) -> pa.Array:
    """Return `values` where `condition` is true, and null elsewhere."""
    return values.take(pa.array(np.arange(len(values)), mask=~np.asarray(condition)))
