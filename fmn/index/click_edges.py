"""Selects the edges of the click graph that are evidence of a common topic."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

MAX_EDGES_PER_NODE = 30
_MIN_COVERED_FRACTION = 0.4


def select_topical_edges(clicks: pa.Table) -> pa.Table:
    """Return the edges of the table `clicks`, by descending `users`, without those of hubs.

    A hub, such as an encyclopedia or a home page, is clicked for all sorts of queries. A result
    counts as one if its MAX_EDGES_PER_NODE heaviest edges cover too few of its users.
    """
    order = [("users", "descending"), ("query", "ascending"), ("result", "ascending")]
    edges = keep_first_rows(clicks.sort_by(order), "result")
    results = edges.group_by("result").aggregate([("users", "sum"), ("result_users", "max")])
    is_topical = pc.field("users_sum") >= pc.field("result_users_max") * _MIN_COVERED_FRACTION
    return edges.filter(pc.is_in(edges["result"], results.filter(is_topical)["result"]))


def keep_first_rows(edges: pa.Table, node_column: str) -> pa.Table:
    """Return the first MAX_EDGES_PER_NODE rows of `edges` for each value of `node_column`."""
    nodes = edges[node_column]
    return edges.filter(
        pc.less(
            pc.subtract(pc.rank(nodes, tiebreaker="first"), pc.rank(nodes, tiebreaker="min")),
            MAX_EDGES_PER_NODE,
        )
    )


def compute_overlap(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """Return the probability mass that two distributions share, given as counts by result."""
    first_total, second_total = sum(first.values()), sum(second.values())
    return sum(
        min(first[result] / first_total, second[result] / second_total)
        for result in first.keys() & second.keys()
    )
