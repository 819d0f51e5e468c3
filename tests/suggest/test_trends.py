"""Tests of the effect of live trends on lists and explanations."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.events.event import Event
from fmn.explain.explanation import explain_request
from fmn.explain.regression_case import RegressionCase
from fmn.explain.trend_report import summarize_trends
from fmn.export.suggestions import SuggestionExporter
from fmn.suggest.request.trends import ActiveTrends, ScopeTrends, Trend
from fmn.suggest.trending.index import build_trend_index
from fmn.trends.counting import QueryCount
from fmn.trends.vote import Vote
from tests.support.event_builder import at_minute
from tests.support.release_builder import NOW, open_suggester

SURGE_TIME = at_minute(NOW + 60)


@pytest.fixture(scope="module")
def apply_surge(shop_release, tmp_path_factory):
    """A function that replaces the trends of one suggester, and returns that suggester."""
    directory = tmp_path_factory.mktemp("rules")
    (directory / "rules.toml").write_text('[[block]]\nterms = "rival"')
    suggester = open_suggester(shop_release, directory, 'suggest.extra_scopes=["us", "uk"]')

    def replace_trends(user_counts, scope=None, shares_users=False):
        events = (
            Event(user=f"{shares_users or query}{n}", query=query, time=SURGE_TIME, scope=scope)
            for query, user_count in user_counts.items()
            for n in range(user_count)
        )
        votes = [Vote.from_event(event, True, b"") for event in events]
        suggester.request_builder.trends = build_trend_index(
            votes, suggester.artifacts, suggester.settings, 3
        )
        return suggester

    return replace_trends


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


def list_visible_trends(suggester):
    return {trend.text for trend in summarize_trends(suggester, 50) if not trend.hidden_because}


def test_new_query_reaches_every_kind_of_list(apply_surge):
    suggester = apply_surge({"Kayak Zorblax": 40, "折叠帐篷": 40})
    for suggestions in (*map(suggester.complete, ("", "ka", "zor")), suggester.suggest("kayak")):
        assert ("Kayak Zorblax", "trending") in [(s.text, s.source) for s in suggestions]
        assert sum(suggestion.score for suggestion in suggestions) <= 1
    for prefix in ("折", "zhedie", "zdzp"):
        assert list_texts(suggester.complete(prefix)) == ["折叠帐篷"]
    assert "Kayak Zorblax" not in list_texts([*suggester.suggest("tent"), *suggester.complete("t")])


@pytest.mark.parametrize(("user_count", "expected"), [(2, []), (5, []), (6, ["zorblax"])])
def test_new_query_needs_twice_the_privacy_threshold(apply_surge, user_count, expected):
    assert list_texts(apply_surge({"zorblax": user_count}).complete("zor")) == expected


def test_searches_below_the_threshold_change_no_score(apply_surge):
    expected = apply_surge({"tent": 40}).complete("ka")
    assert apply_surge({"tent": 40, "kayak rack": 2, "kayak zorblax": 5}).complete("ka") == expected


def test_surge_of_a_pool_query_or_its_variant_raises_it(apply_surge):
    assert list_texts(apply_surge({}).complete("ka")) == ["kayak", "kayak rack"]
    for query in ("kayak rack", "kayakrack"):
        assert list_texts(apply_surge({query: 40}).complete("ka")) == ["kayak rack", "kayak"]


def test_trend_exists_only_between_its_searches_and_their_expiry(apply_surge):
    suggester = apply_surge({"zorblax": 40})
    for offset_days, expected in ((-0.01, []), (6.9, ["zorblax"]), (7.1, [])):
        at = SURGE_TIME + timedelta(days=offset_days)
        assert list_texts(suggester.complete("zor", at=at)) == expected


def test_trend_stays_in_its_scope(apply_surge):
    suggester = apply_surge({"zorblax": 40}, scope="us")
    for scope, expected in (("us", ["zorblax"]), (None, ["zorblax"]), ("uk", [])):
        assert list_texts(suggester.complete("zor", scope=scope)) == expected


def test_query_of_another_scope_needs_the_stricter_threshold(apply_surge):
    assert not apply_surge({"kayak": 5}, scope="us").complete("ka", scope="us")
    suggester = apply_surge({"kayak": 6}, scope="us")
    assert list_texts(suggester.complete("ka", scope="us")) == ["kayak"]


@pytest.mark.parametrize(
    "query",
    [
        "rival tent",
        "tent porn",
        "launch_zorblax_20260301",
        "promo_zorblax",
        "sleping bag liner",
        "zorblax for",
        "zorbl",
        "zorbalx",
        "sleeping bag lin",
    ],
)
def test_trend_passes_the_rules_of_the_pool(apply_surge, query):
    suggester = apply_surge({"zorblax": 40, query: 10})
    assert list_visible_trends(suggester) - {"sleeping bag liner"} == {"zorblax"}
    assert query not in list_texts([*suggester.complete(""), *suggester.complete(query[:4])])


def test_trend_must_match_the_catalogue(apply_surge):
    suggester = apply_surge({"zorblax tent": 40, "zorblax stove": 40})
    catalogue = suggester.site_rules.policy.stock_path.with_name("catalogue.txt")
    catalogue.write_text("Zorblax two-person tent")
    try:
        assert list_texts(suggester.complete("zor")) == ["zorblax tent"]
    finally:
        catalogue.unlink()


def test_prefix_that_its_users_finish_is_hidden_however_frequent(apply_surge):
    suggester = apply_surge({"zorb": 50, "zorblax": 45, "zorblax pro": 30}, shares_users=True)
    assert list_visible_trends(suggester) == {"zorblax", "zorblax pro"}


def test_models_and_real_words_are_not_typos_of_a_stronger_trend(apply_surge):
    user_counts = {"zorblax 20": 90, "zorblax 2": 9, "zorblax cart": 90, "zorblax card": 9}
    assert list_visible_trends(apply_surge(user_counts)) == set(user_counts)


def test_explanation_counts_the_recent_users(apply_surge):
    suggester = apply_surge({"zorblax": 40, "zorblax rival": 9})
    explanation = explain_request(
        suggester, RegressionCase(prefix="zor"), traced_queries=["zorblax rival"]
    )
    assert [(s.text, s.recent_users) for s in explanation.suggestions] == [("zorblax", 40)]
    assert explanation.verdicts["zorblax rival"] == (
        "it is on the block list of the rules file (rules: block 1) (trending with 9 users)"
    )


def test_export_holds_the_trends_that_may_be_shown(apply_surge):
    exporter = SuggestionExporter(apply_surge({"zorblax": 40, "rival shop": 40, "rare": 2}, "us"))
    for scope, expected in ((None, ["zorblax"]), ("us", ["zorblax"]), ("uk", [])):
        rows = exporter.export_scope(scope).to_pylist()
        assert [row["text"] for row in rows if row["source"] == "trending"] == expected


def test_cached_anonymous_list_follows_the_trends(apply_surge):
    for display_text in ("Kayak Zorblax", "kayak zorblax"):
        assert display_text not in list_texts(apply_surge({}).complete("ka"))
        assert display_text in list_texts(apply_surge({display_text: 40}).complete("ka"))


HOURS = st.integers(0, 100).map(lambda hours: hours * 3600.0)


@given(st.lists(st.tuples(HOURS, HOURS, HOURS), max_size=6), st.lists(HOURS, min_size=1))
def test_total_weight_is_the_sum_of_the_weights_at_any_time(trend_times, request_times):
    trends = {
        f"q{index}": Trend((f"q{index}",), QueryCount("", frozenset(), 3.0 + index, *times), True)
        for index, times in enumerate(trend_times)
    }
    scope_trends = ScopeTrends(trends, window_seconds=24 * 3600)
    for timestamp in request_times:
        active = ActiveTrends(scope_trends, timestamp)
        assert active.total_weight == pytest.approx(sum(map(active.get_weight, trends)))
