"""Gives the results that a log reports only by id their titles from the catalogue."""

import pyarrow as pa
import pyarrow.compute as pc

from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn_pipelines.spark.arrow_ops import combine_chunks


def fill_result_titles(products_path: StoragePath, searches: pa.Table) -> pa.Table:
    """Return `searches` with each missing title taken from the table at `products_path`.

    A result is a product if its id is that product's id or link. Of several titles, as in a
    catalogue with several scopes, the lowest is used, here and in serving.
    """
    result_lists = combine_chunks(searches["results"])
    results = result_lists.values
    fields = dict(zip(results.type.names, results.flatten(), strict=True))
    ids = fields["id"].filter(fields["title"].is_null()).unique().drop_null()
    if not len(ids):
        return searches
    is_reported = pc.field("id").isin(ids) | pc.field("link").isin(ids)
    products = open_dataset(products_path).to_table(["id", "link", "title"], filter=is_reported)
    products = products.sort_by("title")
    rows = pc.coalesce(*(pc.index_in(fields["id"], products[key]) for key in ("id", "link")))
    fields["title"] = pc.coalesce(fields["title"], combine_chunks(products["title"].take(rows)))
    results = pa.StructArray.from_arrays(fields.values(), fields=list(results.type))
    result_lists = pa.ListArray.from_arrays(result_lists.offsets, results, result_lists.type)
    return searches.set_column(searches.column_names.index("results"), "results", result_lists)
