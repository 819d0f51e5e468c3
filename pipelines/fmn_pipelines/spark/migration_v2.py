"""Converts what format versions 1 and 2 stored, whose keys kept accents and traditional Chinese."""

import numpy as np
import pyarrow as pa

from fmn.events.session_reader import renormalize_queries
from fmn_pipelines.spark.arrow_ops import combine_chunks


def migrate_cleaned_keys(lines: pa.Table) -> pa.Table:
    """Normalize the queries and the suggestions of the cleaned `lines` again, from their texts."""
    lists = combine_chunks(lines["suggestions"])
    keys, texts, clicked = lists.values.flatten()
    items = pa.StructArray.from_arrays(
        [renormalize_queries(texts, keys), texts, clicked], ["key", "text", "clicked"]
    )
    offsets = pa.array(np.asarray(lists.offsets))  # Arrow refuses a mask with a sliced array
    columns = {
        "query": renormalize_queries(combine_chunks(lines["text"]), combine_chunks(lines["query"])),
        "suggestions": pa.ListArray.from_arrays(offsets, items, mask=lists.is_null()),
    }
    return pa.table({name: columns.get(name, lines[name]) for name in lines.column_names})
