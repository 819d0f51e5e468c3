"""Tests of summing the counts of all chunks by key."""

from collections import Counter
from random import Random

import pyarrow as pa

from fmn_pipelines.spark.arrow_batches import ArrowChunks, chunk_by_key
from fmn_pipelines.spark.arrow_ops import aggregate_by
from fmn_pipelines.spark.arrow_shuffle import sum_by_key

SCHEMA = pa.schema({"first": pa.string(), "second": pa.string(), "users": pa.int64()})


def test_sum_by_key_adds_up_each_key_across_tasks_chunks_and_buckets(spark):
    rng, texts = Random(0), ["", "a", "a\0b", "苹果", None, *map(str, range(10))]
    rows = [(rng.choice(texts), rng.choice(texts), rng.randrange(2**40)) for _ in range(900)]
    table = pa.table(list(zip(*rows, strict=True)), SCHEMA)

    def read_chunks(batches):
        for task_index in (index for batch in batches for index in batch["id"].to_pylist()):
            task_rows = table.slice(300 * task_index, 300)
            yield from (task_rows[:100], task_rows[:0], task_rows[100:])

    counts = ArrowChunks(spark.range(3, numPartitions=3), read_chunks)
    sums = sum_by_key(counts, ["first", "second"], search_count=500_000).to_dataframe(SCHEMA)
    expected = Counter()
    for first, second, user_count in rows:
        expected[first, second] += user_count
    assert Counter(map(tuple, sums.collect())) == Counter((*k, v) for k, v in expected.items())


def test_sum_by_key_keeps_each_value_of_chunk_key_in_one_chunk(spark):
    rows = [{"first": f"a{i % 7}", "second": f"b{i}", "count": 1} for i in range(200)]
    counts = chunk_by_key(spark.createDataFrame(pa.Table.from_pylist(rows)), "second")
    sums = sum_by_key(counts, ["first", "second"], 500_000, chunk_key="first")
    sizes = sums.map(lambda chunk: aggregate_by(chunk, ["first"], count=("count", "sum")))
    actual = sizes.to_dataframe({"first": pa.string(), "count": pa.int64()}).collect()
    assert sorted(map(tuple, actual)) == sorted(Counter(row["first"] for row in rows).items())
