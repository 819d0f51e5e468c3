"""Counts the distinct voters who saw each related search for a query, and who took it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fmn.text import normalize_query
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import combine_chunks, map_distinct
from fmn_pipelines.transforms.user_counts import (
    count_votes,
    explode_lists,
)
from fmn_schemas.candidates import IMPRESSION_RANK_LIMITS, IMPRESSIONS
from fmn_schemas.sessions import LogSummary

IMPRESSION_COLUMNS = ("time", "query", "next_query", "suggestions")


def count_impressions(searches: ArrowChunks, summary: LogSummary) -> DataFrame:
    """Count the voters of each pair of a query in `searches` and a suggestion shown for it.

    The pair itself must pass `summary.min_users`.
    """
    flags = ["taken", *IMPRESSION_RANK_LIMITS]
    counts = count_votes(searches, ["query", "suggestion"], _extract_impressions, summary, flags)
    return counts.to_dataframe(IMPRESSIONS.arrow_schema)


def _extract_impressions(rows: pa.Table) -> pa.Table:
    impressions = explode_lists(rows, "time", shown=combine_chunks(rows["suggestions"]))
    parents, shown = np.asarray(impressions["row"]), combine_chunks(impressions["shown"])
    suggestions = map_distinct(normalize_query, pc.struct_field(shown, "text"), pa.string())
    # Typing a query that is on screen counts as taking it.
    is_typed = pc.equal(suggestions, rows["next_query"].take(parents)).fill_null(False)
    ranks = 1 + np.arange(len(parents)) - np.searchsorted(parents, parents)
    columns = {
        **{name: impressions[name] for name in ("voter", "weight", "time")},
        "query": rows["query"].take(parents),
        "suggestion": suggestions,
        "taken": pc.or_(pc.struct_field(shown, "clicked"), is_typed),
        **{name: ranks <= limit for name, limit in IMPRESSION_RANK_LIMITS.items()},
    }
    return pa.table(columns).filter(pc.field("suggestion") != "")
