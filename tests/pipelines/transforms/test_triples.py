"""Tests the positives, negatives, splits and memories of training examples."""

from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.events.feedback import FeedbackMemoryBuilder
from fmn.events.session_gap import SessionGap
from fmn.events.session_reader import parse_event_row
from fmn.settings.training import TripleSettings
from fmn.text import Segmenter
from fmn_pipelines.transforms.co_clicks import CoClickSampler
from fmn_pipelines.transforms.negatives import NegativeSampler
from fmn_pipelines.transforms.triples import TripleBuilder
from tests.support.session_builder import (
    LOG,
    TEST_FROM,
    VALIDATION_FROM,
    build_session,
    build_sessions_table,
)

SETTINGS = TripleSettings(memory_slots=5, hard_negatives=6, max_session=4)
MEMORY_BUILDER = FeedbackMemoryBuilder(SETTINGS, SessionGap(30))
POOL = ["apple", "apple pie", "pie crust", "apple watch", *(f"filler {n}" for n in range(100))]
FEEDBACK = {
    "results": [{"id": "1", "title": "Pie recipe", "clicked": True}],
    "suggestions": [
        {"text": "Apple TV", "clicked": False},
        {"text": "Apple Pie", "clicked": True},
        {"text": "cream", "clicked": False},
    ],
}
CLICKS = pa.table(
    {
        "query": ["apple", "apple pie", "apple", "apple watch"],
        "result": ["pie", "pie", "hub", "hub"],
        "users": [5, 5, 5, 5],
        "result_users": [12, 12, 100, 100],
    }
)
PROFILE = {"profile": [("region", "North")]}
ANN = [
    *build_session("ann", 0, "weather"),
    *build_session("ann", 100, ("apple", FEEDBACK), ("tart", PROFILE), "cream", "oven", number=1),
]
OTHER_USERS = [
    build_session("straddles", VALIDATION_FROM - 2, "a", "b", "c"),
    build_session("late", TEST_FROM, "a", "b"),
    build_session("too long", 0, *"abcde"),
]
USERS = [ANN, *map(list, OTHER_USERS)]


def build_examples(searches, settings=SETTINGS, seed=0, pool=POOL):
    pool = pa.table(
        {"query": pool, "words": [query.split() for query in pool], "users": [3] * len(pool)}
    )
    transitions = pa.table(
        {"query": ["apple"] * 2, "follower": ["apple watch", "apple pie"], "users": [5, 4]}
    )
    sampler = NegativeSampler(pool, transitions, Segmenter(), settings, seed)
    rows = (
        TripleBuilder(settings, LOG, FeedbackMemoryBuilder(settings, SessionGap(30)), seed)
        .build_triples(searches, sampler, CoClickSampler(CLICKS))
        .to_pylist()
    )
    return [SimpleNamespace(**row | {"memory": to_slot_tuples(row["memory"])}) for row in rows]


def to_slot_tuples(memory):
    return [tuple(slot.values()) for slot in memory]


def build_example_index(*chunks, **options):
    rows = (
        row for users in chunks for row in build_examples(build_sessions_table(*users), **options)
    )
    return {(row.user, row.query): row for row in rows}


@pytest.fixture(scope="module")
def rows():
    return build_example_index(USERS)


def test_build_triples_selects_positive_and_split_by_label_time(rows):
    assert {name: (row.positive, row.split) for name, row in rows.items()} == {
        ("ann", "apple"): ("apple pie", "train"),
        ("ann", "tart"): ("cream", "train"),
        ("ann", "cream"): ("oven", "train"),
        ("straddles", "a"): ("b", "train"),
        ("straddles", "b"): ("c", "validation"),
        ("late", "a"): ("b", "test"),
    }


def test_memory_spans_sessions_and_excludes_positive(rows):
    assert rows["ann", "apple"].memory == [
        ("weather", "weather", 0, 1, 6000),
        ("apple", "pie recipe", 3, 1, 0),
    ]
    assert rows["late", "a"].memory == []


def test_memory_equals_serving_memory(rows):
    events = list(map(parse_event_row, ANN))
    for index in (1, 2, 3):
        current = events[index]
        served_memory = MEMORY_BUILDER.build_memory(events[:index], current)
        expected = [(*slot[:4], current.timestamp - slot.timestamp) for slot in served_memory]
        assert rows["ann", current.normalized_query].memory == expected
    assert expected[0] == ("region", "north", 5, 1, 60)
    assert len(expected) == 1 + SETTINGS.memory_slots


def test_hard_negatives_are_ignored_suggestions_next_queries_and_word_overlaps(rows):
    # "cream" was ignored too, but the session went on to type it.
    assert rows["ann", "apple"].hard_negatives == ["apple tv", "apple watch", "pie crust"]


def test_random_negatives_come_from_the_pool_outside_the_session(rows):
    for (user, _), row in rows.items():
        assert len(set(row.random_negatives)) == SETTINGS.random_negatives
        assert set(row.random_negatives) <= set(POOL) - (
            {"apple", "apple pie"} if user == "ann" else set()
        )


def test_build_triples_depends_on_seed_but_not_on_partitioning(rows):
    assert build_example_index(*([user] for user in reversed(USERS)), pool=POOL[::-1]) == rows
    assert build_example_index(USERS, seed=1) != rows


def test_sample_negatives_returns_fewer_when_pool_is_small():
    row = build_example_index([ANN], pool=["oven", "stove"])["ann", "cream"]
    assert (row.random_negatives, row.hard_negatives) == (["stove"], [])


QUERIES = st.sampled_from(["a", "b", "bs", "c"])
SUGGESTIONS = st.lists(
    st.fixed_dictionaries({"text": QUERIES, "clicked": st.booleans()}), max_size=5
)
RESULTS_TYPE = st.lists(
    st.fixed_dictionaries({"id": QUERIES, "clicked": st.booleans()}), max_size=5
)
FEEDBACK_FIELDS = st.fixed_dictionaries(
    {
        "suggestions": SUGGESTIONS,
        "results": RESULTS_TYPE,
        "profile": st.dictionaries(QUERIES, QUERIES, max_size=2),
    }
)
SESSION = st.lists(
    st.tuples(QUERIES, FEEDBACK_FIELDS), min_size=1, max_size=4, unique_by=lambda search: search[0]
)


@given(
    st.lists(st.lists(SESSION, min_size=1, max_size=3), min_size=1, max_size=3), st.integers(0, 2)
)
def test_memory_equals_serving_memory_for_generated_sessions(users, max_duplicates):
    settings = TripleSettings(memory_slots=6, most_alike=max_duplicates)
    searches = build_sessions_table(
        *(
            build_session(str(user), 100 * number, *session_searches, number=number)
            for user, sessions in enumerate(users)
            for number, session_searches in enumerate(sessions)
        )
    )
    events = list(map(parse_event_row, searches.to_pylist()))
    rows = build_examples(searches, settings)
    assert len(rows) >= len(searches) - searches["next_query"].null_count
    for row in rows:
        *earlier, current = (
            event for event in events if event.user == row.user and event.time <= row.time
        )
        served_memory = FeedbackMemoryBuilder(settings, SessionGap(30)).build_memory(
            earlier, current
        )
        assert row.memory == [
            (*slot[:4], current.timestamp - slot.timestamp) for slot in served_memory
        ]


@pytest.mark.parametrize(
    ("result_id", "is_clicked", "expected"),
    [("pie", True, ["apple pie"]), ("pie", False, []), ("hub", True, []), ("unknown", True, [])],
)
def test_single_search_gets_a_co_clicked_query_as_its_positive(result_id, is_clicked, expected):
    search = "apple", {"results": [{"id": result_id, "clicked": is_clicked}]}
    examples = build_examples(build_sessions_table(build_session("u", 0, search)))
    assert [example.positive for example in examples] == expected


@given(st.lists(SESSION, min_size=1, max_size=4), st.integers(0, 6), st.integers(0, 3))
def test_negatives_are_distinct_and_exclude_what_the_session_took(sessions, hard_count, seed):
    pool = ["a", "b", "c", "a b", "c d", "d"]
    searches = build_sessions_table(
        *(build_session(str(user), 0, *session) for user, session in enumerate(sessions))
    )
    settings = TripleSettings(random_negatives=4, hard_negatives=hard_count)
    for row in build_examples(searches, settings, seed, pool):
        session = sessions[int(row.user)]
        taken = {query for query, _ in session} | {
            shown["text"]
            for _, fields in session
            for shown in fields["suggestions"]
            if shown["clicked"]
        }
        shown = dict(session)[row.query]["suggestions"]
        overlapping = [query for query in pool if row.positive in query.split()]
        for negatives, choices, limit in (
            (row.random_negatives, set(pool) - taken, 4),
            (
                row.hard_negatives,
                {*(item["text"] for item in shown), *overlapping} - taken,
                hard_count,
            ),
        ):
            assert set(negatives) <= choices
            assert len(negatives) == len(set(negatives)) == min(len(choices), limit)
