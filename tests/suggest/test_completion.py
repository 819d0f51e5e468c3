"""Tests of prefix completion."""

import pytest

from fmn.suggest.features import FEATURE_NAMES
from tests.support.event_builder import build_event
from tests.support.release_builder import NOW


def list_completions(suggester, prefix, history=(), k=10):
    return [suggestion.text for suggestion in suggester.complete(prefix, history, k=k)]


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("appl", "Apple Pie"),  # with its two near-duplicates, it has more users than apple
        ("ＡＰＰＬＥ W", "apple watch"),
        ("red", "reddit"),
        ("red ", "red shoes"),
        ("kitchne t", "kitchen table"),
        ("wether", "weather"),
        ("苹", "苹果"),
        ("pingguo", "苹果"),
        ("ping guo shou", "苹果手机"),
        ("pg", "苹果"),
        ("苹果sh", "苹果手机"),
    ],
)
def test_complete_ranks_the_most_likely_query_first(suggester, prefix, expected):
    assert list_completions(suggester, prefix)[0] == expected


@pytest.mark.parametrize(("prefix", "expected"), [("sho", "red shoes"), ("手机", "苹果手机")])
def test_complete_matches_the_prefix_of_an_inner_word(suggester, prefix, expected):
    assert expected in list_completions(suggester, prefix)


def test_complete_ranks_history_first_and_only_for_its_user(suggester):
    history = [build_event("Apricot jam", 1), build_event("皮蛋瘦肉粥", 2)]
    assert list_completions(suggester, "ap", history)[0] == "Apricot jam"
    assert list_completions(suggester, "pidan", history) == ["皮蛋瘦肉粥"]
    assert list_completions(suggester, "apri") == list_completions(suggester, "pidan") == []


def test_complete_returns_likely_own_then_trending_queries_for_an_empty_prefix(suggester):
    frequent_events = [build_event("old habit", minute) for minute in range(0, 400, 40)]
    history = [
        *frequent_events,
        build_event("tram", NOW - 9),
        build_event("ferry", NOW - 1),
    ]  # just searched
    assert list_completions(suggester, "", history, k=4) == [
        "old habit",
        "tram",
        "weather",
        "apple",
    ]
    assert list_completions(suggester, " ", k=2) == ["weather", "apple"]


def test_default_request_time_includes_events_after_the_log_end(suggester):
    history = [build_event("apricot jam", NOW + 10_000)]
    assert suggester.complete("apr", history) == suggester.complete("apr", history, history[0].time)
    assert list_completions(suggester, "apr", history)[0] == "apricot jam"


def test_network_feature_needs_a_history_and_is_not_computed_for_a_prefix(suggester):
    def compute_network_column(prefix, history):
        request = suggester.request_builder.build_completion(prefix, history)
        candidates = suggester.retrieve_candidates(request)
        return suggester.ranker.compute_features(request, candidates)[
            :, FEATURE_NAMES.index("network")
        ]

    assert not compute_network_column("", []).any()
    assert compute_network_column("", [build_event("cream")]).any()
    assert not compute_network_column("app", [build_event("cream")]).any()


def test_completion_does_not_run_the_network(suggester, monkeypatch):
    monkeypatch.setattr(suggester.artifacts.model, "encode_context", None)
    assert suggester.complete("app", [build_event("cream")])
