"""Counts the distinct voters of each edge of the click graph, from a query to a result."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import append_constant_column, combine_chunks, encode_rows
from fmn_pipelines.transforms.user_counts import (
    count_votes,
    explode_lists,
)
from fmn_schemas.candidates import CLICKS
from fmn_schemas.sessions import LogSummary

CLICK_COLUMNS = ("time", "query", "results")
_ANY_QUERY = ""


def count_clicks(searches: ArrowChunks, summary: LogSummary) -> DataFrame:
    """Count the voters who clicked each result for each query of `searches`, and for any query.

    The pair itself must pass `summary.min_users`, which implies that its query and result do.
    """
    counts = count_votes(
        searches, ["query", "result"], _extract_clicks, summary, chunk_key="result"
    )
    return counts.map(_add_result_users).to_dataframe(CLICKS.arrow_schema)


def _add_result_users(counts: pa.Table) -> pa.Table:
    """Replace each row of `counts` for any query with the column `result_users` of the others."""
    codes = encode_rows(counts.select(["result", "snapshot"]))
    np.maximum.at(result_users := np.zeros_like(codes), codes, np.asarray(counts["users"]))
    counts = counts.append_column("result_users", [result_users[codes]])
    return counts.filter(pc.not_equal(counts["query"], _ANY_QUERY))


def _extract_clicks(rows: pa.Table) -> pa.Table:
    results = explode_lists(rows, "time", shown=combine_chunks(rows["results"]))
    result_ids = pc.struct_field(results["shown"], "id")
    is_clicked = pc.and_(pc.struct_field(results["shown"], "clicked"), result_ids.is_valid())
    clicks = results.drop_columns("shown").append_column("result", result_ids).filter(is_clicked)
    return pa.concat_tables(
        [
            clicks.append_column("query", rows["query"].take(clicks["row"])),
            append_constant_column(clicks, "query", _ANY_QUERY),
        ]
    )
