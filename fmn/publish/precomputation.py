"""Computes what depends only on a new release: for its pool, and for its likeliest prefixes."""

from heapq import nlargest
from itertools import accumulate
from pathlib import Path

import pyarrow.parquet as pq

from fmn import text
from fmn.release.table_paths import get_table_path
from fmn.safety.policy import Policy
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.stored_prefixes import STORED_K, Ranking
from fmn.suggest.suggester import Suggester
from fmn.text.pinyin import spell_query
from fmn_schemas.candidates import PHRASES, POOL
from fmn_schemas.sessions import LogSummary

# A prefix takes about half a millisecond, so a small log gets few.
_MAX_PREFIX_COUNT, _SEARCHES_PER_PREFIX = 50_000, 6
_MAX_PREFIX_LENGTH = 16


def precompute_values(
    output_directory: OutputLayout, settings: Settings, log: LogSummary, directory: Path
) -> None:
    """Add to the `directory` of a release of `log` what requests under `settings` would compute."""
    policy = Policy(output_directory.local_directory, settings.safety)
    suggester = Suggester(directory, policy, settings, log.last_time)
    suggester.attributes.store_pool_attributes()
    results: dict[str, tuple[list[str], Ranking]] = {}
    prefix_count = min(log.searches // _SEARCHES_PER_PREFIX, _MAX_PREFIX_COUNT)
    for prefix in _list_likely_prefixes(directory, prefix_count):
        request = suggester.request_builder.build_completion(prefix, k=STORED_K)
        ranking = suggester.rank_candidates(request)
        suggester.filter.select_suggestions(request, *ranking)  # adds their highlights
        matches = list(suggester.prefix_retriever.recall(request))
        results[request.prefix.cache_key] = matches, ranking
    suggester.stored_prefixes.write_results(results)


def _list_likely_prefixes(directory: Path, prefix_count: int) -> list[str]:
    """Return the prefixes, in pinyin too, of the queries and phrases that most users start with."""
    user_counts: dict[str, int] = {}
    for table, columns in ((POOL, ["text", "users"]), (PHRASES, ["phrase", "start_users"])):
        rows = pq.ParquetFile(get_table_path(directory, table.name)).read(columns)
        rows = rows.sort_by([(columns[1], "descending"), (columns[0], "ascending")])[:prefix_count]
        for phrase, user_count in zip(*rows.to_pydict().values(), strict=True):
            typed = text.join_words(phrase.lower().split())
            for spelling in (typed, spell_query(typed)):
                for prefix in accumulate(spelling[:_MAX_PREFIX_LENGTH]):
                    user_counts[prefix] = max(user_counts.get(prefix, 0), user_count)
    return nlargest(prefix_count, user_counts, user_counts.__getitem__)
