"""The click graph: which of the pool's queries lead to the same results."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.caches import cache_text
from fmn.index.click_edges import keep_first_rows
from fmn.index.mmap_table import read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, sort_by_first_column
from fmn.typing import FloatArray

_BY_QUERY, _BY_RESULT = "clicks-by-query", "clicks-by-result"
_POPULARITY_MULTIPLE, _MAX_POPULARITY_DISCOUNT = 3, 0.3
_CACHE_SIZE = 2000


def write_click_graph(edges: pa.Table, pool: pa.Table, directory: Path) -> None:
    """Index `edges`, in descending `users`, by query and by the rows of `pool` in `directory`."""
    edges = keep_first_rows(edges, "query")
    users = np.asarray(edges["users"])
    rows = pc.index_in(edges["query"], pool["query"])
    # Edges below the privacy threshold are missing. Of a query whose clicks are scattered, the one
    # edge that passes would otherwise appear to have them all.
    query_users = np.asarray(pool["users"].take(rows).fill_null(0))
    linked_users = pc.sum(pool["users"].take(rows.unique())).as_py() or 1
    click_rate = min(users.sum() / linked_users, 1)
    fractions = users / np.maximum(_sum_users_by(edges, "query"), click_rate * query_users)
    # Every broad query leads to the best-sellers, which is no sign of a common topic.
    result_fractions = _sum_users_by(edges, "result") / max(users.sum(), 1)
    fractions -= np.minimum(_POPULARITY_MULTIPLE * result_fractions, _MAX_POPULARITY_DISCOUNT)
    edges = edges.append_column("fraction", pa.array(fractions, pa.float64()))
    edges = edges.append_column("row", rows).filter(fractions > 0)
    for name, table in (
        (_BY_QUERY, edges.select(["query", "result", "fraction"])),
        (_BY_RESULT, edges.drop_null().select(["result", "row", "fraction"])),
    ):
        write_mmap_table(sort_by_first_column(table), directory, name)


def _sum_users_by(edges: pa.Table, node_column: str) -> FloatArray:
    """Return for each of `edges` the users of all edges with the same `node_column`."""
    codes = np.asarray(edges[node_column].combine_chunks().dictionary_encode().indices)
    return np.bincount(codes, np.asarray(edges["users"]))[codes]


class ClickGraph:
    """The click graph in a release's `directory`."""

    def __init__(self, directory: Path) -> None:
        by_query, by_result = (
            SortedIndex(read_mmap_table(directory, name)) for name in (_BY_QUERY, _BY_RESULT)
        )

        @cache_text(_CACHE_SIZE)
        def find_neighbors(query: str, clicked_ids: Collection[str]) -> Mapping[int, float]:
            """Map pool rows to the fraction of clicks that they share with `query`, highest first.

            For a query without edges, the results `clicked_ids` of its own search stand in.
            """
            fractions = by_query.read_mapping(query) or {
                result: 1 / len(clicked_ids) for result in clicked_ids
            }
            overlaps: dict[int, float] = defaultdict(float)
            for result, fraction in fractions.items():
                for row, other_fraction in by_result.read_mapping(result).items():
                    overlaps[row] += min(fraction, other_fraction)
            return dict(sorted(overlaps.items(), key=lambda item: (-item[1], item[0])))

        self.find_neighbors = find_neighbors
