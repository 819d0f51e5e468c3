"""Tests the chunking of Arrow batches, and the Parquet writer."""

from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.errors import UserError
from fmn_pipelines.spark.arrow_batches import ArrowChunks, _split_into_chunks, read_search_chunks
from fmn_pipelines.spark.error_translation import translate_spark_errors
from fmn_pipelines.spark.parquet_writer import write_chunks


@given(st.lists(st.integers(0, 12)).map(sorted), st.integers(1, 6), st.integers(1, 100))
def test_split_into_chunks_keeps_every_row_and_splits_no_user(users, batch_rows, chunk_bytes):
    batches = pa.table({"user": pa.array(users, pa.int64())}).to_batches(batch_rows)
    chunks = [
        chunk["user"].to_pylist() for chunk in _split_into_chunks(batches, "user", chunk_bytes)
    ]
    assert [user for chunk in chunks for user in chunk] == users
    assert all(earlier[-1] != later[0] for earlier, later in pairwise(chunks))


def test_split_into_chunks_ends_chunk_at_size_limit():
    batches = pa.table({"user": range(1000)}).to_batches(10)
    # 800 bytes are 100 rows. A full chunk passes its last user on to the next.
    row_counts = [len(chunk) for chunk in _split_into_chunks(batches, "user", 800)]
    assert row_counts == [99, *[100] * 9, 1]


def test_write_chunks_commits_only_successful_files_across_many_partitions(spark, tmp_path):
    def generate_chunks(batches):
        for number in (n for batch in batches for n in batch["id"].to_pylist()):
            yield pa.table({"n": [number], "kind": [number % 20]})

    (temporary_path := tmp_path / "_temporary").mkdir()
    pq.write_table(pa.table({"n": [0]}), temporary_path / "failed-attempt")
    row_counts = write_chunks(
        ArrowChunks(spark.range(100, numPartitions=2), generate_chunks), tmp_path, "kind"
    )
    assert row_counts == {str(kind): 5 for kind in range(20)}
    rows = pq.read_table(tmp_path).sort_by("n").to_pylist()
    assert rows == [{"n": n, "kind": n % 20} for n in range(100)]
    assert not temporary_path.exists()


def test_read_error_names_corrupt_parquet_file(spark, tmp_path):
    rows = ArrowChunks(spark.range(1), lambda ids: [pa.table({"user": ["someone"]}) for _ in ids])
    write_chunks(rows, tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes().replace(b"someone", b"someonf"))
    with pytest.raises(UserError, match=f"Cannot read .*{file.name}"), translate_spark_errors():
        read_search_chunks(spark, tmp_path, []).to_dataframe({"user": pa.string()}).collect()
    with pytest.raises(UserError, match=f"Cannot read .*{file.name}"), translate_spark_errors():
        spark.read.parquet(str(tmp_path)).collect()
