"""Finds the category in which each query is most clicked, on the whole site and in each scope."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import append_constant_column, combine_chunks, select_top_rows
from fmn_pipelines.transforms.user_counts import (
    count_votes,
    explode_lists,
)
from fmn_schemas.candidates import CATEGORIES, WHOLE_SITE
from fmn_schemas.sessions import LogSummary

CATEGORY_COLUMNS = ("time", "query", "results", "scope")


def find_top_categories(
    searches: ArrowChunks, summary: LogSummary, products_path: StoragePath | None = None
) -> DataFrame:
    """Return, for each query of `searches`, the category in which the most voters clicked.

    The pair must pass `summary.min_users` inside its scope. A result without a category has that
    of its product in the table at `products_path`, if that is given.
    """
    extract_clicks = partial(_extract_clicks, products_path)
    keys, order = ["scope", "query"], [("users", "descending"), ("category", "ascending")]
    return (
        count_votes(searches, [*keys, "category"], extract_clicks, summary, chunk_key="query")
        .map(lambda counts: select_top_rows(counts, [*keys, "snapshot"], order, 1))
        .to_dataframe(CATEGORIES.arrow_schema)
    )


def _extract_clicks(products_path: StoragePath | None, rows: pa.Table) -> pa.Table:
    results = explode_lists(rows, "time", shown=combine_chunks(rows["results"]))
    clicks = results.filter(pc.struct_field(results["shown"], "clicked"))
    categories = pc.struct_field(clicks["shown"], "category")
    scopes = rows["scope"].take(clicks["row"])
    if products_path:
        ids = pc.struct_field(clicks["shown"], "id")
        categories = pc.coalesce(categories, _find_product_categories(products_path, ids, scopes))
    columns = {"query": rows["query"].take(clicks["row"]), "category": categories}
    clicks = pa.table({name: clicks[name] for name in ("voter", "weight", "time")} | columns)
    return pa.concat_tables(
        [append_constant_column(clicks, "scope", WHOLE_SITE), clicks.append_column("scope", scopes)]
    ).drop_null()


def _find_product_categories(
    products_path: StoragePath, ids: pa.ChunkedArray, scopes: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Return the most specific category of the product with each of `ids` as its id or link.

    A product's row for the click's scope, among `scopes`, is preferred, since its category may be
    in that scope's language.
    """
    distinct_ids = ids.unique().drop_null()
    is_clicked = pc.field("id").isin(distinct_ids) | pc.field("link").isin(distinct_ids)
    has_category = pc.list_value_length(pc.field("categories")) > 0
    products = open_dataset(products_path).to_table(
        ["id", "link", "scope", "categories"], filter=is_clicked & has_category
    )
    products = products.append_column("category", pc.list_element(products["categories"], 0))
    products = products.sort_by([("scope", "ascending"), ("category", "ascending")])
    scoped_ids = pc.binary_join_element_wise(scopes, ids, "\n")
    scoped_rows = (
        pc.index_in(scoped_ids, pc.binary_join_element_wise(products["scope"], products[key], "\n"))
        for key in ("id", "link")
    )
    any_rows = (pc.index_in(ids, products[key]) for key in ("id", "link"))
    return products["category"].take(pc.coalesce(*scoped_rows, *any_rows))
