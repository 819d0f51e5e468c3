"""The stage that builds training examples from the sessions and candidates tables."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from fmn.errors import UserError
from fmn.events.feedback import FeedbackMemoryBuilder
from fmn.events.session_gap import SessionGap
from fmn.model.vocabulary import read_segmenter
from fmn.settings import Settings
from fmn.storage.atomic_write import replace_text
from fmn.storage.filesystem import make_absolute
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn_pipelines.spark.arrow_batches import CHUNK_BYTES, read_search_chunks
from fmn_pipelines.spark.parquet_writer import write_chunks
from fmn_pipelines.spark.tables import stage_table, validate_staged_table
from fmn_pipelines.transforms.co_clicks import CoClickSampler
from fmn_pipelines.transforms.negatives import NegativeSampler
from fmn_pipelines.transforms.result_titles import fill_result_titles
from fmn_pipelines.transforms.time_split import MIN_SHARED_QUERIES
from fmn_pipelines.transforms.triples import SEARCH_COLUMNS, TripleBuilder
from fmn_schemas.candidates import CLICKS, HELD_OUT, POOL, QUERY_TRANSITIONS
from fmn_schemas.catalogue import PRODUCTS
from fmn_schemas.sessions import LOG_SUMMARY, LogSummary
from fmn_schemas.table import CHECKS_FILE, Table
from fmn_schemas.triples import TRAIN, TRIPLE_SETTINGS, TRIPLES

logger = logging.getLogger(__name__)


def build_triples(spark: SparkSession, output_directory: OutputLayout, settings: Settings) -> None:
    """Write the triples table under `output_directory`, as `settings.triples` specifies."""

    def read_held_out(table: Table, *columns: str) -> pa.Table:
        dataset = open_dataset(output_directory.candidates / table.name)
        return dataset.to_table(list(columns), filter=pc.field("snapshot") == HELD_OUT)

    triple_settings, summary = settings.triples, LogSummary.read(output_directory.sessions)
    pool = read_held_out(POOL, "query", "words", "users")
    if output_directory.has_catalogue and len(pool) < MIN_SHARED_QUERIES:
        with stage_table(output_directory.triples) as staging_path:
            replace_text(staging_path / CHECKS_FILE, "[]")
        logger.info("no examples, since users share too few queries yet")
        return
    transitions = read_held_out(QUERY_TRANSITIONS, "query", "follower", "users")
    clicks = read_held_out(CLICKS, "query", "result", "users", "result_users")
    segmenter, broadcast = read_segmenter(output_directory.vocab), spark.sparkContext.broadcast
    with ThreadPoolExecutor(1) as executor:  # both mostly sort, which releases the GIL
        pending_co_clicks = executor.submit(
            CoClickSampler, clicks if triple_settings.co_clicks else clicks[:0]
        )
        sampler = broadcast(
            NegativeSampler(pool, transitions, segmenter, triple_settings, settings.seed)
        )
        co_clicks = broadcast(pending_co_clicks.result())
    builder = TripleBuilder(
        triple_settings,
        summary,
        FeedbackMemoryBuilder(triple_settings, SessionGap(summary.gap_minutes)),
        settings.seed,
    )
    # The output grows with `memory_slots`, since a search recurs in the memory of many examples.
    chunk_bytes = 4 * CHUNK_BYTES // max(triple_settings.memory_slots, 64)
    searches = read_search_chunks(spark, output_directory.sessions, SEARCH_COLUMNS, chunk_bytes)
    if output_directory.has_catalogue:
        products_path = make_absolute(output_directory.catalogue / PRODUCTS.name)
        searches = searches.map(partial(fill_result_titles, products_path))
    with stage_table(output_directory.triples) as staging_path:
        triples = searches.map(
            lambda rows: builder.build_triples(rows, sampler.value, co_clicks.value)
        )
        row_counts = write_chunks(triples, staging_path, partition_column="split")
        sampler.destroy()
        co_clicks.destroy()
        if TRAIN not in row_counts and not output_directory.has_catalogue:
            raise UserError(
                f"Too little data to learn from: no session before the validation split has "
                f"{triple_settings.min_session} to {triple_settings.max_session} searches "
                "(triples.min_session, triples.max_session)."
            )
        validate_staged_table(spark, replace(TRIPLES, may_be_empty=True), staging_path)
        replace_text(staging_path / TRIPLE_SETTINGS, triple_settings.model_dump_json())
        replace_text(staging_path / LOG_SUMMARY, summary.model_dump_json())
    logger.info(
        "examples: %s",
        ", ".join(f"{count:,} {split}" for split, count in sorted(row_counts.items())),
    )
