"""Computes the pool: the queries that pass the privacy threshold, with their voter counts."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from fmn.text import Segmenter, get_spelling, normalize_query
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import (
    ROW_COUNT,
    aggregate_by,
    append_constant_column,
    combine_chunks,
    map_distinct,
    to_microseconds,
)
from fmn_pipelines.spark.arrow_shuffle import sum_by_key
from fmn_pipelines.transforms.user_counts import (
    PrivacyThreshold,
    add_vote_weights,
    count_votes,
    describe_counts,
)
from fmn_pipelines.transforms.vocab import split_query_words
from fmn_schemas.candidates import HELD_OUT, LATEST, TREND_HALF_LIFE_DAYS
from fmn_schemas.sessions import LogSummary

POOL_COLUMNS = ("time", "query", "text", "position", "result_count")
_SUMMED_COLUMNS = (
    "users",
    "repeat_users",
    "follow_users",
    "weight",
    "key_weight",
    "plain_weight",
    "fruitless",
    *TREND_HALF_LIFE_DAYS,
)
# The spelling of a text that differs from its normalized query only in case and punctuation.
_PLAIN_SPELLING = ""
_SECONDS_PER_DAY = 86_400
# Trends are summed in fixed point, since a float sum depends on the order of partitions.
_FIXED_POINT_SCALE = 1e6


def compute_pool(
    searches: ArrowChunks, segmenter: Segmenter, summary: LogSummary, group_by: Sequence[str] = ()
) -> DataFrame:
    """Return both snapshots of the pool of `searches`, with the words that `segmenter` finds.

    `summary` gives the privacy threshold and the end time of each snapshot. A query's text has the
    spelling that most voters typed. If no one spelling passes the threshold, the query is omitted.
    With the string columns `group_by`, each group of searches gets a pool of its own.
    """
    threshold, keys = PrivacyThreshold(summary.min_users), [*group_by, "query"]

    def count_chunk(rows: pa.Table) -> pa.Table:
        rows = _add_spellings(add_vote_weights(rows, threshold))
        training_rows = rows.filter(pc.field("time") < summary.validation_from)
        return pa.concat_tables(
            [
                _count_query_voters(training_rows, keys, HELD_OUT, summary.validation_from),
                _count_query_voters(rows, keys, LATEST, summary.last_time),
            ]
        )

    def select_shared_queries(counts: pa.Table) -> pa.Table:
        counts = counts.filter(pc.greater_equal(counts["weight"], threshold.min_weight))
        return counts.append_column("words", split_query_words(counts["query"], segmenter))

    pool_counts = (
        sum_by_key(searches.map(count_chunk), ["snapshot", *keys], summary.searches)
        .map(select_shared_queries)
        .to_dataframe(
            dict.fromkeys(["snapshot", *keys], pa.string())
            | dict.fromkeys(_SUMMED_COLUMNS, pa.int64())
            | {"words": pa.list_(pa.string())}
        )
        .drop("weight")
    )
    best_plain_spelling = _build_spelling_key(
        "plain_weight",
        F.least(_build_sort_key("query", "key_weight"), "best_plain_variant"),
        threshold,
    )
    return (
        pool_counts.join(_find_best_variants(searches, keys, summary), [*keys, "snapshot"], "left")
        .withColumn("text", F.least(best_plain_spelling, "best_other_spelling")["variant"]["text"])
        .where(F.col("text").isNotNull())
        .withColumns(
            {
                "fruitless": 2 * F.col("fruitless") > F.col("users"),
                **{name: F.col(name) / _FIXED_POINT_SCALE for name in TREND_HALF_LIFE_DAYS},
            }
        )
    )


def _add_spellings(rows: pa.Table) -> pa.Table:
    """Add the `spelling` of each text in `rows`. Only those that may fold reach Python."""
    texts = combine_chunks(rows["text"])
    is_unfoldable = pc.and_not(pc.string_is_ascii(texts), pc.match_substring_regex(texts, "['`]"))
    is_plain = pc.or_(is_unfoldable, pc.equal(texts, combine_chunks(rows["query"])))
    spellings = map_distinct(_identify_spelling, pc.if_else(is_plain, "", texts), pa.string())
    return rows.append_column("spelling", spellings)


def _identify_spelling(text: str) -> str:
    spelling = get_spelling(text)
    return _PLAIN_SPELLING if spelling == get_spelling(normalize_query(text)) else spelling


def _count_query_voters(rows: pa.Table, keys: list[str], snapshot: str, end: datetime) -> pa.Table:
    """Count the voters of `rows` by `keys`, for the `snapshot` that ends at `end`.

    `key_weight` sums the voters whose text equals the normalised query, and `plain_weight` those
    who typed its plain spelling. `fruitless` counts those whose last search had zero results.
    """
    key_weight = pc.if_else(pc.equal(rows["text"], rows["query"]), rows["weight"], 0)
    plain_weight = pc.if_else(pc.equal(rows["spelling"], _PLAIN_SPELLING), rows["weight"], 0)
    voter_stats = aggregate_by(
        rows.append_column("key_weight", key_weight).append_column("plain_weight", plain_weight),
        [*keys, "voter"],
        time=("time", "max"),
        searches=ROW_COUNT,
        position=("position", "max"),
        weight=("weight", "max"),
        key_weight=("key_weight", "max"),
        plain_weight=("plain_weight", "max"),
        last_result_count=("result_count", "last"),
    )
    # An outlying search may be later than `end`.
    age_days = (
        np.maximum(end.timestamp() - to_microseconds(voter_stats["time"]) // 10**6, 0)
        / _SECONDS_PER_DAY
    )
    contributions = {
        "users": np.ones(len(voter_stats)),
        "repeat_users": np.asarray(voter_stats["searches"]) > 1,
        "follow_users": np.asarray(voter_stats["position"]) > 0,
        "weight": voter_stats["weight"],
        "key_weight": voter_stats["key_weight"],
        "plain_weight": voter_stats["plain_weight"],
        "fruitless": pc.equal(voter_stats["last_result_count"], 0).fill_null(False),
        **{
            name: np.rint(0.5 ** (age_days / days) * _FIXED_POINT_SCALE)
            for name, days in TREND_HALF_LIFE_DAYS.items()
        },
    }
    votes = pa.table(
        {
            **{key: voter_stats[key] for key in keys},
            **{name: np.asarray(contributions[name], np.int64) for name in _SUMMED_COLUMNS},
        }
    )
    counts = aggregate_by(votes, keys, **{name: (name, "sum") for name in _SUMMED_COLUMNS})
    return append_constant_column(counts, "snapshot", snapshot)


def _find_best_variants(searches: ArrowChunks, keys: list[str], summary: LogSummary) -> DataFrame:
    """Return each query's best display texts among the few that differ from the normalised query.

    `best_plain_variant` has the plain spelling. `best_other_spelling` has another, which passes
    the privacy threshold. Either may be null.
    """

    def count_variants(variant_keys: list[str], condition: pc.Expression) -> DataFrame:
        is_variant = pc.field("text") != pc.field("query")
        return (
            count_votes(
                searches,
                [*keys, *variant_keys],
                lambda rows: _add_spellings(rows.filter(is_variant)).filter(condition),
                summary,
                is_shared=False,
            )
            .to_dataframe(describe_counts([*keys, *variant_keys]))
            .drop("users")
        )

    spellings = count_variants(["spelling"], pc.field("spelling") != _PLAIN_SPELLING)
    variant = _build_sort_key("text", "weight")
    spelling_key = _build_spelling_key(
        "spelling_weight", variant, PrivacyThreshold(summary.min_users)
    )
    return (
        count_variants(["spelling", "text"], pc.scalar(True))
        .join(
            spellings.withColumnRenamed("weight", "spelling_weight"),
            ["snapshot", *keys, "spelling"],
            "left",
        )
        .groupBy("snapshot", *keys)
        .agg(
            F.min(F.when(F.col("spelling") == _PLAIN_SPELLING, variant)).alias(
                "best_plain_variant"
            ),
            F.min(spelling_key).alias("best_other_spelling"),
        )
    )


def _build_spelling_key(weight_column: str, variant: Column, threshold: PrivacyThreshold) -> Column:
    """Return a key that sorts the most frequent spelling first, or null below `threshold`."""
    weight = F.col(weight_column)
    return F.when(
        weight >= threshold.min_weight,
        F.struct((-weight).alias("negative_weight"), variant.alias("variant")),
    )


def _build_sort_key(text_column: str, weight_column: str) -> Column:
    """Return a key that sorts the most frequent text first.

    Ties go to the shortest text, then to lower case, so one user's decoration is never chosen.
    """
    return F.struct(
        (-F.col(weight_column)).alias("negative_weight"),
        F.length(text_column).alias("length"),
        (F.col(text_column) != F.lower(text_column)).alias("has_upper_case"),
        F.col(text_column).alias("text"),
    )
