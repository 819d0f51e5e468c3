"""The products of a release, indexed by their words, their ids and the queries that click them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn.caches import cache_text
from fmn.index.click_edges import MAX_EDGES_PER_NODE
from fmn.index.mmap_table import ABSENT, load_strings, read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, sort_by_first_column
from fmn.release.table_paths import get_table_path
from fmn.text.stop_words import STOP_WORDS
from fmn.text.term_index import TermIndex, build_term_table
from fmn.typing import IntArray
from fmn_schemas.candidates import CLICKS
from fmn_schemas.catalogue import PRODUCTS

_BY_ROW, _BY_KEY, _BY_TERM, _CLICKS = (
    f"product-{name}" for name in ("by-row", "by-key", "by-term", "clicks")
)
_CACHE_SIZE = 50_000
_EVERY_SCOPE = 0  # the id of the empty name, which sorts first


def write_product_index(directory: Path) -> None:
    """Write the tables of `ProductIndex` to the release `directory`, if it has a catalogue."""
    if not (path := get_table_path(directory, PRODUCTS.name)).exists():
        return
    products = pq.read_table(path)
    scope_names = pa.chunked_array([[""], *products["scope"].chunks]).unique().sort()
    rows = products.select(["id", "scope", "in_stock"])
    rows = rows.append_column("title", products["title"].cast(pa.large_string()))
    rows = rows.append_column("categories", products["categories"])
    rows = rows.append_column("scope_id", pc.index_in(products["scope"], scope_names))
    leaf_categories = pc.list_slice(products["categories"], 0, 1, return_fixed_size_list=True)
    leaf_categories = pc.list_flatten(leaf_categories)
    category_ids = pc.index_in(leaf_categories, leaf_categories.unique().drop_null())
    rows = rows.append_column("category_id", category_ids.fill_null(ABSENT))
    row_numbers = np.arange(len(products), dtype=np.int32)
    keys = pa.concat_tables(
        pa.table({"key": products[name], "row": row_numbers}) for name in ("id", "link")
    )
    clicks = pq.read_table(
        get_table_path(directory, CLICKS.name), columns=["query", "result", "users"]
    )
    for name, table in {
        _BY_ROW: rows,
        _BY_KEY: sort_by_first_column(keys.filter(pc.field("key") != "")),
        _BY_TERM: build_term_table(products["terms"]),
        _CLICKS: sort_by_first_column(clicks),
    }.items():
        write_mmap_table(table, directory, name)


class ProductIndex:
    """The products in a release's `directory`. A row is a product in one scope."""

    def __init__(self, directory: Path) -> None:
        self.table = table = read_mmap_table(directory, _BY_ROW)
        self._scope_ids = np.asarray(table["scope_id"])
        scopes = table.group_by(["scope", "scope_id"]).aggregate([]).to_pydict()
        self._scope_id_by_name: dict[str, int] = dict(zip(*scopes.values(), strict=True))
        term_table = read_mmap_table(directory, _BY_TERM)
        self.words = load_strings(term_table["word"])
        """A word for each stem of `term_index`."""
        self.term_index = term_index = TermIndex(term_table, load_strings(term_table["stem"]))
        by_key, clicks = (
            SortedIndex(read_mmap_table(directory, name)) for name in (_BY_KEY, _CLICKS)
        )
        key_rows, titles = by_key.get_int_column("row"), load_strings(table["title"])

        def find_rows(result_id: str) -> IntArray:
            """Return the rows whose id or link is `result_id`."""
            return key_rows[by_key.find_equal(result_id)]

        @cache_text(_CACHE_SIZE)
        def get_title(result_id: str) -> str | None:
            """Return the title of the product whose id or link is `result_id`, if there is one."""
            return min(map(titles.__getitem__, find_rows(result_id).tolist()), default=None)

        self.find_rows, self.get_title = find_rows, get_title
        self.find_main_category = cache_text(_CACHE_SIZE)(
            partial(_find_main_category, term_index, np.asarray(table["category_id"]))
        )
        self.read_clicks = clicks.read_mapping

    @classmethod
    def open(cls, directory: Path) -> Self | None:
        """Open the index in the release `directory`, or return None if it has no catalogue."""
        return cls(directory) if (directory / f"{_BY_ROW}.arrow").exists() else None

    def iter_matches(self, words: Sequence[str]) -> Iterator[IntArray]:
        """Yield batches of the rows that have all of a query's `words`, apart from stop words."""
        return _iter_matches(self.term_index, words)

    def has_match(self, words: Sequence[str]) -> bool:
        """Return whether any product matches `words`, in stock or not."""
        return next(self.iter_matches(words), None) is not None

    def sample_matching_ids(self, words: Sequence[str]) -> frozenset[str]:
        """Return the ids of the first products that match `words`. The rows are in random order."""
        rows = islice(chain.from_iterable(self.iter_matches(words)), MAX_EDGES_PER_NODE)
        return frozenset(self.table["id"].take(pa.array(rows, pa.int32())).to_pylist())

    def select_scope_rows(self, rows: IntArray, scope: str | None) -> IntArray:
        """Return those of `rows` that `scope` sells. The whole site, None, sells all."""
        if scope is None:
            return rows
        scope_ids = self._scope_ids[rows]
        return rows[
            (scope_ids == _EVERY_SCOPE) | (scope_ids == self._scope_id_by_name.get(scope, ABSENT))
        ]

    def read_categories(self, rows: IntArray) -> list[list[str]]:
        """Return the categories of each of `rows`, the most specific first."""
        return list(self.table["categories"].take(rows).to_pylist())


def _iter_matches(term_index: TermIndex, words: Sequence[str]) -> Iterator[IntArray]:
    return term_index.iter_matches([word for word in words if word not in STOP_WORDS])


def _find_main_category(
    term_index: TermIndex, category_ids: IntArray, words: tuple[str, ...]
) -> int | None:
    """Return the most frequent of `category_ids` in a sample of the rows that match `words`."""
    rows = islice(chain.from_iterable(_iter_matches(term_index, words)), MAX_EDGES_PER_NODE)
    counts = Counter(category_ids[list(rows)].tolist())
    del counts[ABSENT]
    return max(counts, key=counts.__getitem__, default=None)
