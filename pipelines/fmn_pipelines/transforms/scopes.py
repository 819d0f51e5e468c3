"""Counts queries and phrases inside each scope, so that the privacy threshold holds there too."""

import pyarrow as pa
from pyspark.sql import DataFrame

from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.transforms.phrases import extract_phrases
from fmn_pipelines.transforms.pool import compute_pool
from fmn_pipelines.transforms.user_counts import (
    count_votes,
    describe_counts,
)
from fmn_schemas.candidates import SCOPE_PHRASES
from fmn_schemas.sessions import LogSummary


def count_scopes(searches: ArrowChunks, summary: LogSummary) -> DataFrame:
    """Count the voters of each scope of `searches`, in each snapshot of `summary`."""
    return count_votes(
        searches.map(_select_scoped), ["scope"], lambda rows: rows, summary, is_shared=False
    ).to_dataframe(describe_counts(["scope"]))


def compute_scope_pool(
    searches: ArrowChunks, segmenter: Segmenter, summary: LogSummary
) -> DataFrame:
    """Return the result of `compute_pool` for the `searches` of each scope by themselves."""
    return compute_pool(searches.map(_select_scoped), segmenter, summary, ["scope"])


def count_scope_phrases(
    searches: ArrowChunks, segmenter: Segmenter, summary: LogSummary
) -> DataFrame:
    """Count the voters of each n-gram of `searches` that passes the threshold inside a scope."""

    def extract_scope_phrases(rows: pa.Table) -> pa.Table:
        phrases = extract_phrases(segmenter, rows)
        return phrases.append_column("scope", rows["scope"].take(phrases["row"]))

    return count_votes(
        searches.map(_select_scoped), ["scope", "phrase"], extract_scope_phrases, summary
    ).to_dataframe(SCOPE_PHRASES.arrow_schema)


def _select_scoped(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["scope"].is_valid())
