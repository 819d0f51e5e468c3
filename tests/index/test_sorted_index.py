"""Tests of the binary search in a sorted table."""

from unittest.mock import patch

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from fmn.index.sorted_index import SortedIndex, sort_by_first_column

TEXTS = st.text("ab果", max_size=3)


@given(st.lists(TEXTS, max_size=30), TEXTS, st.integers(1, 8))
def test_find_equal_agrees_with_a_scan_for_any_sample_step(texts, text, step):
    table = sort_by_first_column(pa.table({"form": pa.array(texts, pa.string())}))
    with (
        patch("fmn.index.sorted_index._SAMPLE_STEP", step),
        patch("fmn.index.mmap_table.MAX_MATERIALIZED_ROWS", 0),
    ):
        span = SortedIndex(table).find_equal(text)
    assert sorted(texts)[span] == [text] * texts.count(text)
