"""Tests of which searches count as whose, and of the thresholds."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn.events.event import Event
from fmn.safety.threshold import PrivacyThreshold
from fmn.trends.counting import HALF_LIFE_SECONDS, count_trends
from fmn.trends.vote import Vote

START = datetime(2026, 3, 1, tzinfo=UTC)


def count_events(rows, is_trusted=True):
    """Count a search for `zorblax` with the fields of each of `rows`, at a threshold of 3."""
    events = (Event(**{"query": "zorblax", "time": START} | row) for row in rows)
    votes = filter(None, (Vote.from_event(event, is_trusted, b"secret") for event in events))
    return count_trends(votes, 3, lambda *_: PrivacyThreshold(3))


def expand_rows(row_count, **templates):
    return [
        {key: value.format(n) for key, value in templates.items()} for n in range(1, row_count + 1)
    ]


@pytest.mark.parametrize(
    ("rows", "is_trusted", "expected"),
    [
        (expand_rows(3, user="u{}"), True, True),
        (expand_rows(2, user="u{}") * 50, True, False),
        (expand_rows(3, user="u{}", address="203.0.113.9"), True, True),
        (expand_rows(4, anonymous_id="c{}"), True, False),
        (expand_rows(5, anonymous_id="c{}"), True, True),
        (expand_rows(2, user="u{}") + expand_rows(2, session_id="s{}"), True, True),
        (expand_rows(90, anonymous_id="c{}", address="203.0.113.9:80{}"), True, False),
        (expand_rows(90, anonymous_id="c{}", address="127.0.0.1"), True, False),
        (expand_rows(90, anonymous_id="c{}", address="2001:db8::{}"), True, False),
        (expand_rows(90, anonymous_id="c", address="203.0.113.{}"), True, False),
        (expand_rows(90, anonymous_id="c{}", session_id="s"), True, False),
        (
            expand_rows(2, user="u{}", anonymous_id="c{}") + expand_rows(2, anonymous_id="c{}"),
            True,
            False,
        ),
        (expand_rows(90, anonymous_id="c{}"), False, False),
        (expand_rows(5, anonymous_id="c{}", address="203.0.113.{}"), False, True),
        (expand_rows(4, user="u{}"), False, False),
        (expand_rows(90, user="u{}", address="203.0.113.9"), False, False),
    ],
)
def test_threshold_counts_people(rows, is_trusted, expected):
    assert bool(count_events(rows, is_trusted)) == expected


def test_threshold_is_counted_inside_each_scope():
    counts = count_events(
        expand_rows(3, user="a{}", scope="us") + expand_rows(2, user="b{}", scope="uk")
    )
    assert {scope: len(counts[scope]["zorblax"].voters) for scope in counts} == {None: 5, "us": 3}


def test_displayed_spelling_passes_the_threshold_by_itself():
    rows = expand_rows(2, user="a{}", query="café") + expand_rows(2, user="b{}", query="Cafe")
    assert not count_events(rows)
    rows += [{"user": "c", "query": "cafe!!"}] * 9
    assert count_events(rows)[None]["cafe"].display_text == "Cafe"


def test_query_without_results_for_most_people_is_omitted():
    rows = [row | {"result_count": 0} for row in expand_rows(3, user="u{}")]
    assert not count_events(rows + expand_rows(5, user="u{}"))
    assert count_events([*rows, {"user": "u1", "result_count": 4}, {"user": "u4"}])


def test_count_decays_from_each_persons_latest_search():
    half_life = timedelta(seconds=HALF_LIFE_SECONDS)
    rows = [{"user": user, "time": START + n * half_life} for n, user in enumerate("abca")]
    count = count_events(rows)[None]["zorblax"]
    assert count.decayed_count == pytest.approx(1 + 1 / 2 + 1 / 4)
    assert count.first_time == (START + 2 * half_life).timestamp()
    assert count.threshold_time == (START + half_life).timestamp()


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=3), min_size=1))
def test_voters_are_the_connected_components_of_ids(id_lists):
    components = []
    for ids in map(set, id_lists):
        connected = [component for component in components if component & ids]
        components = [c for c in components if c not in connected] + [ids.union(*connected)]
    votes = [Vote(0, 0, tuple(ids), True, "zorblax") for ids in id_lists]
    counts = count_trends(votes, 1, lambda *_: PrivacyThreshold(1))
    assert len(counts[None]["zorblax"].voters) == len(components)
