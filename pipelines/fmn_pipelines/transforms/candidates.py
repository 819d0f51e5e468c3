"""Counts the distinct voters of query transitions and words."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import aggregate_by, append_constant_column, select_top_rows
from fmn_pipelines.transforms.user_counts import (
    PrivacyThreshold,
    count_votes,
    describe_counts,
    explode_lists,
)
from fmn_pipelines.transforms.vocab import split_query_words
from fmn_schemas.candidates import QUERY_TRANSITIONS
from fmn_schemas.sessions import LogSummary

MAX_FOLLOWERS = 100
TRANSITION_COLUMNS = ("time", "query", "next_time", "next_query")
_TYPED = "typed"


def count_transitions(searches: ArrowChunks, summary: LogSummary) -> DataFrame:
    """Count the voters of each pair of consecutive queries in `searches`.

    The pair itself must pass `summary.min_users`, which implies that both its queries do.
    """

    def extract_transitions(rows: pa.Table) -> pa.Table:
        transitions = _select_transitions(rows).select(
            ["voter", "weight", "next_time", "query", "next_query"]
        )
        return transitions.rename_columns(["voter", "weight", "time", "query", "follower"])

    order = [("users", "descending"), ("follower", "ascending")]
    return (
        count_votes(
            searches, ["query", "follower"], extract_transitions, summary, chunk_key="query"
        )
        .map(lambda counts: select_top_rows(counts, ["query", "snapshot"], order, MAX_FOLLOWERS))
        .to_dataframe(QUERY_TRANSITIONS.arrow_schema)
    )


def count_words(searches: ArrowChunks, segmenter: Segmenter, summary: LogSummary) -> DataFrame:
    """Count the voters of `searches` who typed each word, and who kept, dropped or added it."""

    def extract_operations(rows: pa.Table) -> pa.Table:
        typed_words = explode_lists(rows, "time", word=split_query_words(rows["query"], segmenter))
        occurrences = (
            append_constant_column(typed_words, "operation", _TYPED),
            _compute_word_edits(_select_transitions(rows), segmenter),
        )
        return pa.concat_tables(
            table.select(["voter", "weight", "time", "word", "operation"]) for table in occurrences
        )

    keys = ["word", "operation"]
    passes_threshold = F.col("weight") >= PrivacyThreshold(summary.min_users).min_weight
    return (
        count_votes(searches, keys, extract_operations, summary, is_shared=False)
        .to_dataframe(describe_counts(keys))
        .where((F.col("operation") != _TYPED) | passes_threshold)
        .groupBy("snapshot", "word")
        .pivot("operation", [_TYPED, "kept", "dropped", "added"])
        .sum("users")
        .withColumnRenamed(_TYPED, "users")
        .dropna(subset="users")
        .fillna(0)
    )


def _select_transitions(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["next_query"].is_valid())


def _compute_word_edits(transitions: pa.Table, segmenter: Segmenter) -> pa.Table:
    """Return the edit `operation` of each word, in the `transitions` that keep at least one."""
    words = pa.concat_tables(
        append_constant_column(
            explode_lists(
                transitions, "next_time", word=split_query_words(transitions[column], segmenter)
            ),
            "is_in_next",
            is_in_next,
        )
        for column, is_in_next in (("query", False), ("next_query", True))
    )
    edits = aggregate_by(
        words,
        ["row", "voter", "weight", "time", "word"],
        added=("is_in_next", "all"),
        remains=("is_in_next", "any"),
    )
    operation = pc.if_else(edits["added"], "added", pc.if_else(edits["remains"], "kept", "dropped"))
    reformulation_indices = edits["row"].filter(pc.equal(operation, "kept"))
    return edits.append_column("operation", operation).filter(
        pc.is_in(edits["row"], reformulation_indices)
    )
