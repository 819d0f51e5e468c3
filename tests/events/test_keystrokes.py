"""Tests of the rule that tells keystrokes from searches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.events.keystrokes import TypedQuery, find_keystrokes
from fmn.text import normalize_query


def collapse_queries(texts, gap_seconds, start_seconds=1, clicked_text=None):
    searches = [
        TypedQuery(start_seconds + index * gap_seconds, normalize_query(text), text == clicked_text)
        for index, text in enumerate(texts)
    ]
    keystrokes = find_keystrokes(searches)
    return [search.query for search in searches if search not in keystrokes and search.query]


@pytest.mark.parametrize(
    ("texts", "gap_seconds"),
    [
        ("r|ra|rak|rake|rake |rake h|rake he|rake hea|rake head", 0.2),
        ("ra|rak|rakw|rak|rake", 0.4),
        ("ake|rake", 1),
        ("ra|rake for|rake for leaves", 1.5),
        ("rake|rake he|rake head", 1.5),
        ("rak|rake head", 4.5),
        ("rake|rak|ra|r|h|ho|hoe", 0.1),
        ("t|tai|tai'd|tai'deng|台灯|台灯z|台灯zhao|台灯罩", 0.3),
        ("tai deng zhao|台灯zhao|台灯罩", 3),
        ("chang'qun|长裙", 3),
        ("ipad|ipadbao|ipad保护", 1),
    ],
)
def test_find_keystrokes_leaves_only_final_query(texts, gap_seconds):
    texts = texts.split("|")
    assert collapse_queries(texts, gap_seconds) == [normalize_query(texts[-1])]


@pytest.mark.parametrize(
    ("texts", "gap_seconds"),
    [
        ("rake|rake head|rake head steel", 1),
        ("rake head|rake", 1),
        ("rake|rakes", 6),
        ("rakes|rake", 3),
        ("台灯|台灯罩", 3),
        ("台灯|台灯护眼", 1),
        ("lamp|台灯", 1),
        ("item 1|item 2|item 3", 0.1),
    ],
)
def test_find_keystrokes_keeps_refinements_and_unrelated_queries(texts, gap_seconds):
    assert collapse_queries(texts.split("|"), gap_seconds) == texts.split("|")


def test_find_keystrokes_keeps_clicked_query():
    assert collapse_queries(["ca", "car", "carp"], 1, clicked_text="car") == ["car", "carp"]


def test_find_keystrokes_ignores_timestamps_without_seconds():
    assert collapse_queries(["car", "cars"], 0, start_seconds=60) == ["car", "cars"]
    assert collapse_queries(["car", "cars"], 0, start_seconds=61) == ["cars"]


@given(st.text("ab 灯", min_size=1, max_size=30).filter(str.strip), st.integers(1, 10))
def test_find_keystrokes_collapses_any_text_logged_in_whole_seconds(text, keys_per_second):
    searches = [
        TypedQuery(1 + length // keys_per_second, query)
        for length in range(len(text), 0, -1)
        if (query := normalize_query(text[:length]))
    ]
    remaining_searches = set(searches) - find_keystrokes(searches)
    assert {search.query for search in remaining_searches} == {normalize_query(text)}
