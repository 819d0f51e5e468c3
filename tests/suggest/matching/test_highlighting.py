"""Tests of highlights, which are written here in brackets."""

from itertools import chain, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn import text
from fmn.suggest.highlighting import find_highlights, find_shared_word_highlights
from fmn.suggest.request.prefix import Prefix
from tests.support.completion_pool import split_words


def remove_brackets(marked_text):
    return marked_text.replace("[", "").replace("]", "")


def add_brackets(display_text, highlights):
    for start, end in reversed(highlights):
        display_text = f"{display_text[:start]}[{display_text[start:end]}]{display_text[end:]}"
    return display_text


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("apple p", "[Apple P]ie"),
        ("tsh", "[T-sh]irt"),
        ("creme", "🍮 [Crème] brûlée"),
        ("cafe", "[cafe\u0301] table"),
        ("fus", "[Fuß]ball"),
        ("mens b", '"[Men\'s b]oots"'),
        ("shelf wal", "[wal]nut book [shelf]"),
        ("mod war", "[mod]ern [war]fare"),
        ("messengr", "canvas [messenger] bag"),
        ("窗帘", "[窗簾]軌道"),
        ("水壶", "电热[水壶]"),
        ("格力空调", "[格力]变频[空调]"),
        ("doujiang", "九阳[豆浆]机"),
        ("luosf", "[螺蛳粉]礼盒"),
        ("重qing", "[重庆]火锅"),
        ("bingqiiln", "[冰淇淋]机"),
        ("留连", "[榴莲]千层"),
        ("lamp", "no match"),
        ("", "empty prefix"),
    ],
)
def test_find_highlights_marks_the_matching_text(input_text, expected):
    display_text = remove_brackets(expected)
    highlights = find_highlights(Prefix(input_text), display_text, split_words(display_text))
    assert add_brackets(display_text, highlights) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("apple pies", "[Apple Pie] crust"),
        ("cafe table", "[Café] chairs, [tables]"),
        ("car", "carpet"),
        ("水壶", "电热[水壶]"),
    ],
)
def test_find_shared_word_highlights_marks_the_words_of_the_query(query, expected):
    display_text = remove_brackets(expected)
    words = split_words(display_text)
    highlights = find_shared_word_highlights(split_words(query), display_text, words)
    assert add_brackets(display_text, highlights) == expected


@settings(derandomize=True, deadline=None)
@given(
    st.text("aß É\u0301-'3./#+長机㐂〇한🦄\u200d", max_size=10),
    st.integers(0, 9),
    st.integers(1, 9),
)
def test_highlights_are_sorted_disjoint_and_inside_the_text(raw_text, start, length):
    display_text = text.normalize_display_text(raw_text)
    input_text = display_text[start : start + length]
    highlights = find_highlights(Prefix(input_text), display_text, split_words(display_text))
    offsets = [-1, *chain.from_iterable(highlights), len(display_text) + 1]
    assert all(first < second for first, second in pairwise(offsets))
    if not start and text.normalize_query(input_text) and input_text[-1].isalpha():
        assert highlights
