"""Builds triples tables without Spark, as a user might supply them."""

import pyarrow as pa
import pyarrow.parquet as pq

from fmn_schemas.triples import TRIPLES
from tests.support.event_builder import START


def build_triple(query, positive, random=(), hard=(), typed=(), user="u"):
    """Return a row with `random` and `hard` negatives, and the `typed` queries in memory."""
    slots = [
        {"query": past_query, "action": past_query, "kind": 0, "signal": 1, "age_s": 60}
        for past_query in typed
    ]
    return {
        "user": user,
        "time": START,
        "query": query,
        "memory": slots,
        "positive": positive,
        "random_negatives": list(random),
        "hard_negatives": list(hard),
    }


def build_triples_table(rows):
    """Return `rows` as an Arrow table without the partition column."""
    return pa.Table.from_pylist(rows, TRIPLES.arrow_schema).drop_columns("split")


def write_triples(triples, split, rows, name="rows", **options):
    """Write `rows` to the partition `split` of the table at `triples`."""
    (split_directory := triples / f"split={split}").mkdir(parents=True, exist_ok=True)
    pq.write_table(build_triples_table(rows), split_directory / f"{name}.parquet", **options)


def build_ambiguous_triples(count):
    """Return `count` triples in which only the memory determines the positive for `apple`."""
    senses = [("banana", "cider"), ("laptop", "iphone"), ("cinema", "trailer")]
    positives = [positive for _, positive in senses]
    return [
        build_triple(
            "apple",
            positive,
            [other for other in positives if other != positive],
            [past_query],
            [past_query],
            str(index),
        )
        for index in range(count)
        for past_query, positive in [senses[index % 3]]
    ]
