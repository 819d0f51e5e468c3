"""Mines and writes a catalogue's tables in one process, without Spark."""

from collections import defaultdict
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from fmn.release.stock import replace_catalogue_stock
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_pipelines.readers.catalogue import Product
from fmn_pipelines.transforms.catalogue.mentions import analyze_product
from fmn_pipelines.transforms.catalogue.selection import select_phrases
from fmn_schemas.catalogue import CATALOGUE_SUMMARY, PRODUCT_PHRASES, PRODUCTS

CATALOGUE_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def build_product(title, brand="", category="", product_id=None, in_stock=True, scope="", link=""):
    """Return a product. `category` is a path whose levels are separated by ` > `."""
    categories = category.split(" > ") if category else []
    return Product(product_id or title, scope, in_stock, link, title, brand, categories)


def mine_phrases(products):
    """Return the analysis of each of `products`, and their phrases."""
    analyses = [analyze_product(p.title, p.brand, p.categories, Segmenter()) for p in products]
    signatures_by_mention = defaultdict(set)
    for analysis in analyses:
        for mention in analysis.mentions:
            signatures_by_mention[mention].add(analysis.signature)
    counts = [(mention, len(items)) for mention, items in signatures_by_mention.items()]
    return analyses, select_phrases(counts, len({analysis.signature for analysis in analyses}))


def write_catalogue(root, products):
    """Write the catalogue of `products`, and their stock, to the output directory `root`."""
    output_directory, (analyses, phrases) = OutputLayout(root), mine_phrases(products)
    product_rows = [
        product._asdict()
        | analysis._asdict()
        | {"phrase_keys": [mention.key for mention in analysis.mentions if mention.text]}
        for product, analysis in zip(products, analyses, strict=True)
    ]
    for table, rows in (
        (PRODUCTS, product_rows),
        (PRODUCT_PHRASES, [p._asdict() for p in phrases]),
    ):
        (path := output_directory.catalogue / table.name).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows, table.arrow_schema), path / "rows.parquet")
    (output_directory.catalogue / CATALOGUE_SUMMARY).touch()
    stock = pa.Table.from_pylist(product_rows, PRODUCTS.arrow_schema)
    replace_catalogue_stock(output_directory, stock, CATALOGUE_TIME)
