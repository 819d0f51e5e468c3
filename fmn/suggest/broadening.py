"""Offers the nearest broader query that has results, in place of a query that has none."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, takewhile

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.product_index import ProductIndex
from fmn.safety.query_validation import get_rejection_reason
from fmn.suggest.request import Request
from fmn.text.phrases import BREAK, Tokens, join_tokens, normalize_tokens
from fmn.text.stop_words import CONNECTIVES, STOP_WORDS

_MAX_TOKENS = 7  # each of their subsets may be looked up


class QueryBroadener:
    """Proposes broader queries from the pool of `artifacts` and the categories of `products`."""

    def __init__(self, artifacts: ReleaseArtifacts, products: ProductIndex) -> None:
        self._pool, self._segmenter, self._products = artifacts.pool, artifacts.segmenter, products

    def iter_broader_texts(self, request: Request) -> Iterator[str]:
        """Lazily yield display texts that are broader than the query of `request`, nearest first.

        Those that keep its noun come first, then the categories of the sold-out products that it
        matches, and then its other parts that are queries by themselves, such as a brand.
        """
        if get_rejection_reason(request.topic.display_text):
            return
        tokens = request.topic.tokens
        content_tokens = [token for token in tokens if token != BREAK and token not in STOP_WORDS]
        # The noun ends the query, or the part before a preposition: `case for tablets`.
        first_part = tokens
        if not any(map(text.has_chinese, tokens)):
            first_part = tuple(takewhile(lambda token: token not in CONNECTIVES, tokens))
        noun = next((token for token in reversed(first_part) if token in content_tokens), None)
        known_tokens = [token for token in content_tokens if self._count_products(token)]
        known_tokens = known_tokens[-_MAX_TOKENS:]
        parts = [
            part
            for size in range(min(len(known_tokens), len(content_tokens) - 1), 0, -1)
            for part in sorted(combinations(known_tokens, size), key=self._estimate_breadth)
        ]
        for part in (part for part in parts if noun in part):
            if pool_text := self._find_pool_text(request, part):
                yield pool_text
            elif part[-1] == noun and len("".join(part)) > 1:
                yield join_tokens(part)
        yield from self._list_categories(request)
        for part in (part for part in parts if noun not in part):
            if pool_text := self._find_pool_text(request, part):
                yield pool_text

    def _count_products(self, token: str) -> int:
        words = self._segmenter.split_words(text.normalize_query(token))
        return min(map(self._products.term_index.count_rows, words), default=0)

    def _estimate_breadth(self, part: Tokens) -> tuple[bool, int]:
        """Prefer a known query, and then the part that keeps the rarest words."""
        words = self._segmenter.split_words(normalize_tokens(part))
        is_known = self._pool.find_variant_row(words, any_order=True) is not None
        return not is_known, sum(self._count_products(token).bit_length() for token in part)

    def _find_pool_text(self, request: Request, part: Tokens) -> str | None:
        words = self._segmenter.split_words(normalize_tokens(part))
        if (row := self._pool.find_variant_row(words, any_order=True)) is None:
            return None
        query = self._pool.get_query(row)
        if scope := request.scope_pool:
            entry = scope.get_entry(scope.localize_query(query))
        else:
            entry = self._pool.get_entry(query)
        return entry.display_text if entry else None

    def _list_categories(self, request: Request) -> list[str]:
        """Return the most frequent category path of the products that the query means."""
        products = self._products
        clicks = products.read_clicks(request.topic.pool_query)
        clicked_rows = map(products.find_rows, sorted(clicks, key=clicks.__getitem__, reverse=True))
        for row_batches in (products.iter_matches(request.topic.words), clicked_rows):
            for rows in row_batches:
                if len(rows := products.select_scope_rows(rows, request.scope)):
                    paths = Counter(map(tuple, products.read_categories(rows[:64])))
                    return list(paths.most_common(1)[0][0])
        return []
