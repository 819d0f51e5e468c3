"""Tests of related-search suggestions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn import text
from fmn.errors import UserError
from fmn.events.event import Event
from fmn.suggest.near_duplicates import compute_signatures
from fmn.suggest.request.topic import NO_RELEVANCE
from tests.support.event_builder import at_minute, build_event
from tests.support.release_builder import NOW, USER_COUNTS

WORDS = ["apple", "pie", "pies", "red", "shoes", "secret", "苹果", "手机", "of", "2006", "c++"]
QUERIES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


def list_rewrites(suggester, query, history=()):
    return [
        suggestion.text
        for suggestion in suggester.suggest(query, history, k=100)
        if suggestion.source == "composed"
    ]


def test_suggest_ranks_the_top_transition_first_with_its_display_text(suggester):
    first = suggester.suggest("APPLE")[0]
    assert (first.text, first.source) == ("Apple Pie", "cooccurrence")
    assert suggester.suggest("苹果")[0].text == "苹果手机"


def test_suggest_deduplicates_candidates_and_excludes_duplicates_of_the_query(suggester):
    duplicates = {"Apple Pie", "apple pies", "pie, apple"}
    assert len(duplicates & set(list_texts(suggester.suggest("apple", k=100)))) == 1
    assert not duplicates & set(list_texts(suggester.suggest("Pies apple!", k=100)))


@pytest.mark.parametrize(
    ("first", "second", "is_duplicate"),
    [
        ("red box", "boxes red", True),
        ("big city", "big cities", True),
        ("call of duty", "call duty", True),
        ("wal mart", "walmart", True),
        ("gas", "ga", False),
        ("c", "c++", False),
    ],
)
def test_signatures_intersect_only_for_near_duplicates(first, second, is_duplicate):
    assert (
        bool(compute_signatures(tuple(first.split())) & compute_signatures(tuple(second.split())))
        == is_duplicate
    )


def test_suggest_excludes_blocked_and_zero_result_queries(suggester, make_suggester):
    history = [build_event("apple porn free", 1), build_event("apple dragon", 2, result_count=0)]
    joined_texts = " ".join(list_texts(suggester.suggest("apple", history, k=100)))
    assert "porn" not in joined_texts
    assert "apple unicorn" not in joined_texts
    assert "apple dragon" not in joined_texts
    unfiltered = make_suggester("safety.builtin_blocklist=false").suggest("apple", history, k=100)
    assert {"apple porn", "apple porn free"} <= set(list_texts(unfiltered))


def test_suggest_caps_history_at_half_and_excludes_it_when_novel(suggester):
    history = [
        build_event(f"own {name}{name}", minute) for minute, name in enumerate("abcdefghijkl" * 9)
    ]
    sources = [suggestion.source for suggestion in suggester.suggest("own", history)]
    assert sources.count("history") == 5
    assert "history" not in [
        suggestion.source for suggestion in suggester.suggest("own", history, novel=True)
    ]


def test_suggest_ranks_a_personal_transition_above_global_ones(suggester):
    session_queries = list(enumerate(["apple", "apple store"]))
    history = [
        build_event(query, 50 * session_index + offset)
        for session_index in range(9)
        for offset, query in session_queries
    ]
    assert suggester.suggest("apple", history)[0].text == "apple store"


def test_suggest_ignores_future_events_and_an_event_for_the_current_query(suggester):
    history = [build_event("pear tart", NOW - 5)]
    expected = suggester.suggest("apple", history)
    assert (
        suggester.suggest("apple", [*history, build_event("apple jam", NOW + 1)], at_minute(NOW))
        == expected
    )
    assert suggester.suggest("apple", [*history, build_event("apple", NOW)]) == expected
    assert suggester.suggest("apple", history, at_minute(NOW - 6)) == suggester.suggest("apple")


def test_composer_shortens_a_query_as_it_was_typed(suggester):
    assert "men's leather boots" in list_rewrites(suggester, "men's leather boots for winter")
    assert "北京故宫" in list_rewrites(suggester, "北京故宫图片")


def test_composer_omits_ungrammatical_and_sensitive_rewrites(suggester, make_suggester):
    rewrites = list_rewrites(suggester, "history of the roman empire")
    assert "the roman empire" in rewrites
    assert not [
        query for query in rewrites if query.endswith((" of", " the")) or query[:3] == "of "
    ]
    assert not {"小猫不", "不吃饭"} & {*list_rewrites(suggester, "小猫不吃饭")}
    assert list_rewrites(suggester, "example.com") == []
    assert list_rewrites(suggester, "ann lee test results 415 555 2671") == []
    assert (
        list_rewrites(make_suggester("suggest.compose=false"), "history of the roman empire") == []
    )


def test_suggest_ranks_pins_first_and_restricts_global_queries_to_the_catalogue(
    make_suggester, tmp_path
):
    (tmp_path / "pins.toml").write_text('apple = "Gift cards"')
    (tmp_path / "catalogue.txt").write_text("Apple Watch Series 9\n")
    suggestions = make_suggester().suggest("apple", [build_event("my apple tree")])
    assert (suggestions[0].text, suggestions[0].source) == ("Gift cards", "pinned")
    assert {"apple watch", "my apple tree"} <= set(list_texts(suggestions))
    assert "Apple Pie" not in list_texts(suggestions)


def test_suggest_bounds_k_and_query_length(suggester):
    assert 2 < len(suggester.suggest("apple", k=1000)) < 10
    assert len(suggester.suggest("apple", k=2)) == 2
    assert suggester.suggest("apple " * 100_000) == suggester.complete("a" * 201) == []
    with pytest.raises(UserError, match="at least 1"):
        suggester.suggest("apple", k=0)


@given(QUERIES, st.lists(QUERIES, max_size=8), st.booleans())
def test_suggestions_are_distinct_and_use_only_global_or_personal_words(
    suggester, query, past_queries, novel
):
    suggester.suggest("apple", [build_event("apple stranger", NOW - 1)])
    history = [
        build_event(raw_query, NOW - 9 + minute) for minute, raw_query in enumerate(past_queries)
    ]
    suggestions = suggester.suggest(query, history, novel=novel)

    def split_query(raw_query):
        return suggester.artifacts.segmenter.split_words(text.normalize_query(raw_query))

    allowed = "".join(map(text.normalize_query, [query, *past_queries, *USER_COUNTS]))
    signatures = [
        compute_signatures(split_query(raw_query))
        for raw_query in [query, *list_texts(suggestions)]
    ]
    assert all(
        word in allowed for raw_query in list_texts(suggestions) for word in split_query(raw_query)
    )
    assert sum(map(len, signatures)) == len(set().union(*signatures))


@pytest.mark.filterwarnings("error")
@given(QUERIES, st.lists(st.tuples(st.integers(-(10**6), NOW), QUERIES), max_size=12))
def test_features_are_finite_for_any_history(suggester, query, past_queries):
    history = [build_event(raw_query, minute) for minute, raw_query in sorted(past_queries)]
    for request in (
        suggester.request_builder.build_related(query, history, None),
        suggester.request_builder.build_completion(query[:1], history, None),
    ):
        if candidates := suggester.retrieve_candidates(request):
            assert np.isfinite(suggester.ranker.compute_features(request, candidates)).all()


def test_suggest_is_unchanged_by_pagination_events(suggester):
    single_page = [build_event("red shoes", 0), build_event("apple", 1)]
    paged = [single_page[0], build_event("red shoes", 0.5), single_page[1], build_event("apple", 2)]
    assert suggester.suggest("apple", paged, at_minute(3)) == suggester.suggest(
        "apple", single_page, at_minute(3)
    )


def test_complete_gives_finite_scores_for_a_decades_old_event(suggester):
    history = [Event(user="u", time="1970-01-01T00:00:00Z", query="apple pie")]
    suggestions = suggester.complete("app", history)
    assert {"apple", "apple watch", "application form"} <= set(list_texts(suggestions))
    assert all(math.isfinite(suggestion.score) for suggestion in suggestions)


@pytest.mark.parametrize(
    ("query", "fragment", "phrase"),
    [
        ("平板电脑如何安装字体", "平板电脑如何安装", "平板电脑"),
        ("咖啡机经常漏水原因", "经常漏水原因", "咖啡机经常漏水"),
        ("how does a heat pump work", "how does a heat pump", "heat pump work"),
    ],
)
def test_composer_cuts_no_question_or_verb_phrase(suggester, query, fragment, phrase):
    # Only with `novel` is a composed query with faint evidence eligible.
    request = suggester.request_builder.build_related(query, novel=True)
    eligible = [candidate.display_text for candidate in suggester.retrieve_candidates(request)]
    assert phrase in eligible
    assert fragment not in eligible


def test_index_is_searched_only_if_other_retrievers_cannot_list_the_topic(suggester):
    def list_nearest(recall_size):
        request = replace(suggester.request_builder.build_related("apple"), recall_size=recall_size)
        candidates = suggester.generator.generate_candidates(request)
        return [c for c in candidates if "network" in c.retriever_names]

    assert list_nearest(1000) == []
    assert list_nearest(6)


@given(QUERIES, QUERIES, st.sampled_from(sorted(USER_COUNTS)) | QUERIES)
def test_may_be_on_topic_rejects_no_relevant_query(suggester, earlier, query, other_query):
    history = [build_event(earlier, 0)]
    request = suggester.request_builder.build_related(query, history, at_minute(1))
    candidate = suggester.generator.build_candidate(request, text.normalize_query(other_query))
    suggester.eligibility.check_candidate(request, candidate)
    if max(candidate.relevance, candidate.session_relevance) != NO_RELEVANCE:
        assert request.may_be_on_topic(candidate.normalized_query, candidate.pool_index)
