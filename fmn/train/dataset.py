"""Streams the triples table as shuffled batches, in bounded memory."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.errors import UserError
from fmn.runner.stage_cache import require_table
from fmn.storage.filesystem import StoragePath, resolve_filesystem
from fmn.storage.parquet import open_dataset, stream_parquet_file
from fmn.typing import BoolArray, FloatArray, IntArray
from fmn_schemas.triples import TRIPLES

BUFFER_ROWS = 32_768
# Adjacent rows belong to one user and share most of their memory. Shuffling them in short runs
# reduces the distinct texts that a batch must encode several times over.
SHUFFLE_RUN_LENGTH = 8
_READ_BATCH_SIZE = 4096
_SCHEMA = pa.schema(field for field in TRIPLES.arrow_schema if field.name not in ("split", "time"))


class TripleDataset:
    """The rows of the named `splits` of the table at `triples`."""

    def __init__(self, triples: StoragePath, *splits: str) -> None:
        require_table(triples, TRIPLES.name)
        self._filesystem, _ = resolve_filesystem(triples)
        directories = [path for split in splits if (path := triples / f"split={split}").is_dir()]
        self.files = sorted(file for path in directories for file in open_dataset(path).files)
        self.row_count = sum(map(self._validate_and_count_rows, self.files))

    def iter_batches(self, batch_size: int, seed: Sequence[int]) -> Iterator[pa.Table]:
        """Yield every row once, shuffled by `seed`, in batches of similar memory length."""
        rng = np.random.default_rng(seed)
        buffer = _SCHEMA.empty_table()
        for chunk in self.read_columns(_SCHEMA.names, rng):
            buffer = pa.concat_tables([buffer, chunk])
            if len(buffer) >= max(BUFFER_ROWS, batch_size):
                batched_row_count = len(buffer) - len(buffer) % batch_size
                yield from _iter_bucketed_batches(
                    buffer.slice(0, batched_row_count), batch_size, rng
                )
                buffer = buffer.slice(batched_row_count)
        yield from _iter_bucketed_batches(buffer, batch_size, rng)

    def read_columns(self, columns: list[str], rng: np.random.Generator) -> Iterator[pa.Table]:
        """Stream `columns`, with files and row groups in an order shuffled by `rng`."""
        schema = pa.schema(map(_SCHEMA.field, columns))
        for path in rng.permutation(self.files):
            with stream_parquet_file(str(path), self._filesystem) as file:
                row_groups = rng.permutation(file.num_row_groups).tolist()
                for batch in file.iter_batches(_READ_BATCH_SIZE, row_groups, columns):
                    yield pa.table(batch.select(columns).cast(schema))

    def _validate_and_count_rows(self, path: str) -> int:
        with stream_parquet_file(path, self._filesystem) as file:
            if missing := set(_SCHEMA.names) - set(file.schema_arrow.names):
                raise UserError(f"{path} lacks the columns {sorted(missing)}. See docs/tables.md.")
            try:
                file.schema_arrow.empty_table().select(_SCHEMA.names).cast(_SCHEMA)
            except (pa.ArrowException, TypeError) as error:
                raise UserError(f"{path} has a column of the wrong type: {error}") from None
            return int(file.metadata.num_rows)


class CandidateFrequencies:
    """How often each query is a candidate in `dataset`, hashed into `bucket_count` counts."""

    def __init__(self, dataset: TripleDataset, bucket_count: int = 1 << 22) -> None:
        self.row_count = dataset.row_count
        self._counts = np.zeros(bucket_count, np.float32)
        self._is_random_negative = np.zeros(bucket_count, bool)
        for chunk in dataset.read_columns(
            ["positive", "random_negatives"], np.random.default_rng(0)
        ):
            self._add_counts(chunk["positive"])
            buckets = self._add_counts(pc.list_flatten(chunk["random_negatives"]))
            self._is_random_negative[buckets] = True

    def is_in_pool(self, queries: Sequence[str]) -> BoolArray:
        """Return whether each of `queries` is in the pool.

        Triples do not list the pool, so it is inferred from their random negatives.
        """
        return self._is_random_negative[self._hash_queries(queries)]

    def compute_log_probabilities(self, queries: Sequence[str], batch_size: int) -> FloatArray:
        """Return the log probability of each of `queries` being sampled in one batch.

        A query is sampled if it is a positive or a random negative of `batch_size` rows.
        """
        expected_counts = (
            self._counts[self._hash_queries(queries)].clip(min=1) * batch_size / self.row_count
        )
        log_probabilities: FloatArray = np.log(-np.expm1(-expected_counts))
        return log_probabilities

    def _add_counts(self, queries: pa.ChunkedArray) -> IntArray:
        values, counts = pc.value_counts(queries).flatten()
        buckets = self._hash_queries(values.to_pylist())
        np.add.at(self._counts, buckets, counts.to_numpy())
        return buckets

    def _hash_queries(self, queries: Sequence[str]) -> IntArray:
        hashes = np.fromiter((zlib.crc32(query.encode()) for query in queries), np.int64)
        return hashes % len(self._counts)


def _iter_bucketed_batches(
    rows: pa.Table, batch_size: int, rng: np.random.Generator
) -> Iterator[pa.Table]:
    if not len(rows):
        return
    rows = rows.combine_chunks()
    run_indices = (np.arange(len(rows)) + rng.integers(SHUFFLE_RUN_LENGTH)) // SHUFFLE_RUN_LENGTH
    max_lengths = np.zeros(run_indices[-1] + 1)
    np.maximum.at(
        max_lengths, run_indices, pc.list_value_length(rows["memory"]).fill_null(0).to_numpy()
    )
    # A bucket spans a fourfold range of lengths, and is shuffled within.
    bucket = np.ceil(np.log2(1 + max_lengths) / 2)
    order = np.argsort((bucket + rng.random(len(bucket)))[run_indices], kind="stable")
    for start in rng.permutation(np.arange(0, len(rows), batch_size)):
        yield rows.take(order[start : start + batch_size])
