"""Tests that merging in Arrow equals `Event.merge_updates`."""

from functools import reduce

import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fmn.events.event import MAX_ACTIONS, Event
from fmn.events.repeats import RepeatMerger
from fmn.events.search import to_snapshot
from fmn.events.session_gap import SessionGap
from fmn.events.session_reader import parse_event_row
from fmn_pipelines.transforms.sessions import build_session_rows
from fmn_schemas.cleaned import CLEANED
from fmn_schemas.sessions import SESSIONS
from tests.support.event_builder import at_minute

USER_FIELDS = [SESSIONS.arrow_schema.field(name) for name in ("user", "voter", "vote_strength")]
SCHEMA = pa.schema([*CLEANED.arrow_schema, *USER_FIELDS, ("has_click", pa.bool_())])
NAMES = st.sampled_from("abc")
RESULT = st.fixed_dictionaries(
    {
        "id": NAMES,
        "title": st.none() | NAMES,
        "clicked": st.booleans(),
        "dwell_s": st.none() | st.sampled_from([0.0, 2.5, 40.0]),
        "category": st.none() | NAMES,
    }
)
SUGGESTION = st.fixed_dictionaries({"text": NAMES, "clicked": st.booleans()})
UPDATE = st.fixed_dictionaries(
    {
        "results": st.lists(RESULT, max_size=3),
        "suggestions": st.lists(SUGGESTION, max_size=3),
        "profile": st.dictionaries(NAMES, NAMES, max_size=2),
        "result_count": st.none() | st.integers(0, 3),
        "converted": st.booleans(),
        "request_id": st.none() | NAMES,
    }
)
SEARCHES = st.lists(st.lists(UPDATE, min_size=1, max_size=3), min_size=1, max_size=3)


def build_row(user, minute, update):
    return update | {
        "user": str(user),
        "voter": 0,
        "time": at_minute(minute),
        "query": "q",
        "suggestions": [
            suggestion | {"key": suggestion["text"]} for suggestion in update["suggestions"]
        ],
        "profile": [{"key": key, "value": value} for key, value in update["profile"].items()],
    }


def merge_to_events(lines):
    rows = pa.Table.from_pylist(lines, SCHEMA).drop_columns("index")
    return sorted(
        map(parse_event_row, build_session_rows(rows, 30).to_pylist()), key=lambda event: event.user
    )


@given(SEARCHES)
def test_merge_search_rows_equals_event_merge_updates(searches):
    lines, expected = [], []
    for user, search_updates in enumerate(searches):
        lines += [build_row(user, minute, update) for minute, update in enumerate(search_updates)]
        first_event = Event(user=str(user), time=at_minute(0), query="q")
        updates = (Event(user=first_event.user, query="q", **update) for update in search_updates)
        expected.append(reduce(Event.merge_updates, updates, first_event))
    assert merge_to_events(lines[::-1]) == expected


@given(st.lists(st.tuples(st.sampled_from("qr"), st.none() | NAMES), min_size=1, max_size=8))
def test_build_session_rows_splits_repeats_by_scope_like_repeat_merger(searches):
    events, lines = [], []
    for minute, (query, scope) in enumerate(searches):
        events.append(Event(user="u", time=at_minute(minute), query=query, scope=scope))
        update = {"scope": scope, "suggestions": [], "profile": {}}
        lines.append(build_row("u", minute, update) | {"query": query})
    expected = RepeatMerger(SessionGap(30)).merge_repeats(to_snapshot(events))
    assert list(to_snapshot(merge_to_events(lines))) == expected
    rows = build_session_rows(pa.Table.from_pylist(lines, SCHEMA).drop_columns("index"), 30)
    assert all(row["next_query"] != row["query"] for row in rows.to_pylist())


def build_page(start, length, clicked_indices):
    indices = range(start, start + length)
    return {
        "results": [{"id": f"r{n}", "clicked": n in clicked_indices} for n in indices],
        "suggestions": [{"text": f"s{n}", "clicked": n in clicked_indices} for n in indices],
        "profile": {f"k{n}": f"v{start}" for n in indices[::8]},
    }


PAGE = st.builds(
    build_page,
    st.sampled_from([0, 100, 150, 300]),
    st.sampled_from([1, 100, MAX_ACTIONS]),
    st.sets(st.integers(0, 400)),
)


@settings(max_examples=30)
@given(st.lists(st.lists(PAGE, min_size=1, max_size=4), min_size=1, max_size=3))
@example([[build_page(start, 100, {250}) for start in (0, 100, 200)]])
def test_merge_search_rows_caps_long_lists_like_event_merge_updates(searches):
    lines, expected = [], []
    for user, pages in enumerate(searches):
        lines += [build_row(user, index, page) for index, page in enumerate(pages)]
        first_event = Event(user=str(user), time=at_minute(0), query="q")
        expected.append(
            reduce(Event.merge_updates, (Event(query="q", **page) for page in pages), first_event)
        )
    assert merge_to_events(lines[::-1]) == expected


@given(SEARCHES, st.randoms())
def test_merge_search_rows_ignores_order_of_rows_with_equal_times(searches, random):
    lines = [
        build_row(user, 0, update)
        for user, search_updates in enumerate(searches)
        for update in search_updates
    ]
    assert merge_to_events(random.sample(lines, len(lines))) == merge_to_events(lines)


def test_merge_search_rows_keeps_lists_contiguous_and_puts_pages_before_clicks():
    def build_result_row(ids, **fields):
        update = {
            "results": [{"id": result_id} for result_id in ids],
            "suggestions": [],
            "profile": {},
        }
        return build_row("u", 0, update | fields)

    lines = [
        build_result_row("def"),
        build_result_row("x", rank=3),
        build_result_row("abc"),
        build_result_row("y", result_count=2**63 - 1),
    ]
    (search,) = merge_to_events(lines)
    assert "".join(result.id for result in search.results) == "abcdefyx"
    assert search.result_count == 2**63 - 1
