"""Samples the negative queries of training examples. A chunk has N examples.

Every sample is determined by the example's hash, so partitioning has no effect. Queries are
compared by id: a row of the pool, or a larger number for any other query of the chunk.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.index.mmap_table import ABSENT, lookup_rows
from fmn.settings.training import TripleSettings
from fmn.text import Segmenter
from fmn.typing import BoolArray, IntArray
from fmn_pipelines.spark.arrow_ops import build_list_array, combine_chunks, map_distinct
from fmn_pipelines.transforms.labels import Labels
from fmn_pipelines.transforms.vocab import split_query_words

MAX_LIST_LENGTH = 32


class _IdLists(NamedTuple):
    """Lists of query ids, each of which is a span of `ids`."""

    ids: IntArray
    starts: IntArray
    lengths: IntArray

    @classmethod
    def group_ids(cls, ids: IntArray, list_indices: IntArray, list_count: int) -> Self:
        """Put the first MAX_LIST_LENGTH `ids` of each of `list_indices` into that list.

        An empty list follows the `list_count` others, for the index ABSENT.
        """
        lengths = np.bincount(list_indices, minlength=list_count + 1)
        sorted_ids = ids[list_indices.argsort(kind="stable")]
        return cls(sorted_ids, lengths.cumsum() - lengths, np.minimum(lengths, MAX_LIST_LENGTH))

    def select_lists(self, indices: IntArray) -> Self:
        """Return the lists at `indices`."""
        return self._replace(starts=self.starts[indices], lengths=self.lengths[indices])


class NegativeSampler:
    """Samples from the `pool` and `transitions` tables, as many as `settings` specify.

    It holds the pool in memory, as a server does. It is built once and broadcast to the executors.
    """

    def __init__(
        self,
        pool: pa.Table,
        transitions: pa.Table,
        segmenter: Segmenter,
        settings: TripleSettings,
        seed: int,
    ) -> None:
        self._segmenter, self._settings = segmenter, settings
        pool = pool.sort_by([("users", "descending"), ("query", "ascending")])
        self._queries = queries = combine_chunks(pool["query"])
        self._rows = dict(zip(queries.to_pylist(), count()))
        shuffled_rows = np.random.default_rng(seed).permutation(len(pool))
        self._shuffled = _IdLists(shuffled_rows, np.array([0]), np.array([len(pool)]))

        transitions = transitions.sort_by([("users", "descending"), ("follower", "ascending")])
        pairs = {name: pc.index_in(transitions[name], queries) for name in ("follower", "query")}
        next_rows, rows = map(np.asarray, pa.table(pairs).drop_null().columns)
        self._next_queries = _IdLists.group_ids(next_rows, rows, len(pool))

        words = combine_chunks(pool["words"])
        postings = pa.table({"word": words.flatten(), "row": words.value_parent_indices()})
        postings = postings.group_by(["word", "row"]).aggregate([]).sort_by("row")
        frequencies = postings.group_by("word").aggregate([("row", "count")])
        by_rarity = frequencies.sort_by([("row_count", "ascending"), ("word", "ascending")])["word"]
        self._word_ranks = dict(zip(by_rarity.to_pylist(), count()))
        word_ranks = np.asarray(pc.index_in(postings["word"], by_rarity))
        self._postings = _IdLists.group_ids(np.asarray(postings["row"]), word_ranks, len(by_rarity))

    def sample_negatives(self, labels: Labels) -> tuple[pa.ListArray, pa.ListArray]:
        """Return the random and the hard negatives of `labels`: none that their session took.

        Hard negatives alternate between the ignored suggestions, the next queries of the query, and
        the queries that share a word with the positive.
        """
        ignored, pool_size = labels.ignored_suggestions, len(self._queries)
        taken = combine_chunks(labels.taken_queries["query"])
        columns = labels.queries, labels.positives, ignored.flatten(), taken
        encoded = pa.concat_arrays(columns).dictionary_encode()
        rows = lookup_rows(encoded.dictionary.to_pylist(), self._rows)
        ids = np.where(rows == ABSENT, pool_size + np.arange(len(rows)), rows)
        query_ids, positive_ids, ignored_ids, taken_ids = np.split(
            ids[np.asarray(encoded.indices)], np.cumsum(list(map(len, columns[:-1])))
        )
        id_count = pool_size + len(rows)
        taken_keys = np.sort(np.asarray(labels.taken_queries["session"]) * id_count + taken_ids)

        def mark_taken(examples: IntArray, sampled_ids: IntArray) -> BoolArray:
            keys = labels.session_indices[examples, None] * id_count + sampled_ids
            return np.equal(taken_keys.take(taken_keys.searchsorted(keys), mode="clip"), keys)

        def sample_ids(lists: _IdLists, sample_size: int) -> IntArray:
            return _sample_consecutive(lists, sample_size, labels.hashes, mark_taken)

        def decode_ids(samples: IntArray) -> pa.ListArray:
            examples, _ = (samples != ABSENT).nonzero()
            flat_ids = samples[samples != ABSENT]
            is_other = flat_ids >= pool_size
            texts = pc.coalesce(
                self._queries.take(pa.array(flat_ids, mask=is_other)),
                encoded.dictionary.take(pa.array(flat_ids - pool_size, mask=~is_other)),
            )
            return build_list_array(texts, examples, len(samples))

        offsets, hard_count = np.asarray(ignored.offsets), self._settings.hard_negatives
        hard_lists = (
            _IdLists(ignored_ids, offsets[:-1], np.diff(offsets)),
            self._next_queries.select_lists(np.where(query_ids < pool_size, query_ids, ABSENT)),
            self._find_overlapping_queries(labels.positives, positive_ids),
        )
        hard_ids = _interleave_distinct([sample_ids(lists, hard_count) for lists in hard_lists])
        random_lists = self._shuffled.select_lists(np.zeros(len(query_ids), np.int64))
        random_ids = sample_ids(random_lists, self._settings.random_negatives)
        return decode_ids(random_ids), decode_ids(hard_ids)

    def _find_overlapping_queries(self, positives: pa.Array, positive_ids: IntArray) -> _IdLists:
        """List the pool queries with the rarest word of each positive that another query has."""
        words, postings = split_query_words(positives, self._segmenter), self._postings
        ranks = np.asarray(
            map_distinct(self._word_ranks.get, words.flatten(), pa.int64()).fill_null(ABSENT)
        )
        examples = np.asarray(words.value_parent_indices())[ranks != ABSENT]
        ranks = ranks[ranks != ABSENT]
        is_shared = (postings.lengths[ranks] > 1) | (
            postings.ids[postings.starts[ranks]] != positive_ids[examples]
        )
        best_ranks = np.full(len(positives), len(self._word_ranks))  # the empty list
        np.minimum.at(best_ranks, examples[is_shared], ranks[is_shared])
        return postings.select_lists(best_ranks)


def _sample_consecutive(
    lists: _IdLists,
    sample_size: int,
    hashes: IntArray,
    mark_taken: Callable[[IntArray, IntArray], BoolArray],
) -> IntArray:
    """Return consecutive ids of each of `lists`, from where its hash points, as [N, sample_size].

    It wraps around, skips what `mark_taken` marks for those examples, and pads with ABSENT.
    """
    samples = np.full((len(hashes), sample_size), ABSENT)
    examples, width = np.flatnonzero(lists.lengths * sample_size), sample_size
    while len(examples):
        lengths, steps = lists.lengths[examples, None], np.arange(width)
        offsets = (hashes[examples, None] % lengths + steps) % lengths
        ids = lists.ids[lists.starts[examples, None] + offsets]  # [examples, width]
        is_kept = (steps < lengths) & ~mark_taken(examples, ids)
        kept_counts = is_kept.cumsum(axis=1)
        rows, columns = (is_kept & (kept_counts <= sample_size)).nonzero()
        samples[examples[rows], kept_counts[rows, columns] - 1] = ids[rows, columns]
        examples = examples[(kept_counts[:, -1] < sample_size) & (width < lengths[:, 0])]
        width *= 4
    return samples


def _interleave_distinct(samples: list[IntArray]) -> IntArray:
    """Alternate between `samples`, each [N, size], and keep the first `size` distinct ids.

    The other entries of the result are ABSENT.
    """
    example_count, size = samples[0].shape
    ids = np.stack(samples, axis=2).reshape(example_count, len(samples) * size)
    order = ids.argsort(axis=1, kind="stable")
    rows, columns = (np.diff(np.take_along_axis(ids, order, axis=1)) == 0).nonzero()
    ids[rows, order[rows, columns + 1]] = ABSENT
    return np.where((ids != ABSENT).cumsum(axis=1) <= size, ids, ABSENT)
