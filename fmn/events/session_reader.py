"""Reads the sessions table back as events, without Spark."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fmn.events.event import Event
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn.text import normalize_query
from fmn_schemas.sessions import LOG_SUMMARY, LogSummary

_FIRST_VERSION_WITH_FOLDED_KEYS = 3


def parse_event_row(row: Mapping[str, Any]) -> Event:
    """Convert a `row` of the sessions table to an event whose `user` is the user key."""
    return Event.model_validate({**row, "query": row["text"], "profile": dict(row["profile"])})


def read_rows_by_user(
    sessions_path: StoragePath, row_filter: pc.Expression | None = None
) -> Iterator[list[dict[str, Any]]]:
    """Stream each user's rows in `sessions_path` that match `row_filter`, oldest first."""
    dataset = open_dataset(sessions_path)
    batches = dataset.to_batches(filter=row_filter, batch_size=8192, fragment_readahead=1)
    rows = (row for batch in batches for row in batch.to_pylist())
    users = (list(group) for _, group in groupby(rows, itemgetter("user")))
    if not has_outdated_keys(sessions_path):
        return users
    return (
        migrate_search_keys(pa.Table.from_pylist(user_rows, dataset.schema)).to_pylist()
        for user_rows in users
    )


def has_outdated_keys(sessions_path: StoragePath) -> bool:
    """Return whether the table at `sessions_path` predates the present `normalize_query`."""
    return (sessions_path / LOG_SUMMARY).exists() and (
        LogSummary.read(sessions_path).format_version < _FIRST_VERSION_WITH_FOLDED_KEYS
    )


def renormalize_queries(texts: pa.Array, stored_queries: pa.Array) -> pa.Array:
    """Return the present normalized query of each of `texts` whose stored query is not null.

    A text that now normalizes to nothing keeps its entry in `stored_queries`.
    """
    encoded = pc.if_else(stored_queries.is_valid(), texts, None).dictionary_encode()
    queries = [normalize_query(text) or None for text in encoded.dictionary.to_pylist()]
    return pc.coalesce(pa.array(queries, pa.string()).take(encoded.indices), stored_queries)


def migrate_search_keys(searches: pa.Table) -> pa.Table:
    """Normalize `query` and `next_query` of consecutive `searches` again, from their `text`.

    A search whose successor is absent, or now has the same query, gets no next query.
    """
    queries = renormalize_queries(*(searches[name].combine_chunks() for name in ("text", "query")))
    next_queries = pa.concat_arrays([queries[1:], pa.nulls(1, pa.string())])
    has_next = pc.and_(
        searches["next_query"].is_valid(), pc.not_equal(queries, next_queries).fill_null(False)
    )
    columns = {
        "query": queries,
        "next_query": pc.if_else(has_next, next_queries, None),
        "next_time": pc.if_else(has_next, searches["next_time"], None),
    }
    return pa.table({name: columns.get(name, searches[name]) for name in searches.column_names})
