"""The stage that reads a product catalogue, and mines its phrases."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import batched
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from fmn.release.stock import replace_catalogue_stock
from fmn.runner import stage_cache
from fmn.runner.fingerprint import compute_fingerprint
from fmn.settings import Settings
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn.text import Segmenter
from fmn_pipelines.readers.catalogue import CatalogueReader, Product
from fmn_pipelines.readers.files import LogFile, find_files
from fmn_pipelines.spark.arrow_batches import read_file_chunks
from fmn_pipelines.spark.arrow_ops import aggregate_by, combine_chunks, disable_gc
from fmn_pipelines.spark.error_translation import translate_spark_errors
from fmn_pipelines.spark.parquet_writer import write_chunks
from fmn_pipelines.spark.tables import (
    get_writer_session,
    read_table,
    stage_table,
    to_spark_schema,
    validate_staged_table,
    write_staged_table,
)
from fmn_pipelines.transforms.catalogue.mentions import Mention, analyze_product
from fmn_pipelines.transforms.catalogue.selection import (
    MAX_PHRASES,
    Phrase,
    get_min_titles,
    select_phrases,
)
from fmn_schemas.catalogue import (
    CATALOGUE_SUMMARY,
    NOUN_PHRASE,
    PRODUCT_PHRASES,
    PRODUCTS,
    CatalogueSummary,
)

logger = logging.getLogger(__name__)

_ROWS_PER_FILE = 25_000
_MAX_COLLECTED_MENTIONS = 5 * MAX_PHRASES
_MENTION = pa.struct(dict.fromkeys(Mention._fields, pa.string()))
_COPIED_COLUMNS = ("id", "scope", "in_stock", "link", "title")
_ROW_SCHEMA = pa.schema(
    [
        *map(PRODUCTS.arrow_schema.field, _COPIED_COLUMNS),
        ("brand", pa.string()),
        PRODUCTS.arrow_schema.field("categories"),
    ]
)
_ANALYSIS_SCHEMA = pa.schema(
    [
        *map(PRODUCTS.arrow_schema.field, (*_COPIED_COLUMNS, "terms", "categories")),
        ("mentions", pa.list_(_MENTION)),
        ("signature", pa.int64()),
        PRODUCTS.arrow_schema.field("phrase_keys"),
    ]
)


def run_catalogue_job(
    locations: Sequence[str], output_directory: OutputLayout, settings: Settings, run_bytes: int = 0
) -> None:
    """Build the catalogue of `output_directory` from `locations`, unless it is up to date.

    `run_bytes` is the size of all input of the run, whose later stages share the JVM.
    """
    files = find_files(locations)
    version = compute_fingerprint(
        [(file.location, filesystem.parse_path(file.location)) for file in files]
    )
    with translate_spark_errors():
        stage_cache.BUILD_CATALOGUE.run_if_stale(
            output_directory,
            settings,
            partial(build_catalogue, files, output_directory, settings, run_bytes),
            version,
        )


def build_catalogue(
    files: Sequence[LogFile], output_directory: OutputLayout, settings: Settings, run_bytes: int = 0
) -> None:
    """Write the products of `files`, their phrases and their stock to `output_directory`."""
    reader = CatalogueReader(files, settings.catalogue, required_roles=["title"])
    segmenter, modified_time = (
        Segmenter.from_file(settings.vocab.user_dictionary),
        _get_mtime(files),
    )
    with stage_table(output_directory.catalogue) as staging_path:
        scratch_path = staging_path / "scratch"
        # Reading comes first, so that a mistake in the file is reported before Spark starts.
        _write_rows(reader.iter_products(), scratch_path / "rows")
        spark = get_writer_session(max(run_bytes, sum(file.size for file in files)))
        rows = read_file_chunks(spark, scratch_path / "rows", _ROW_SCHEMA.names)
        analyses_path, products_path = scratch_path / "analyses", staging_path / PRODUCTS.name
        write_chunks(rows.map(partial(_analyze_rows, segmenter)), analyses_path)
        phrases = _mine_phrases(spark, analyses_path)
        phrase_frame = spark.createDataFrame(phrases, to_spark_schema(PRODUCT_PHRASES))
        write_staged_table(phrase_frame, PRODUCT_PHRASES, staging_path / PRODUCT_PHRASES.name)
        write_chunks(read_file_chunks(spark, analyses_path, PRODUCTS.names), products_path)
        validate_staged_table(spark, PRODUCTS, products_path)
        stock = open_dataset(products_path).to_table(["id", "scope", "in_stock"])
        summary = CatalogueSummary(
            inputs=[PurePath(file.location).name for file in files],
            products=len(stock),
            in_stock=pc.sum(stock["in_stock"]).as_py(),
            rejected=reader.rejected_counts,
            phrases=Counter(phrase.kind for phrase in phrases),
            titles_hash=_hash_titles(read_table(spark, PRODUCTS, products_path)),
        )
        replace_text(staging_path / CATALOGUE_SUMMARY, summary.model_dump_json(indent=1))
        filesystem.remove_path(scratch_path)
    replace_catalogue_stock(output_directory, stock, modified_time)
    logger.info(
        f"{summary.products:,} products, {summary.in_stock:,} in stock, "
        f"give {len(phrases):,} phrases"
    )
    reader.log_rejections()


def _get_mtime(files: Sequence[LogFile]) -> datetime:
    return max(filesystem.get_file_info(filesystem.parse_path(f.location)).mtime for f in files)


def _hash_titles(products: DataFrame) -> int:
    hashes = products.select(
        F.xxhash64("id", "link", "title", "categories").alias("hash")
    ).distinct()
    return int(hashes.agg(F.bit_xor("hash")).collect()[0][0])


def _write_rows(products: Iterator[Product], directory: StoragePath) -> None:
    """Write `products` to Parquet files in `directory`, each of which becomes one Spark task."""
    filesystem.create_directory(directory)
    for index, batch in enumerate(batched(products, _ROWS_PER_FILE, strict=False)):
        file_system, path = filesystem.resolve_filesystem(directory / f"part-{index:05}.parquet")
        rows = pa.table(list(zip(*batch, strict=True)), _ROW_SCHEMA)
        pq.write_table(rows, path, filesystem=file_system)


@disable_gc()
def _analyze_rows(segmenter: Segmenter, rows: pa.Table) -> pa.Table:
    """Apply `analyze_product` to `rows`, and return them with `_ANALYSIS_SCHEMA`."""
    fields = rows.select(["title", "brand", "categories"]).to_pydict().values()
    analyses = list(map(partial(analyze_product, segmenter=segmenter), *fields, strict=True))
    phrase_keys = [
        [mention.key for mention in analysis.mentions if mention.text] for analysis in analyses
    ]
    columns = [*rows.select(_COPIED_COLUMNS).columns, *zip(*analyses, strict=True), phrase_keys]
    return pa.table(columns, _ANALYSIS_SCHEMA)


def _list_signatures(analyses: pa.Table) -> pa.Table:
    """Return each distinct mention of `analyses` with its distinct `signatures`."""
    mentions = combine_chunks(analyses["mentions"])
    rows = pa.Table.from_struct_array(mentions.flatten()).append_column(
        "signature", analyses["signature"].take(mentions.value_parent_indices())
    )
    return aggregate_by(rows, Mention._fields, signatures=("signature", "distinct"))


def _mine_phrases(spark: SparkSession, analyses_path: StoragePath) -> list[Phrase]:
    """Count the distinct titles of each mention at `analyses_path`, and select the phrases."""
    signatures = open_dataset(analyses_path).to_table(["signature"])["signature"]
    title_count = pc.count_distinct(signatures).as_py()
    counts = (
        read_file_chunks(spark, analyses_path, ["mentions", "signature"])
        .map(_list_signatures)
        .to_dataframe(pa.schema([*_MENTION, ("signatures", pa.list_(pa.int64()))]))
        .groupBy(*Mention._fields)
        .agg(F.size(F.array_distinct(F.flatten(F.collect_list("signatures")))).alias("titles"))
        .withColumn("key_titles", F.sum("titles").over(Window.partitionBy("key")))
        .where(
            (F.col("kind") != NOUN_PHRASE) | (F.col("key_titles") >= get_min_titles(title_count))
        )
        .orderBy(F.desc("key_titles"), *Mention._fields)
        .limit(_MAX_COLLECTED_MENTIONS)
        .toArrow()
    )
    mentions = map(Mention, *counts.select(Mention._fields).to_pydict().values(), strict=True)
    return select_phrases(zip(mentions, counts["titles"].to_pylist(), strict=True), title_count)
