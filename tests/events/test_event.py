"""Tests of `Event` merging, and of the result fields that the schemas share."""

from datetime import UTC, datetime
from operator import is_

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn.events.event import MAX_ACTIONS, Event, Result
from fmn.events.repeats import RepeatMerger
from fmn.events.search import ResultRecord, Search, to_snapshot
from fmn.events.session_gap import SessionGap
from fmn.history.entries import Entry, parse_searches
from fmn.history.redaction import redact_event
from fmn_schemas.sessions import RESULT
from tests.support.event_builder import at_minute


def create_event(**fields):
    return Event(**{"user": "ann", "time": "2026-05-18T09:30:00Z", "query": "apple", **fields})


def test_result_model_record_and_arrow_struct_declare_the_same_fields():
    """Order matters too: the triples job builds a `ResultRecord` positionally from the struct."""
    model_fields = [(name, field.annotation) for name, field in Result.model_fields.items()]
    record_fields = list(ResultRecord.__annotations__.items())
    assert record_fields == model_fields[: len(record_fields)]
    arrow_types = {str | None: pa.string(), bool: pa.bool_(), float | None: pa.float64()}
    expected = [(name, arrow_types[annotation]) for name, annotation in model_fields]
    assert [(field.name, field.type) for field in RESULT] == expected


def test_scope_is_stripped_kept_by_an_update_and_dropped_if_personal():
    assert create_event(scope=" uk ").merge_updates(create_event(scope="")).scope == "uk"
    address = "ann@example.com"
    event = redact_event(create_event(scope=address, results=[{"id": "1", "category": address}]))
    assert address not in event.model_dump_json()


def test_event_time_defaults_to_now_and_naive_time_is_utc():
    before = datetime.now(UTC)
    assert before <= Event(user=7, query="apple").time <= datetime.now(UTC)
    assert create_event(time="1970-01-02T00:00:00").timestamp == 86_400


def test_merge_updates_matches_results_by_id_and_suggestions_by_text():
    first = create_event(
        request_id="r1",
        results=[{"id": "1", "title": "Pie"}, {"id": "2", "clicked": True, "dwell_s": 40}],
        result_count=120,
        converted=True,
        suggestions=[{"text": "apple pie"}, {"text": "apple tv"}],
        profile={"region": "north", "device": "phone"},
    )
    update = create_event(
        results=[{"id": "3"}, {"id": "2", "dwell_s": 5}, {"id": "1", "clicked": True}],
        result_count=0,
        suggestions=[{"text": "Apple TV", "clicked": True}],
        profile={"device": "tablet"},
    )
    assert first.merge_updates(update) == create_event(
        request_id="r1",
        results=[
            {"id": "1", "title": "Pie", "clicked": True},
            {"id": "2", "clicked": True, "dwell_s": 40},
            {"id": "3"},
        ],
        result_count=120,
        converted=True,
        suggestions=[{"text": "apple pie"}, {"text": "Apple TV", "clicked": True}],
        profile={"region": "north", "device": "tablet"},
    )


def test_merge_updates_retains_a_click_beyond_max_actions():
    full = create_event(results=[{"id": index} for index in range(MAX_ACTIONS)])
    merged = full.merge_updates(create_event(results=[{"id": "late", "clicked": True}]))
    expected_ids = [*map(str, range(MAX_ACTIONS - 1)), "late"]
    assert [result.id for result in merged.results] == expected_ids
    assert merged.clicked_ids == {"late"}


RESULT_LISTS = st.lists(
    st.fixed_dictionaries(
        {"id": st.sampled_from("abc"), "clicked": st.booleans()},
        optional={"dwell_s": st.integers(0, 9), "title": st.sampled_from("xy")},
    ),
    max_size=4,
)


@settings(derandomize=True, deadline=None)
@given(RESULT_LISTS, RESULT_LISTS)
def test_merge_updates_is_idempotent_and_loses_no_click(first, second):
    first, second = create_event(results=first), create_event(results=second)
    merged = first.merge_updates(second)
    assert merged.merge_updates(second) == merged
    assert merged.clicked_ids == first.clicked_ids | second.clicked_ids


def test_stored_line_and_event_give_the_same_search():
    shown = [{"text": "Apple Pie", "clicked": True}, {"text": "苹果"}]
    event = create_event(
        query='Ann\'s "{apple}"',
        time="2026-05-18T09:30:00.000001+08:00",
        scope="us",
        results=[{"id": 7, "title": "Pie", "clicked": True, "dwell_s": 4, "category": "Food"}, {}],
        result_count=0,
        converted=True,
        suggestions=shown,
        completions={"prefix": "ap", "shown": shown},
        profile={"region": "north"},
    )
    [search], _ = parse_searches(Entry.from_event(event, 0).line, "ann")
    assert search == Search.from_event(event) == search.merge_updates()
    assert (search.time, search.clicked_ids) == (event.time, {"7"})
    assert (search.normalized_query, search.result_count) == ("anns apple", 0)


def test_merge_repeats_merges_consecutive_queries_within_a_session():
    queries_by_minute = [("a", 0), ("b", 1), ("B", 20), ("b", 45), ("b", 80), ("a", 81), ("a", 82)]
    events = [
        create_event(query=query, time=at_minute(minute), results=[{"id": minute}])
        for query, minute in queries_by_minute
    ]
    events = to_snapshot(events)
    merger = RepeatMerger(SessionGap(30))
    searches = merger.merge_repeats(events)
    assert [
        (search.query, [int(result.id) for result in search.results]) for search in searches
    ] == [
        ("a", [0]),
        ("b", [1, 20, 45]),
        ("b", [80]),
        ("a", [81, 82]),
    ]
    assert all(map(is_, merger.merge_repeats(events), searches, strict=True))
    assert merger.merge_repeats(events[2:4])[0].time == at_minute(20)
