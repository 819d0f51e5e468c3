"""Selects, for one release, the trends of each scope."""

from collections.abc import Iterable, Mapping
from functools import cache

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.scopes import ScopePool
from fmn.safety.threshold import PrivacyThreshold
from fmn.settings import Settings
from fmn.suggest.request.trends import ScopeTrends, Trend
from fmn.suggest.trending.worse_forms import find_worse_forms
from fmn.text.campaign_codes import mark_campaign_codes
from fmn.trends.counting import QueryCount, count_trends
from fmn.trends.vote import Vote

_MIN_THRESHOLD, _NEW_QUERY_THRESHOLD_FACTOR = 3, 2
# It bounds the work for each trend, which grows with the square of its words.
_MAX_WORD_COUNT = 12


def build_trend_index(
    votes: Iterable[Vote], artifacts: ReleaseArtifacts, settings: Settings, release_min_users: int
) -> dict[str | None, ScopeTrends]:
    """Return the trends of `votes` by scope, where None is the whole site.

    A query that `artifacts` may show in a scope needs the privacy threshold, `release_min_users`
    unless `settings` raise it. Any other query needs a stricter one.
    """
    min_users = max(release_min_users, settings.privacy.min_users or 0, _MIN_THRESHOLD)
    new_min_users = settings.trends.min_users or _NEW_QUERY_THRESHOLD_FACTOR * min_users

    def get_scope_pool(scope: str | None) -> ScopePool | None:
        return None if scope is None else artifacts.scopes.get_pool(scope, [scope])

    @cache
    def resolve_query(scope: str | None, query: str) -> str | None:
        return _find_released_form(artifacts, get_scope_pool(scope), query)

    def get_threshold(scope: str | None, query: str) -> PrivacyThreshold:
        is_released = resolve_query(scope, query) is not None
        return PrivacyThreshold(min_users if is_released else max(new_min_users, min_users + 1))

    index, code_families = {}, {code.partition(" ")[0] for code in artifacts.pool.campaign_codes}
    for scope, counts in count_trends(votes, min_users, get_threshold).items():
        released_forms = {query: resolve_query(scope, query) for query in counts}
        trends = _merge_forms(counts, released_forms, artifacts.segmenter)
        for query in find_worse_forms(trends, artifacts) | _find_campaign_codes(
            trends, code_families
        ):
            del trends[query]
        index[scope] = ScopeTrends(trends, settings.trends.days * 86_400)
    return index


def _find_released_form(
    artifacts: ReleaseArtifacts, scope_pool: ScopePool | None, query: str
) -> str | None:
    """Return the query of the pool, or of `scope_pool`, that `query` equals or is a variant of."""
    pool = artifacts.pool
    if not pool.get_entry(query):
        if alias := pool.get_alias(query):
            query = alias.target
        elif (row := pool.find_variant_row(artifacts.segmenter.split_words(query), False)) is None:
            return None
        else:
            query = pool.get_query(row)
    if scope_pool is None:
        return query
    query = scope_pool.localize_query(query)
    return query if scope_pool.get_entry(query) else None


def _find_campaign_codes(trends: Mapping[str, Trend], released_families: set[str]) -> set[str]:
    """Return the new `trends` that are codes, or identifiers that start as a known code does."""
    texts = {query: trend.count.display_text for query, trend in trends.items() if trend.is_new}
    return {
        query
        for query, is_code in zip(texts, mark_campaign_codes(list(texts.values())), strict=True)
        if is_code or ("_" in texts[query] and query.partition(" ")[0] in released_families)
    }


def _merge_forms(
    counts: Mapping[str, QueryCount],
    released_forms: Mapping[str, str | None],
    segmenter: text.Segmenter,
) -> dict[str, Trend]:
    """Return a trend for each of `counts`, under its query's released form if it has one."""
    trends: dict[str, Trend] = {}
    for typed_query, count in counts.items():
        query = released_forms[typed_query] or typed_query
        merged_count = trends[query].count.merge_count(count) if query in trends else count
        is_new = released_forms[typed_query] is None
        if len(words := segmenter.split_words(query)) <= _MAX_WORD_COUNT:
            trends[query] = Trend(words, merged_count, is_new)
    return trends
