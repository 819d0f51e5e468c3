"""Tests the assignment of segments, and their stored labels."""

import pytest

from fmn.evaluation.segments import list_segments


@pytest.mark.parametrize(
    ("position", "expected_length"),
    [(0, "1"), (1, "2"), (2, "3 to 4"), (3, "3 to 4"), (4, "5 or more"), (99, "5 or more")],
)
def test_list_segments_returns_stored_labels(position, expected_length):
    length_label = f"session length so far: {expected_length}"
    assert list_segments(position, False, False) == ["user: new", length_label, "query: tail"]
    assert list_segments(position, True, True) == [
        "user: returning",
        length_label,
        "query: head (in the pool)",
    ]
