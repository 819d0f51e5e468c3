"""Finds the searches that are training examples, with the positive of each.

A chunk has S searches, of which N are examples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from fmn.events.search import Search
from fmn.settings.training import TripleSettings
from fmn.text import normalize_query
from fmn.typing import IntArray
from fmn_pipelines.spark.arrow_ops import (
    build_list_array,
    combine_chunks,
    map_distinct,
    mark_run_starts,
    to_microseconds,
)
from fmn_pipelines.transforms.co_clicks import CoClickSampler


class Labels(NamedTuple):
    """The examples of a chunk. Every query is normalized."""

    search_indices: IntArray  # [N], ascending
    session_indices: IntArray  # [N]
    hashes: IntArray  # [N]: pseudorandom, and independent of the other examples
    queries: pa.Array  # [N]
    positives: pa.Array  # [N]
    ignored_suggestions: pa.ListArray  # [N]
    taken_queries: pa.Table
    """Each `query` that was typed, clicked or made a positive in a `session`."""


def find_labels(
    rows: pa.Table,
    searches: Sequence[Search],
    co_clicks: CoClickSampler,
    settings: TripleSettings,
    seed: int,
) -> Labels:
    """Label `rows`, whose records are `searches`, within the session lengths of `settings`.

    The positive is the suggestion clicked, or else the session's next query. `co_clicks` supplies
    that of a session with one search. `seed` determines the hashes.
    """
    queries = combine_chunks(rows["query"])
    is_session_start = mark_run_starts(rows["user"], rows["session"])
    sessions = is_session_start.cumsum() - 1  # [S]
    session_lengths = np.bincount(sessions)[sessions]  # [S]
    positions = np.arange(len(rows)) - np.flatnonzero(is_session_start)[sessions]  # [S]
    hashes = _hash_searches(rows, positions, seed)
    shown = _list_other_suggestions(combine_chunks(rows["suggestions"]), queries)
    clicked, ignored = shown.filter(shown["clicked"]), shown.filter(pc.invert(shown["clicked"]))

    # Each search's positive is an index into `texts`, or -1.
    sources = np.where(positions + 1 < session_lengths, np.arange(1, len(rows) + 1), -1)
    clicking_searches, first_clicks = np.unique(np.asarray(clicked["search"]), return_index=True)
    sources[clicking_searches] = len(queries) + first_clicks
    is_too_short = session_lengths < settings.min_session
    sources[is_too_short | (session_lengths > settings.max_session)] = -1
    (singles,) = (session_lengths == 1).nonzero()
    sources[singles] = len(queries) + len(clicked) + np.arange(len(singles))
    co_clicked = map(
        co_clicks.sample_positive,
        map(searches.__getitem__, singles.tolist()),
        hashes[singles].tolist(),
        strict=True,
    )
    texts = queries, combine_chunks(clicked["query"]), pa.array(co_clicked, pa.string())
    positives = pa.concat_arrays(texts).take(pa.array(sources, mask=sources < 0))

    # The next query equals this one if it is repeated in another scope.
    indices = np.flatnonzero(pc.not_equal(positives, queries).fill_null(False))
    ignored = ignored.filter(session_lengths[np.asarray(ignored["search"])] > 1)
    ignored_lists = build_list_array(
        combine_chunks(ignored["query"]), np.asarray(ignored["search"]), len(rows)
    )
    taken_queries = {
        "session": sessions[np.concatenate([np.arange(len(rows)), clicked["search"], indices])],
        "query": pa.concat_arrays([*texts[:2], positives := positives.take(indices)]),
    }
    return Labels(
        indices,
        sessions[indices],
        hashes[indices],
        queries.take(indices),
        positives,
        ignored_lists.take(indices),
        pa.table(taken_queries),
    )


def _list_other_suggestions(suggestions: pa.ListArray, queries: pa.Array) -> pa.Table:
    """Return the `search`, `query` and `clicked` of each suggestion that is not its own query."""
    items, search_indices = suggestions.flatten(), suggestions.value_parent_indices()
    suggested = map_distinct(normalize_query, items.field("text"), pa.string())
    shown = pa.table(
        {"search": search_indices, "query": suggested, "clicked": items.field("clicked")}
    )
    is_other = pc.not_equal(suggested, queries.take(search_indices))
    return shown.filter(pc.and_(is_other, pc.not_equal(suggested, "")))


def _hash_searches(rows: pa.Table, positions: IntArray, seed: int) -> IntArray:
    """Return 63 bits that `seed` and the user, time and position of each of `rows` determine."""
    users = combine_chunks(rows["user"]).dictionary_encode()
    hashes = hash_array(users.dictionary.to_numpy(zero_copy_only=False))[np.asarray(users.indices)]
    for values in (np.full(len(rows), seed), to_microseconds(rows["time"]), positions):
        hashes = hash_array(hashes + values.astype(np.uint64))
    return np.asarray(hashes >> 1, np.int64)
