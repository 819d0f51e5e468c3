"""Turns a release's per-scope Parquet tables into one set of indexes for all its scopes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.release.aliases import Alias
from fmn.release.pool import COUNT_COLUMNS
from fmn.release.scopes import MIN_LOCAL_SPELLING_USERS, write_scope_index
from fmn.release.table_paths import read_optional_table
from fmn_schemas.candidates import SCOPE_PHRASES, SCOPE_POOL, SCOPES, TREND_HALF_LIFE_DAYS


def list_queries_with_results(directory: Path) -> pa.Array:
    """Return the normalized queries that find results in some scope of the release `directory`."""
    entries = read_optional_table(directory, SCOPE_POOL)
    return entries.filter(~pc.field("fruitless"))["query"].unique()


def write_scopes(
    pool: pa.Table, typed_pool: pa.Table, aliases: Mapping[str, Alias], directory: Path
) -> None:
    """Index the scopes of the tables in `directory`.

    `pool` is the site's pool as it is served, and `typed_pool` is the one with its `aliases`.
    """
    names = read_optional_table(directory, SCOPES)["scope"].unique().sort()
    entries, phrases = (
        rows.append_column("scope_id", pc.index_in(rows["scope"], names))
        for rows in (read_optional_table(directory, table) for table in (SCOPE_POOL, SCOPE_PHRASES))
    )
    zero_results, entries = (
        entries.filter(condition) for condition in (pc.field("fruitless"), ~pc.field("fruitless"))
    )
    entries = _merge_spellings(_annotate_spellings(entries, pool, typed_pool, aliases))
    write_scope_index(names, _scale_counts(entries, pool), zero_results, phrases, directory)


def _annotate_spellings(
    entries: pa.Table, pool: pa.Table, typed_pool: pa.Table, aliases: Mapping[str, Alias]
) -> pa.Table:
    """Add the `pool_row` that each of `entries` spells, and its `priority` as that row's spelling.

    The site's spelling wins, unless the scope contradicts the site: its users prefer an alias that
    is the rarer form on the whole site, as a locale does. A misspelling that few typed has no
    priority, and is never shown.
    """
    queries, user_counts = entries["query"].to_pylist(), entries["users"].to_pylist()
    site_counts = dict(
        zip(*typed_pool.select(["query", "users"]).to_pydict().values(), strict=True)
    )

    def get_priority(query: str, user_count: int) -> float | None:
        if (alias := aliases.get(query)) is None:
            return user_count + 0.5
        if alias.is_correction and user_count < MIN_LOCAL_SPELLING_USERS:
            return None
        return user_count if site_counts[query] < site_counts[alias.target] else 0

    targets = pa.array([aliases[q].target if q in aliases else q for q in queries], pa.string())
    priorities = pa.array(map(get_priority, queries, user_counts, strict=True), pa.float64())
    entries = entries.append_column("pool_row", pc.index_in(targets, pool["query"]))
    return entries.append_column("priority", priorities).filter(pc.field("pool_row").is_valid())


def _merge_spellings(entries: pa.Table) -> pa.Table:
    """Keep one of `entries` for each scope and pool row, with the counts of all its spellings."""
    entries = entries.sort_by([("priority", "descending"), ("query", "ascending")])
    groups = (
        entries.append_column("index", pa.array(np.arange(len(entries))))
        .group_by(["scope_id", "pool_row"], use_threads=False)
        .aggregate([("index", "min"), *((name, "sum") for name in COUNT_COLUMNS)])
    )
    merged = entries.drop_columns(COUNT_COLUMNS).take(groups["index_min"])
    for name in COUNT_COLUMNS:
        merged = merged.append_column(name, groups[f"{name}_sum"])
    return merged.filter(pc.field("priority").is_valid())


def _scale_counts(entries: pa.Table, pool: pa.Table) -> pa.Table:
    """Scale each scope's counts in `entries` to the totals of `pool`, and sort by popularity.

    The ranker was fitted on the whole site, and so sees a query's share of the scope's users.
    """
    scope_ids = np.asarray(entries["scope_id"], np.int64)
    columns = {name: entries[name] for name in entries.column_names}
    columns["user_count"] = entries["users"]
    popularity = np.zeros(len(entries))
    for name in COUNT_COLUMNS:
        counts = np.asarray(entries[name], np.float64)
        # `follow_users` is read as a fraction of `users`.
        unit = name if name in TREND_HALF_LIFE_DAYS else "users"
        scope_totals = np.bincount(scope_ids, np.asarray(entries[unit], np.float64))[scope_ids]
        shares = counts / np.maximum(scope_totals, 1)
        columns[name] = (shares * max(pc.sum(pool[unit]).as_py(), 1)).astype(np.float32)
        popularity += shares * (name == unit)
    order = [("scope_id", "ascending"), ("popularity", "descending"), ("pool_row", "ascending")]
    return pa.table(columns | {"popularity": popularity}).sort_by(order)
