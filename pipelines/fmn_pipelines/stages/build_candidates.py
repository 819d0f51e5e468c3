"""The stage that computes the query pool and the global counts from the sessions table."""

import logging
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc
from pyspark.sql import SparkSession

from fmn.model.vocabulary import read_segmenter
from fmn.settings import Settings
from fmn.storage.filesystem import make_absolute
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.spark.tables import stage_table, write_staged_tables
from fmn_pipelines.transforms import candidates, scopes
from fmn_pipelines.transforms.categories import CATEGORY_COLUMNS, find_top_categories
from fmn_pipelines.transforms.clicks import CLICK_COLUMNS, count_clicks
from fmn_pipelines.transforms.impressions import IMPRESSION_COLUMNS, count_impressions
from fmn_pipelines.transforms.phrases import PHRASE_COLUMNS, count_phrases
from fmn_pipelines.transforms.pool import POOL_COLUMNS, compute_pool
from fmn_pipelines.transforms.user_counts import require_contiguous_voters
from fmn_schemas.candidates import (
    CATEGORIES,
    CLICKS,
    IMPRESSIONS,
    LATEST,
    PHRASES,
    POOL,
    QUERY_TRANSITIONS,
    SCOPE_PHRASES,
    SCOPE_POOL,
    SCOPES,
    WORDS,
)
from fmn_schemas.catalogue import PRODUCTS
from fmn_schemas.sessions import LogSummary

logger = logging.getLogger(__name__)

_FIRST_VERSION_WITH_CATEGORIES = 4


def build_candidates(
    spark: SparkSession, output_directory: OutputLayout, settings: Settings
) -> None:
    """Write the pool and the other candidate tables under `output_directory`.

    `settings` is unused: the privacy threshold and the time split are those of the sessions table.
    """
    read_searches = partial(read_search_chunks, spark, output_directory.sessions)
    require_contiguous_voters(read_searches([]))
    summary = LogSummary.read(output_directory.sessions)
    segmenter = read_segmenter(output_directory.vocab)
    transition_searches = read_searches(candidates.TRANSITION_COLUMNS)
    frames = [
        (POOL, compute_pool(read_searches(POOL_COLUMNS), segmenter, summary)),
        (QUERY_TRANSITIONS, candidates.count_transitions(transition_searches, summary)),
        (WORDS, candidates.count_words(transition_searches, segmenter, summary)),
        (PHRASES, count_phrases(read_searches(PHRASE_COLUMNS), segmenter, summary)),
        (CLICKS, count_clicks(read_searches(CLICK_COLUMNS), summary)),
        (IMPRESSIONS, count_impressions(read_searches(IMPRESSION_COLUMNS), summary)),
    ]
    if summary.scope_count:
        scoped_searches = read_searches([*POOL_COLUMNS, "scope"])
        frames += [
            (SCOPES, scopes.count_scopes(scoped_searches, summary)),
            (SCOPE_POOL, scopes.compute_scope_pool(scoped_searches, segmenter, summary)),
            (SCOPE_PHRASES, scopes.count_scope_phrases(scoped_searches, segmenter, summary)),
        ]
    products_path = None
    if output_directory.has_catalogue and summary.format_version >= _FIRST_VERSION_WITH_CATEGORIES:
        products_path = make_absolute(output_directory.catalogue / PRODUCTS.name)
    if summary.has_categories or products_path:
        click_searches = read_searches(CATEGORY_COLUMNS)
        frames.append((CATEGORIES, find_top_categories(click_searches, summary, products_path)))
    if output_directory.has_catalogue:  # its phrases stand in for a thin log's queries
        frames = [(replace(table, may_be_empty=True), frame) for table, frame in frames]
    with stage_table(output_directory.candidates) as staging_path:
        write_staged_tables(dict(frames), staging_path)
    pool_size = open_dataset(output_directory.candidates / POOL.name).count_rows(
        filter=pc.field("snapshot") == LATEST
    )
    logger.info(f"{pool_size:,} queries that at least {summary.min_users} users typed")
