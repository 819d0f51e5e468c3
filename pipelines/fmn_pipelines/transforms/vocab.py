"""Splits queries into words, and selects the words that get an embedding."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from fmn.settings.training import VocabSettings
from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import ROW_COUNT, aggregate_by, combine_chunks, map_distinct
from fmn_pipelines.transforms.user_counts import (
    PrivacyThreshold,
    add_vote_weights,
    explode_lists,
    filter_by_threshold,
)


def split_query_words(queries: pa.Array | pa.ChunkedArray, segmenter: Segmenter) -> pa.ListArray:
    """Split the normalised `queries`. Only distinct non-ASCII ones reach the slow `segmenter`."""
    queries = combine_chunks(queries)
    words, is_ascii = pc.split_pattern(queries, " "), pc.string_is_ascii(queries)
    if not is_ascii.false_count:
        return words
    segmented = map_distinct(segmenter.split_words, pc.if_else(is_ascii, "", queries), words.type)
    return pc.if_else(is_ascii, words, segmented)


def compute_vocabulary(
    searches: ArrowChunks,
    until: datetime,
    segmenter: Segmenter,
    settings: VocabSettings,
    min_users: int,
) -> DataFrame:
    """Return the most frequent words of the `searches` before `until`, with ids from 1.

    A word must pass the privacy threshold `min_users` and the limits in `settings`.
    """

    def count_chunk(rows: pa.Table) -> pa.Table:
        rows = add_vote_weights(rows.filter(pc.field("time") < until), PrivacyThreshold(min_users))
        occurrences = explode_lists(rows, "time", word=split_query_words(rows["query"], segmenter))
        votes = aggregate_by(
            occurrences, ["word", "voter"], count=ROW_COUNT, weight=("weight", "max")
        )
        return aggregate_by(
            votes, ["word"], count=("count", "sum"), users=ROW_COUNT, weight=("weight", "sum")
        )

    frequency_order = [F.desc("count"), F.asc("word")]
    summed_columns = "count", "users", "weight"
    counts = (
        searches.map(count_chunk)
        .to_dataframe({"word": pa.string(), **dict.fromkeys(summed_columns, pa.int64())})
        .groupBy("word")
        .agg(*(F.sum(name).alias(name) for name in summed_columns))
    )
    return (
        filter_by_threshold(counts, min_users)
        .where(F.col("count") >= settings.min_count)
        .orderBy(*frequency_order)
        .limit(settings.max_words)
        .withColumn("id", F.row_number().over(Window.orderBy(*frequency_order)))
    )
