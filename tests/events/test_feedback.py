"""Tests of `FeedbackMemoryBuilder`."""

from hypothesis import given
from hypothesis import strategies as st

from fmn.events.feedback import FeedbackKind, FeedbackMemoryBuilder
from fmn.events.session_gap import SessionGap
from fmn.settings.training import TripleSettings
from tests.support.event_builder import build_event

SESSION_GAP = SessionGap(30)


def build_slots(earlier_events, current_event, slot_count=20, **settings):
    memory_builder = FeedbackMemoryBuilder(
        TripleSettings(memory_slots=slot_count, **settings), SESSION_GAP
    )
    return [item[:4] for item in memory_builder.build_memory(earlier_events, current_event)]


def list_memory_actions(queries, slot_count, most_alike):
    earlier_events = [build_event(query, minute) for minute, query in enumerate(queries)]
    return [
        slot[1] for slot in build_slots(earlier_events, None, slot_count, most_alike=most_alike)
    ]


def test_build_memory_gives_each_feedback_kind_its_signal():
    apple = build_event(
        "Apple",
        results=[
            {"id": "1", "title": "Apple pie", "clicked": True, "dwell_s": 15},
            {"id": "phone-2"},
        ],
        suggestions=[{"text": "Apple tart", "clicked": True}, {"text": "apple watch"}],
    )
    assert build_slots([apple, build_event("apple tart", 1), build_event("weather", 60)], None) == [
        ("apple", "apple pie", FeedbackKind.RESULT_CLICKED, 0.75),
        ("apple", "phone 2", FeedbackKind.RESULT_SKIPPED, -1),
        ("apple", "apple", FeedbackKind.TYPED, 1),
        ("apple", "apple tart", FeedbackKind.SUGGESTION_CLICKED, 1),
        ("apple", "apple watch", FeedbackKind.SUGGESTION_IGNORED, -0.125),
        ("apple", "apple tart", FeedbackKind.TYPED, 1),
        ("weather", "weather", FeedbackKind.TYPED, 1),
    ]


def test_build_memory_counts_a_typed_suggestion_as_taken():
    apple = build_event("apple", suggestions=[{"text": "apple pie"}, {"text": "Apple tart"}])
    assert build_slots([apple], build_event("apple tart", 1))[1:] == [
        ("apple", "apple tart", FeedbackKind.SUGGESTION_CLICKED, 1),
        ("apple", "apple pie", FeedbackKind.SUGGESTION_IGNORED, -0.25),
    ]


def test_ignored_list_weighs_less_than_the_typed_query_unless_ranks_are_disabled():
    apple = build_event("apple", suggestions=[{"text": f"apple {index}"} for index in range(10)])
    assert sum(slot[3] for slot in build_slots([apple], None)) > 0.5
    assert [slot[3] for slot in build_slots([apple], None, feedback=["suggestions"])] == [
        1,
        -1,
        -1,
        -1,
    ]


def test_build_memory_excludes_suggestions_of_the_current_event():
    current_event = build_event(
        "apple",
        results=[{"id": "pie", "clicked": True}],
        suggestions=[{"text": "apple tart", "clicked": True}],
    )
    assert build_slots([], current_event) == [("apple", "pie", FeedbackKind.RESULT_CLICKED, 1)]


def test_build_memory_keeps_the_latest_items_when_full():
    earlier_events = [build_event(query, minute) for minute, query in enumerate("abcd")]
    assert [slot[:2] for slot in build_slots(earlier_events, None, 2)] == [("b", "c"), ("c", "d")]


def test_build_memory_keeps_the_latest_most_alike_duplicates():
    queries = ["rare", "red boxes", "box red", "red box", "Red box"]
    assert list_memory_actions(queries, 3, most_alike=2) == ["rare", "red box", "red box"]
    assert list_memory_actions(queries, 3, most_alike=0) == ["box red", "red box", "red box"]


@given(st.lists(st.sampled_from("abcde"), max_size=12))
def test_build_memory_evicts_the_least_recently_used_item(queries):
    lru_cache = []
    for query in queries:
        lru_cache = [*(cached for cached in lru_cache if cached != query), query][-3:]
    assert list_memory_actions(queries, 3, most_alike=1) == lru_cache


def test_build_memory_never_evicts_the_latest_profile():
    earlier_events = [
        build_event("a", 0, profile={"region": "south"}),
        build_event("b", 1, profile={"Age": "20s"}),
    ]
    earlier_events += [build_event("c", 2), build_event("d", 3)]
    assert build_slots(earlier_events, None, 1) == [
        ("age", "20s", FeedbackKind.PROFILE, 1),
        ("c", "d", FeedbackKind.TYPED, 1),
    ]


def test_build_memory_omits_disabled_feedback_kinds():
    results, suggestions = [{"id": "1", "clicked": True, "dwell_s": 0}], [{"text": "x"}]
    earlier_events = [
        build_event("a", results=results, suggestions=suggestions, profile={"region": "south"})
    ]
    assert build_slots(earlier_events, None, feedback=["results"]) == [
        ("a", "1", FeedbackKind.RESULT_CLICKED, 1),
        ("a", "a", FeedbackKind.TYPED, 1),
    ]
