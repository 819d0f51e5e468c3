"""Decides whether a query leads to a product that is in stock."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmn.caches import cache_text
from fmn.release.product_index import ProductIndex
from fmn.safety.stock import read_in_stock, read_stock_version
from fmn.text import Segmenter
from fmn.typing import BoolArray, IntArray

# A few of any query's users click something else, which does not make that the query's result.
_MIN_IN_STOCK_CLICK_FRACTION = 0.2
_CACHE_SIZE = 30_000


class StockChecker:
    """Checks queries against `products`, with the stock table at `stock_path` as it is now."""

    def __init__(self, products: ProductIndex, segmenter: Segmenter, stock_path: Path) -> None:
        self._products, self._segmenter, self._stock_path = products, segmenter, stock_path
        self._set_stock(np.asarray(products.table["in_stock"]))
        self._version: tuple[int, ...] | None = None
        self._refresh()

    def find_evidence(
        self, normalized_query: str, scope: str | None, clicked_ids: Collection[str] = ()
    ) -> str | None:
        """Return `words` or `clicks`, by which `normalized_query` leads to stock, or else None.

        Only products in `scope` count, if one is given. `clicked_ids` are the results that this
        user clicked for the query.
        """
        self._refresh()
        evidence = self._find_shared_evidence(normalized_query, scope)
        if evidence or not clicked_ids:
            return evidence
        return self._snapshot.find_click_evidence(dict.fromkeys(clicked_ids, 1), scope)

    def _refresh(self) -> None:
        if (version := read_stock_version(self._stock_path)) != self._version:
            self._version = version  # other threads keep the old stock while this one loads
            if (in_stock := read_in_stock(self._stock_path, self._products.table)) is not None:
                self._set_stock(np.asarray(in_stock))

    def _set_stock(self, in_stock: BoolArray) -> None:
        self._snapshot = snapshot = _StockSnapshot(self._products, self._segmenter, in_stock)
        self._find_shared_evidence = cache_text(_CACHE_SIZE)(snapshot.find_evidence)


@dataclass(frozen=True)
class _StockSnapshot:
    products: ProductIndex
    segmenter: Segmenter
    in_stock: BoolArray  # [rows of `products`]

    def find_evidence(self, query: str, scope: str | None) -> str | None:
        matches = self.products.iter_matches(self.segmenter.split_words(query))
        if any(self._has_stock(rows, scope) for rows in matches):
            return "words"
        return self.find_click_evidence(self.products.read_clicks(query), scope)

    def find_click_evidence(self, clicks: Mapping[str, int], scope: str | None) -> str | None:
        user_count = sum(
            count
            for result_id, count in clicks.items()
            if self._has_stock(self.products.find_rows(result_id), scope)
        )
        min_user_count = _MIN_IN_STOCK_CLICK_FRACTION * sum(clicks.values())
        return "clicks" if user_count and user_count >= min_user_count else None

    def _has_stock(self, rows: IntArray, scope: str | None) -> bool:
        return bool(self.in_stock[self.products.select_scope_rows(rows, scope)].any())
