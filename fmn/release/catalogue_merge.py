"""Adds a catalogue's phrases to the counts of the log, as a prior that the log soon outweighs.

Each phrase becomes a query of the pool with a fraction of one user, so matching, ranking and
scopes treat it as any other. Counts that are shown are rounded down, so they stay true, and a query
with 0 users is one that only the catalogue has.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn import text
from fmn.index.click_edges import keep_first_rows
from fmn.release.table_paths import get_table_path, read_optional_table
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn.text.phrases import BREAK, split_tokens
from fmn_schemas import candidates, catalogue
from fmn_schemas.table import Table

MAX_PRIOR_USERS = 0.9
# A phrase with N products is as popular as `factor * N ** exponent`. The searches for a brand or a
# department grow far more slowly than its range does.
_FACTORS_AND_EXPONENTS = {
    catalogue.CATEGORY: (1.5, 1),
    catalogue.NOUN_PHRASE: (1, 1),
    catalogue.NAME: (0.7, 1),
    catalogue.BRAND_TYPE: (0.5, 1),
    catalogue.BRAND: (1.5, 0.4),
    catalogue.DEPARTMENT: (0.5, 0.5),
}
# The count of a word or an n-gram that only the catalogue has. It is the least with which the
# speller corrects towards a word, and the language model learns where no phrase ends.
_NGRAM_USERS = 4
_MAX_SHARED_SCOPE_ROWS = 500_000


def merge_catalogue(
    catalogue_path: StoragePath, segmenter: text.Segmenter, directory: Path
) -> None:
    """Add the catalogue at `catalogue_path` to the Parquet tables of the release `directory`."""
    products = open_dataset(catalogue_path / catalogue.PRODUCTS.name).to_table()
    # In a random order, the first products that match anything are a sample of them.
    products = products.sort_by([("id", "ascending"), ("scope", "ascending")])
    products = products.take(np.random.default_rng(0).permutation(len(products)))
    phrases = _read_phrases(catalogue_path, segmenter)
    phrase_rows = pc.index_in(pc.list_flatten(products["phrase_keys"]), phrases["key"])
    product_rows = pc.list_parent_indices(products["phrase_keys"])
    links = pa.table({"phrase": phrase_rows, "product": product_rows}).drop_null()
    _write_table(products.drop_columns("phrase_keys"), catalogue.PRODUCTS, directory)

    _add_priors(phrases, candidates.POOL, directory)
    words = pc.list_flatten(phrases["words"]).unique()
    word_rows = pa.table({"word": words, "users": np.full(len(words), _NGRAM_USERS)})
    _add_missing_rows(word_rows, candidates.WORDS, ["word"], directory)
    ngrams = _count_ngrams(phrases["text"].to_pylist(), segmenter)
    _add_missing_rows(ngrams, candidates.PHRASES, ["phrase"], directory)
    _add_missing_rows(
        _build_edges(phrases, products, links), candidates.CLICKS, ["query"], directory
    )
    transitions = read_optional_table(directory, candidates.QUERY_TRANSITIONS)
    _write_table(transitions, candidates.QUERY_TRANSITIONS, directory)
    if pc.any(pc.not_equal(products["scope"], "")).as_py():
        links = links.append_column("scope", products["scope"].take(links["product"]))
        _merge_scopes(phrases, links, products["scope"].unique(), segmenter, directory)


def _read_phrases(catalogue_path: StoragePath, segmenter: text.Segmenter) -> pa.Table:
    """Return the mined phrases with their `query` and `words`."""
    phrases = (
        open_dataset(catalogue_path / catalogue.PRODUCT_PHRASES.name).to_table().sort_by("key")
    )
    queries = list(map(text.normalize_query, phrases["text"].to_pylist()))
    words = pa.array(map(segmenter.split_words, queries), pa.list_(pa.string()))
    phrases = phrases.append_column("query", pa.array(queries, pa.string()))
    return phrases.append_column("words", words)


def _add_priors(phrases: pa.Table, table: Table, directory: Path) -> None:
    """Add `phrases` to the pool `table` in `directory`, or to the counts of its equal queries."""
    keys = [name for name in ("scope", "query") if name in table.names]
    typed_rows = read_optional_table(directory, table)
    weights = [_FACTORS_AND_EXPONENTS[kind] for kind in phrases["kind"].to_pylist()]
    factors, exponents = np.reshape(weights, (-1, 2)).T
    scores = np.log1p(factors * np.asarray(phrases["products"]) ** exponents) ** 2
    priors = {"users": MAX_PRIOR_USERS * scores / scores.max(initial=1)}
    # Trends are read relative to their total, so the prior takes the same share of each.
    for name in candidates.TREND_HALF_LIFE_DAYS:
        trend_total, user_total = (
            np.sum(typed_rows[column].to_numpy()) for column in (name, "users")
        )
        priors[name] = priors["users"] * (trend_total / user_total if trend_total else 1)
    new_rows = pa.table({name: phrases[name] for name in (*keys, "text", "words")} | priors)
    rows = _concatenate_rows(typed_rows, new_rows)
    groups = (
        rows.append_column("index", pa.array(np.arange(len(rows))))
        .group_by(keys, use_threads=False)
        .aggregate([("index", "min"), *((name, "sum") for name in priors)])
    )
    rows = rows.take(groups["index_min"])
    for name in priors:
        rows = rows.set_column(rows.column_names.index(name), name, groups[f"{name}_sum"])
    _write_table(rows, table, directory)


def _iter_ngrams(display_text: str, segmenter: text.Segmenter) -> Iterator[tuple[str, bool, bool]]:
    """Yield each n-gram of `display_text`, and whether it starts and whether it ends the text."""
    tokens = split_tokens(display_text, segmenter)
    for start, end in combinations(range(len(tokens) + 1), 2):
        if end - start <= candidates.MAX_PHRASE_TOKENS and BREAK not in tokens[start:end]:
            yield " ".join(tokens[start:end]), start == 0, end == len(tokens)


def _count_ngrams(display_texts: Sequence[str], segmenter: text.Segmenter) -> pa.Table:
    counts: dict[str, list[int]] = defaultdict(lambda: [_NGRAM_USERS, 0, 0])
    for display_text in display_texts:
        for ngram, is_start, is_end in _iter_ngrams(display_text, segmenter):
            counts[ngram][1] |= _NGRAM_USERS * is_start
            counts[ngram][2] |= _NGRAM_USERS * is_end
    columns = np.array(list(counts.values()), np.int64).reshape(-1, 3).T
    return pa.table(
        [pa.array(counts, pa.string()), *columns], ["phrase", "users", "start_users", "end_users"]
    )


def _build_edges(phrases: pa.Table, products: pa.Table, links: pa.Table) -> pa.Table:
    """Return a click from each of `phrases` to a sample of the `products` that it `links` to.

    Every phrase takes its first in one random order, so two samples overlap as the whole sets do.
    """
    links = keep_first_rows(links, "phrase")
    ones = np.ones(len(links), np.int64)
    queries, results = phrases["query"].take(links["phrase"]), products["id"].take(links["product"])
    return pa.table({"query": queries, "result": results, "users": ones, "result_users": ones})


def _merge_scopes(
    phrases: pa.Table, links: pa.Table, scopes: pa.Array, segmenter: text.Segmenter, directory: Path
) -> None:
    """Add each of `phrases` to the scopes of the products that it `links` to.

    The most frequent phrases of the products without a scope go to all of the catalogue's `scopes`.
    """
    scopes = scopes.filter(pc.not_equal(scopes, ""))
    counts = links.group_by(["scope", "phrase"], use_threads=False).aggregate(
        [("product", "count")]
    )
    shared = counts.filter(pc.field("scope") == "").sort_by([("product_count", "descending")])
    shared = shared[: _MAX_SHARED_SCOPE_ROWS // len(scopes)]
    counts = pa.concat_tables(
        [
            counts.filter(pc.field("scope") != ""),
            *(shared.set_column(0, "scope", pa.repeat(scope, len(shared))) for scope in scopes),
        ]
    )
    entries = phrases.drop_columns("products").take(counts["phrase"])
    entries = entries.append_column("products", counts["product_count"])
    entries = entries.append_column("scope", counts["scope"])
    _add_missing_rows(pa.table({"scope": scopes}), candidates.SCOPES, ["scope"], directory)
    _add_priors(entries, candidates.SCOPE_POOL, directory)
    ngram_lists = pa.array(
        (
            [ngram for ngram, *_ in _iter_ngrams(item, segmenter)]
            for item in phrases["text"].to_pylist()
        ),
        pa.list_(pa.string()),
    ).take(counts["phrase"])
    ngrams = pa.table(
        {
            "scope": counts["scope"].take(pc.list_parent_indices(ngram_lists)),
            "phrase": pc.list_flatten(ngram_lists),
        }
    )
    ngrams = ngrams.group_by(["scope", "phrase"], use_threads=False).aggregate([])
    _add_missing_rows(ngrams, candidates.SCOPE_PHRASES, ["scope", "phrase"], directory)


def _add_missing_rows(rows: pa.Table, table: Table, keys: list[str], directory: Path) -> None:
    """Add those of `rows` whose `keys` are not yet in the `table` in `directory`."""
    typed_rows = read_optional_table(directory, table)
    new_keys, typed_keys = (
        pc.binary_join_element_wise(*item.select(keys).columns, "\x1f")
        for item in (rows, typed_rows)
    )
    new_rows = rows.filter(pc.invert(pc.is_in(new_keys, typed_keys)))
    _write_table(_concatenate_rows(typed_rows, new_rows), table, directory)


def _concatenate_rows(typed_rows: pa.Table, new_rows: pa.Table) -> pa.Table:
    """Append `new_rows` to `typed_rows`, with 0 or false in the columns that they lack."""
    for field in typed_rows.schema:
        if field.name not in new_rows.column_names:
            new_rows = new_rows.append_column(field, pa.repeat(0, len(new_rows)).cast(field.type))
    return pa.concat_tables([typed_rows, new_rows], promote_options="permissive")


def _write_table(rows: pa.Table, table: Table, directory: Path) -> None:
    pq.write_table(rows, get_table_path(directory, table.name), compression="zstd")
