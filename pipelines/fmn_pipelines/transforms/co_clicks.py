"""Samples positives from the click graph, for searches that no other query followed."""

from bisect import bisect
from collections import defaultdict
from itertools import accumulate
from math import sqrt

import pyarrow as pa

from fmn.events.search import Search
from fmn.index.click_edges import select_topical_edges

# Frequent queries are subsampled to about this many examples for each result, or a few
# best-sellers would be most of the training set.
_MAX_EXAMPLES_PER_EDGE = 50


class CoClickSampler:
    """Samples the queries that lead to a result, from the table `clicks`."""

    def __init__(self, clicks: pa.Table) -> None:
        user_counts: dict[str, dict[str, int]] = defaultdict(dict)
        edges = select_topical_edges(clicks).select(["result", "query", "users"])
        for result_id, query, user_count in zip(*edges.to_pydict().values(), strict=True):
            user_counts[result_id][query] = user_count
        self._user_counts = dict(user_counts)

    def sample_positive(self, search: Search, hash_value: int) -> str | None:
        """Return another query for which users clicked a result that `search` did, if any.

        The 63 bits of `hash_value` are its only source of randomness.
        """
        query, (high_bits, low_bits) = search.normalized_query, divmod(hash_value, 2**32)
        for result in search.results:
            if not (
                result.clicked and result.id and (user_counts := self._user_counts.get(result.id))
            ):
                continue
            is_sampled = high_bits / 2**31 * user_counts.get(query, 1) < _MAX_EXAMPLES_PER_EDGE
            if is_sampled and (queries := [other for other in user_counts if other != query]):
                totals = list(accumulate(map(sqrt, map(user_counts.__getitem__, queries))))
                return queries[bisect(totals, low_bits / 2**32 * totals[-1])]
        return None
