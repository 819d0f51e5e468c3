"""Sums the counts of all chunks by key, with a shuffle that Spark does not look into.

Spark's own aggregation converts, hashes and copies each row several times, and most n-grams and
queries have a row in only a few chunks. Here it shuffles one Arrow stream for each chunk and
bucket of keys, and Arrow adds up each bucket.
"""

from collections.abc import Iterator, Sequence
from hashlib import shake_128
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fmn.typing import IntArray
from fmn_pipelines.spark.arrow_batches import ArrowChunks, Batches, chunk_by_key
from fmn_pipelines.spark.arrow_ops import aggregate_by, combine_chunks, mark_run_starts

_STREAM_SCHEMA = pa.schema({"bucket": pa.int32(), "stream": pa.binary()})
_SEARCHES_PER_BUCKET, _MAX_BUCKETS = 25_000, 4096
_BYTE_HASHES = np.frombuffer(shake_128().digest(512), "<u2")


def sum_by_key(
    counts: ArrowChunks, keys: Sequence[str], search_count: int, chunk_key: str | None = None
) -> ArrowChunks:
    """Return a row for each value of the string columns `keys`, with the other columns summed.

    `search_count` is the size of the log behind `counts`, and sets the number of buckets. With
    `chunk_key`, one of `keys`, all the rows with one value of it are in one chunk of the result.
    """
    bucket_count = min(1 + search_count // _SEARCHES_PER_BUCKET, _MAX_BUCKETS)
    hashed_keys = [chunk_key] if chunk_key else keys
    streams = counts.map(lambda rows: _serialize_buckets(rows, hashed_keys, bucket_count))
    shuffled = chunk_by_key(streams.to_dataframe(_STREAM_SCHEMA), "bucket")
    read_streams = shuffled.read_chunks

    def sum_buckets(batches: Batches) -> Iterator[pa.Table]:
        for chunk in read_streams(batches):
            starts = np.flatnonzero(mark_run_starts(chunk["bucket"]))
            for start, stop in pairwise([*starts, len(chunk)]):
                rows = pa.concat_tables(
                    pa.ipc.open_stream(stream.as_buffer()).read_all()
                    for stream in chunk["stream"][start:stop]
                )
                sums = {name: (name, "sum") for name in rows.column_names if name not in keys}
                yield aggregate_by(rows, keys, **sums)

    return ArrowChunks(shuffled.task_input, sum_buckets)


def _serialize_buckets(rows: pa.Table, keys: Sequence[str], bucket_count: int) -> pa.Table:
    """Split `rows` into `bucket_count` buckets by a hash of `keys`, and serialize each."""
    buckets = np.sum([_hash_texts(rows[key]) for key in keys], 0, np.uint16) % bucket_count
    sorted_rows = rows.combine_chunks().take(buckets.argsort(kind="stable"))
    values, sizes = np.unique(buckets, return_counts=True)
    options, streams = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False), []
    for stop, size in zip(sizes.cumsum(), sizes, strict=True):
        with pa.ipc.new_stream(
            sink := pa.BufferOutputStream(), rows.schema, options=options
        ) as ipc:
            ipc.write_table(sorted_rows[stop - size : stop])
        streams.append(sink.getvalue().to_pybytes())
    return pa.table([values.tolist(), streams], _STREAM_SCHEMA)


def _hash_texts(texts: pa.ChunkedArray) -> IntArray:
    """Return 16 bits for each of `texts`, the same in every process, without Python objects."""
    array = combine_chunks(texts).fill_null("").cast(pa.large_binary())
    _, offset_buffer, content = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset :][: len(array) + 1]
    byte_hashes = _BYTE_HASHES[np.frombuffer(content, np.uint8)]
    return np.diff(np.cumulative_sum(byte_hashes, dtype=np.uint16, include_initial=True)[offsets])
