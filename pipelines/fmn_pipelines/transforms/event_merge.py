"""Merges the log rows of each search into one row, by the rules of `Event.merge_updates`.

The rules exist twice because the callers differ. The service merges one update at a time into an
`Event`. Sessionize merges every row of a log, for which a validated Python object per row is too
slow, so this module works on Arrow columns. It must also give the same result for any order of rows
with equal times, since a log with several writers has no defined order.

`test_merge_search_rows_equals_event_merge_updates` holds the two equal, and
`test_merge_search_rows_caps_long_lists_like_event_merge_updates` does so for lists over the length
limit. Both are in tests/pipelines/transforms/test_event_merge.py.
"""

from collections.abc import Callable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.events.event import MAX_ACTIONS, MAX_PROFILE_FIELDS, Event
from fmn.typing import BoolArray, IntArray
from fmn_pipelines.spark.arrow_ops import (
    argsort_rows,
    build_list_array,
    combine_chunks,
    dictionary_encode,
    mark_run_starts,
)

# Maps a column and the start indices of its groups to one value for each group.
Reducer = Callable[[pa.Array, IntArray], pa.Array]


def merge_search_rows(rows: pa.Table, is_search_start: BoolArray) -> dict[str, pa.Array]:
    """Return the merged columns of the sorted `rows`. `is_search_start` marks each first row."""
    start_indices, search_indices = np.flatnonzero(is_search_start), is_search_start.cumsum() - 1
    values = {
        name: reduce_groups(combine_chunks(rows[name]), start_indices)
        for name, reduce_groups in SCALAR_REDUCERS.items()
    }
    lists = {name: _merge_lists(rows, search_indices, name) for name in LIST_REDUCERS}
    profile = lists["profile"]
    lists["profile"] = pa.MapArray.from_arrays(profile.offsets, *profile.values.flatten())
    return values | lists


def _merge_lists(rows: pa.Table, search_indices: IntArray, column: str) -> pa.ListArray:
    """Merge each search's lists in `column`: one item per identity, in order of appearance."""
    items, reducers = _flatten_items(rows, search_indices, column), LIST_REDUCERS[column][1]
    parent_indices = np.asarray(items["search"])
    group_keys = parent_indices * len(items) + np.asarray(dictionary_encode(items["identity"]))
    group_order = group_keys.argsort(kind="stable")
    start_indices = np.flatnonzero(mark_run_starts(pa.array(group_keys[group_order])))
    fields = [
        reduce_groups(combine_chunks(items[name]).take(group_order), start_indices)
        for name, reduce_groups in reducers.items()
    ]
    first_indices = group_order[start_indices]  # into `items`
    merged_items = pa.StructArray.from_arrays(fields, list(reducers)).take(first_indices.argsort())
    lists = build_list_array(merged_items, parent_indices[first_indices], search_indices[-1] + 1)
    max_length = MAX_PROFILE_FIELDS if column == "profile" else MAX_ACTIONS
    if not len(overflow_indices := np.flatnonzero(np.diff(lists.offsets) > max_length)):
        return lists
    # Which items a full list keeps depends on the order of its updates. Such lists are rare.
    bounds = zip(
        parent_indices.searchsorted(overflow_indices),
        parent_indices.searchsorted(overflow_indices + 1),
        strict=True,
    )
    capped_lists = [_merge_as_events(items[start:stop], column) for start, stop in bounds]
    indices = np.arange(len(lists))
    indices[overflow_indices] = len(lists) + np.arange(len(overflow_indices))
    return pa.concat_arrays([lists, pa.array(capped_lists, lists.type)]).take(indices)


def _merge_as_events(items: pa.Table, column: str) -> list[dict[str, Any]]:
    """Merge the `items` of one search's `column` with `Event.merge_updates`, row by row."""
    event = Event(query="")
    for _, row_items in groupby(items.to_pylist(), itemgetter("row")):
        item_list = list(row_items)
        values = (
            {item["key"]: item["value"] for item in item_list} if column == "profile" else item_list
        )
        event = event.merge_updates(Event.model_validate({"query": "", column: values}))
    if column == "profile":
        return [{"key": key, "value": value} for key, value in event.profile.items()]
    return [action.model_dump() for action in getattr(event, column)]


def _flatten_items(rows: pa.Table, search_indices: IntArray, column: str) -> pa.Table:
    """Flatten the lists in `column` of `rows` to a table of items, in order of appearance."""
    lists = combine_chunks(rows[column])
    fields = pa.Table.from_struct_array(lists.flatten())
    row_indices, offsets = np.asarray(lists.value_parent_indices()), np.asarray(lists.offsets)
    identities = LIST_REDUCERS[column][0](fields)
    sort_keys = {
        "search": search_indices[row_indices],
        "time": rows["time"].take(row_indices),
        # At equal times, shorter lists update the longest.
        "negative_length": -np.diff(offsets)[row_indices],
        "rank": rows["rank"].fill_null(-1).take(row_indices),
        "first_identity": identities.take(offsets[row_indices]),  # keeps a list contiguous
        "position": np.arange(len(row_indices)) - offsets[row_indices],
        "identity": identities,
    }
    items = pa.table(sort_keys | {name: fields[name] for name in fields.column_names})
    order = argsort_rows(items)
    if "clicked" in items.column_names:
        clicked = items["clicked"].fill_null(False)
        items = items.drop_columns("clicked").append_column("clicked", clicked)
    selected_items = items.select(["search", "identity", *LIST_REDUCERS[column][1]]).append_column(
        "row", [row_indices]
    )
    return selected_items.take(order[np.asarray(identities.is_valid())[order]])


def _take_first(values: pa.Array, start_indices: IntArray) -> pa.Array:
    return values.take(start_indices)


def _take_last_valid(values: pa.Array, start_indices: IntArray) -> pa.Array:
    indices = np.maximum.reduceat(
        np.where(values.is_valid(), np.arange(len(values)), -1), start_indices
    )
    return values.take(pa.array(indices, mask=indices < 0))


def _reduce_any(values: pa.Array, start_indices: IntArray) -> pa.Array:
    return pa.array(np.logical_or.reduceat(np.asarray(values.fill_null(False)), start_indices))


def _reduce_max(values: pa.Array, start_indices: IntArray) -> pa.Array:
    """Return the maximum of each group of `values`. Negative values count as null."""
    maxima = np.fmax.reduceat(np.asarray(values.fill_null(-1)), start_indices)
    return pa.array(maxima, mask=~(maxima >= 0))


SCALAR_REDUCERS: Mapping[str, Reducer] = {
    **dict.fromkeys(["user", "voter", "vote_strength", "time", "query", "text"], _take_first),
    "request_id": _take_last_valid,
    "scope": _take_last_valid,
    "result_count": _reduce_max,
    "converted": _reduce_any,
}
# For each list column: the identity of an item, and the reducer of each field over equal items.
LIST_REDUCERS: Mapping[str, tuple[Callable[[pa.Table], pa.ChunkedArray], Mapping[str, Reducer]]] = {
    "results": (
        lambda items: pc.coalesce(items["id"], items["title"]),
        {
            "id": _take_last_valid,
            "title": _take_last_valid,
            "clicked": _reduce_any,
            "dwell_s": _reduce_max,
            "category": _take_last_valid,
        },
    ),
    "suggestions": (lambda items: items["key"], {"text": _take_first, "clicked": _reduce_any}),
    "profile": (
        lambda items: pc.if_else(items["value"].is_valid(), items["key"], None),
        {"key": _take_first, "value": _take_last_valid},
    ),
}
