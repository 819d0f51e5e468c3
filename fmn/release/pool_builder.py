"""Turns a release's Parquet tables into the pool that is served, with its aliases merged."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn.index.click_edges import select_topical_edges
from fmn.release.aliases import Alias, AliasFinder
from fmn.release.categories import write_category_index
from fmn.release.click_graph import write_click_graph
from fmn.release.click_through import write_click_through
from fmn.release.completion_index import write_completion_index
from fmn.release.language_model import LanguageModel, write_language_model
from fmn.release.pool import COUNT_COLUMNS, write_pool
from fmn.release.scope_builder import list_queries_with_results, write_scopes
from fmn.release.speller import Speller, write_deletion_index, write_word_corrections
from fmn.release.table_paths import get_table_path
from fmn.release.term_statistics import TermStatistics
from fmn.text.campaign_codes import mark_campaign_codes
from fmn_schemas.candidates import CLICKS, POOL, QUERY_TRANSITIONS, TREND_HALF_LIFE_DAYS


def write_lookups(directory: Path) -> list[str]:
    """Write the memory-mapped indexes of the tables in `directory`. Return the pool's queries."""
    pool, transitions, clicks = (
        pq.read_table(get_table_path(directory, table.name))
        for table in (POOL, QUERY_TRANSITIONS, CLICKS)
    )
    is_code = pa.array(mark_campaign_codes(pool["text"].to_pylist()), pa.bool_())
    codes, pool = pool["query"].filter(is_code), pool.filter(pc.invert(is_code))
    clicks = select_topical_edges(clicks)

    term_statistics = TermStatistics(directory)
    write_language_model(directory)
    write_deletion_index(term_statistics, directory)
    speller = Speller(directory, term_statistics, LanguageModel(directory), {})
    alias_finder = AliasFinder(pool, transitions, clicks)
    aliases = alias_finder.find_aliases(speller.correct_tokens)
    write_word_corrections(alias_finder.word_corrections, directory)

    zero_result_queries = pool["query"].filter(pool["fruitless"])
    # A query that only one scope has results for needs a row, which other lists then reject.
    has_results = ~pc.field("fruitless") | pc.field("query").isin(
        list_queries_with_results(directory)
    )
    typed_pool, pool = pool, _sort_by_popularity(_merge_aliases(pool, aliases).filter(has_results))
    if not len(pool):
        return []
    transitions = _sum_users(transitions, ["query", "follower"], aliases)
    is_listed = pc.field("follower").isin(pool["query"].combine_chunks())
    transitions = transitions.filter(is_listed & (pc.field("query") != pc.field("follower")))
    write_pool(pool, transitions, aliases, zero_result_queries, codes, directory)
    write_completion_index(pool, directory)
    write_scopes(pool, typed_pool, aliases, directory)
    write_category_index(directory)
    write_click_through(directory)
    write_click_graph(_sum_users(clicks, ["query", "result"], aliases), pool, directory)
    return list(pool["query"].to_pylist())


def _merge_aliases(pool: pa.Table, aliases: Mapping[str, Alias]) -> pa.Table:
    """Remove the rows of `aliases` from `pool`, and add their counts to those of their targets."""
    counts = pool.select(COUNT_COLUMNS).append_column("query", _resolve(pool["query"], aliases))
    sums = counts.group_by("query").aggregate([(name, "sum") for name in COUNT_COLUMNS])
    rows = pc.index_in(sums["query"], pool["query"])
    merged = pool.drop_columns(COUNT_COLUMNS).take(rows)
    for name in COUNT_COLUMNS:
        merged = merged.append_column(name, sums[f"{name}_sum"])
    return merged


def _sum_users(table: pa.Table, keys: list[str], aliases: Mapping[str, Alias]) -> pa.Table:
    """Sum the `users` of `table` by `keys`, with `aliases` resolved in those that are queries."""
    columns = {
        key: table[key] if key == "result" else _resolve(table[key], aliases) for key in keys
    }
    sums = (
        pa.table(columns | {"users": table["users"]}).group_by(keys).aggregate([("users", "sum")])
    )
    order = [("users", "descending"), *((key, "ascending") for key in keys)]
    return sums.rename_columns([*keys, "users"]).sort_by(order)


def _resolve(queries: pa.ChunkedArray, aliases: Mapping[str, Alias]) -> pa.ChunkedArray:
    targets = pa.array([alias.target for alias in aliases.values()], queries.type)
    return pc.coalesce(targets.take(pc.index_in(queries, pa.array(aliases, queries.type))), queries)


def _sort_by_popularity(pool: pa.Table) -> pa.Table:
    user_counts = [pool[name].to_numpy() for name in ("users", *TREND_HALF_LIFE_DAYS)]
    popularity_score = sum(column / max(column.sum(), 1) for column in user_counts)
    pool = pool.append_column("popularity_score", pa.array(popularity_score))
    pool = pool.sort_by([("popularity_score", "descending"), ("query", "ascending")])
    return pool.drop_columns("popularity_score")
