"""Tests the evaluation baselines on a small release with known contents."""

from collections import Counter
from itertools import islice

from fmn.evaluation.baselines import Baseline, Baselines, count_suffixes
from fmn.text import normalize_query
from tests.support.event_builder import at_minute, build_event
from tests.support.session_builder import build_session, write_sessions

TRANSITION_COUNTS = {"apple": Counter({"apple porn": 9, "apple pie": 5, "cream": 2})}


def test_baselines_apply_blocklist_pins_and_catalogue(make_suggester, tmp_path):
    (tmp_path / "blocklist.txt").write_text("pie")
    (tmp_path / "pins.toml").write_text('apple = "Gift cards"')
    (tmp_path / "catalogue.txt").write_text("apple pie porn watch\ncream")
    suggester = make_suggester()
    baselines, builder = Baselines(suggester, TRANSITION_COUNTS, {}), suggester.request_builder
    related = baselines.rank_related(builder.build_related("apple", (), None))
    assert list(related[Baseline.COOCCURRENCE]) == ["gift cards", "cream", "apple watch"]
    completions = baselines.rank_completions(builder.build_completion("app", (), None), "app")
    assert {label: list(queries) for label, queries in completions.items()} == {
        "most popular": ["apple", "apple watch"],
        "trending": ["apple", "apple watch"],
        "own history first": ["apple", "apple watch"],
        "own history, trending, suffixes": ["apple", "apple watch"],
    }


def test_most_popular_baseline_keeps_history_queries_that_serving_strategy_omits(suggester):
    serving = suggester.with_ranking("popular")
    top_query = normalize_query(serving.suggest("cream")[0].text)
    request = suggester.request_builder.build_related("cream", [build_event(top_query)], None)
    assert (
        next(Baselines(suggester, {}, {}).rank_related(request)[Baseline.MOST_POPULAR]) == top_query
    )
    served_queries = [normalize_query(item.text) for item in serving.answer_request(request)]
    assert top_query not in served_queries


def test_shared_words_baselines_rank_history_and_then_rarer_words(suggester):
    history = [build_event("wombat"), build_event("red wine")]
    request = suggester.request_builder.build_related("red apple", history, None)
    lists = Baselines(suggester, {}, {}).rank_related(request)
    expected = ["red wine", "red shoes", "apple", "apple pie"]
    assert list(islice(lists[Baseline.USER_HISTORY_WITH_SHARED_WORDS], 4)) == expected
    assert list(islice(lists[Baseline.COOCCURRENCE_AND_SHARED_WORDS], 3)) == expected[1:]


def test_suffix_baseline_prefers_longest_overlap_and_respects_trailing_space(suggester):
    baselines = Baselines(suggester, {}, {"for sale": 3, "sand": 9, "fortune": 5, "sale": 4})

    def complete(prefix):
        request = suggester.request_builder.build_completion(prefix, (), None)
        lists = baselines.rank_completions(request, prefix)
        return list(lists[Baseline.USER_HISTORY_TRENDING_AND_SUFFIXES])

    assert complete("Boat for sa") == ["boat for sale", "boat for sand"]
    assert complete("boat for ") == ["boat for sale"]
    assert complete("red ") == ["red shoes"]


def test_count_suffixes_counts_distinct_users_before_time(tmp_path):
    sessions = write_sessions(
        tmp_path,
        build_session("ann", 0, "boat for sale", "car for sale", "red car", "blue car"),
        build_session("bob", 0, "for sale"),
        build_session("cy", 99, "red car"),
    )
    assert count_suffixes(sessions, at_minute(99), min_users=2) == {"sale": 2, "for sale": 2}
