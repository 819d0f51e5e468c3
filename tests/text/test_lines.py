"""Tests of searching the lines of one string."""

from hypothesis import given
from hypothesis import strategies as st

from fmn.text.lines import find_lines


@given(st.lists(st.text("ab 果", max_size=4), max_size=8), st.text("ab 果", min_size=1, max_size=2))
def test_find_lines_agrees_with_a_test_of_each_text(texts, pattern):
    lines = "\n".join(["", *texts])
    assert find_lines(lines, pattern) == [i for i, text in enumerate(texts) if pattern in text]
    starts = [index for index, text in enumerate(texts) if text.startswith(pattern)]
    assert find_lines(lines, f"\n{pattern}") == starts
