"""Builds the memory slots of each training example, by the same rules as the service."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from operator import attrgetter, itemgetter

import numpy as np
import pyarrow as pa

from fmn.events.feedback import Feedback, FeedbackMemoryBuilder
from fmn.events.search import ResultRecord, Search, SuggestionRecord
from fmn.typing import FloatArray, IntArray
from fmn_pipelines.spark.arrow_ops import combine_chunks, to_microseconds
from fmn_schemas.cleaned import ATTRIBUTE
from fmn_schemas.triples import SLOT


def to_search_records(rows: pa.Table) -> list[Search]:
    """Convert `rows` of the sessions table to records."""
    return list(
        map(
            Search,
            rows["query"].to_pylist(),
            (to_microseconds(rows["time"]) / 1e6).tolist(),
            _convert_lists(rows["results"], ResultRecord, len(ResultRecord.__struct_fields__)),
            _convert_lists(rows["suggestions"], SuggestionRecord),
            map(
                dict, _convert_lists(rows["profile"].cast(pa.list_(ATTRIBUTE)), lambda *pair: pair)
            ),
            strict=True,
        )
    )


def _convert_lists[T](
    column: pa.ChunkedArray, build_item: Callable[..., T], field_count: int | None = None
) -> list[tuple[T, ...]]:
    """Convert each list of structs in `column` to a tuple, calling `build_item` on their fields.

    With a `field_count`, only that many leading fields are read.
    """
    if not len((lists := combine_chunks(column)).values):
        return [()] * len(lists)
    fields = lists.values.flatten()[:field_count]
    items = tuple(map(build_item, *(field.to_pylist() for field in fields), strict=True))
    return [items[start:stop] for start, stop in pairwise(np.asarray(lists.offsets).tolist())]


def build_memory_column(
    memory_builder: FeedbackMemoryBuilder,
    searches: Sequence[Search],
    is_user_start: Sequence[bool],
    example_indices: Sequence[int],
) -> pa.ListArray:
    """Return the memory at each of the ascending `example_indices` into `searches`.

    `is_user_start` marks each user's first search. Consecutive memories overlap, so each is built
    as indices into one list of the feedback from `memory_builder`.
    """
    example_index_set = set(example_indices)
    feedback: list[Feedback] = []
    profile_feedback: list[Feedback] = []  # indexed -1, -2, and so on
    index_lists: list[Sequence[int]] = []  # the profile's and then the others, for each example
    user_start_index, profile_indices = 0, range(0)
    for index, search in enumerate(searches):
        if is_user_start[index]:
            user_start_index, profile_indices = len(feedback), range(0)
        if search.profile:
            previous_count = len(profile_feedback)
            profile_feedback += memory_builder.build_profile_feedback(search)
            profile_indices = range(-1 - previous_count, -1 - len(profile_feedback), -1)
        feedback += memory_builder.build_result_feedback(search)
        if index in example_index_set:
            indices = memory_builder.select_slot_indices(feedback, user_start_index)
            index_lists += profile_indices, indices
        previous = None if is_user_start[index] else searches[index - 1]
        # After a user's last search comes another user's, but no example then reads this feedback.
        next_query = searches[(index + 1) % len(searches)].normalized_query
        feedback += memory_builder.build_query_feedback(search, previous, next_query)
    feedback += reversed(profile_feedback)
    slot_indices, list_offsets = _concatenate_indices(index_lists)
    if profile_feedback:
        slot_indices %= len(feedback)
    offsets = list_offsets[::2]
    request_times = np.repeat(
        [searches[index].timestamp for index in example_indices], np.diff(offsets)
    )
    slot_array = _build_slot_array(feedback, slot_indices, request_times)
    return pa.ListArray.from_arrays(offsets.astype(np.int32), slot_array)


def _concatenate_indices(index_lists: Sequence[Sequence[int]]) -> tuple[IntArray, IntArray]:
    """Return `index_lists` as one array, and the offsets at which each starts and the last ends."""
    lengths = np.fromiter(map(len, index_lists), np.int64)
    offsets = np.cumulative_sum(lengths, include_initial=True)
    if set(map(type, index_lists)) != {range}:
        return np.fromiter(chain.from_iterable(index_lists), np.int64), offsets
    # Without compaction each is a run, which expands with no loop over the slots.
    starts, steps = (
        np.fromiter(map(attrgetter(name), index_lists), np.int64) for name in ("start", "step")
    )
    indices = np.arange(offsets[-1])
    if lengths[steps != 1].any():
        indices *= steps.repeat(lengths)
    indices += (starts - steps * offsets[:-1]).repeat(lengths)
    return indices, offsets


def _build_slot_array(
    feedback: Sequence[Feedback], slot_indices: IntArray, request_times: FloatArray
) -> pa.StructArray:
    """Return a slot for each of `slot_indices` into `feedback`, with its age at `request_times`.

    Its texts are dictionary-encoded, since each recurs in dozens of slots. Parquet stores them so.
    """
    queries, actions, kinds, signals, timestamps = (
        list(map(itemgetter(field), feedback)) for field in range(len(Feedback._fields))
    )
    ages = np.array(timestamps).take(slot_indices)
    np.subtract(request_times, ages, out=ages)
    fields = (
        pa.array(queries).dictionary_encode().take(slot_indices),
        pa.array(actions).dictionary_encode().take(slot_indices),
        np.frombuffer(bytes(kinds), np.int8).take(slot_indices),
        np.array(signals, np.float32).take(slot_indices),
        ages.astype(np.float32),
    )
    return pa.StructArray.from_arrays(fields, SLOT.names)
