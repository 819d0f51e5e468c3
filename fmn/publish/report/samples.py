"""Builds the report's sample lists from anonymous requests, and withholds any private query."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn import text
from fmn.evaluation.session_batches import iter_user_batches
from fmn.index.mmap_table import ABSENT
from fmn.storage.filesystem import StoragePath
from fmn.suggest.candidates import Suggestion
from fmn.suggest.suggester import Suggester

QUERY_COUNT = 8


@dataclass(frozen=True)
class SampleList:
    """The `suggestions` for `input_text`, which is a query or a prefix."""

    input_text: str
    suggestions: list[Suggestion]
    withheld_count: int = 0
    """How many more suggestions the served list has."""


def build_sample_lists(suggester: Suggester, sessions: StoragePath) -> dict[str, list[SampleList]]:
    """Return lists of `suggester` by heading. The table `sessions` shows what is private."""
    queries = _sample_queries(suggester)
    prefixes = [_cut_prefix(query, index % 2 == 1) for index, query in enumerate(queries)]
    sections = {
        "Related searches": {query: suggester.suggest(query) for query in queries},
        "Completions": {prefix: suggester.complete(prefix) for prefix in prefixes},
        "The empty search box": {"": suggester.complete("")},
    }
    texts = {item.text for lists in sections.values() for items in lists.values() for item in items}
    private_queries = _find_private_queries(
        suggester, sessions, set(map(text.normalize_query, texts))
    )

    def build_sample(input_text: str, suggestions: list[Suggestion]) -> SampleList:
        shown = [s for s in suggestions if text.normalize_query(s.text) not in private_queries]
        return SampleList(input_text, shown, len(suggestions) - len(shown))

    return {
        heading: [build_sample(*entry) for entry in lists.items()]
        for heading, lists in sections.items()
    }


def _sample_queries(suggester: Suggester) -> list[str]:
    """Return display texts of the pool at geometrically spaced ranks, from head to tail."""
    pool = suggester.artifacts.pool
    bounds = np.geomspace(1, len(pool.queries) + 1, QUERY_COUNT + 1).astype(int) - 1
    display_texts, row = [], 0
    for min_row in bounds[:-1].tolist():
        row = max(row, min_row)
        while row < len(pool.queries):
            query, row = pool.queries[row], row + 1
            if not suggester.site_rules.check_policy(query, False) and (
                entry := pool.get_entry(query)
            ):
                display_texts.append(entry[1])
                break
    return display_texts


def _cut_prefix(query: str, is_long: bool) -> str:
    """Return two thirds of `query` if `is_long`, and otherwise at most three characters."""
    return query[: len(query) * 2 // 3 + 1 if is_long else min((len(query) + 1) // 2, 3)]


def _find_private_queries(
    suggester: Suggester, sessions: StoragePath, queries: Collection[str]
) -> set[str]:
    """Return the `queries` that have a word below the privacy threshold, or are below it.

    A composed query is below it if it coincides with one that only a few users typed.
    """
    artifacts = suggester.artifacts
    unlisted_queries = [query for query in queries if query not in artifacts.pool.query_index]
    private_queries = {
        query
        for query in unlisted_queries
        if ABSENT in artifacts.term_statistics.get_rows(artifacts.segmenter.split_words(query))
    }
    is_unlisted = pc.field("query").isin(pa.array(unlisted_queries, pa.string()))
    for rows in iter_user_batches(sessions, ["query"]) if sessions.exists() else ():
        private_queries.update(rows.filter(is_unlisted)["query"].unique().to_pylist())
    return private_queries
