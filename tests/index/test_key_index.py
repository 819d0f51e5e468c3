"""Tests of the key index against a linear scan."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn.index import key_index
from fmn.index.key_index import KeyIndex, intersect_conditions, write_key_index

KEY_SIZE = 4
texts = st.text("abé", min_size=1, max_size=4)
key_lists = st.lists(st.lists(texts, max_size=3), max_size=25)
prefix_lists = st.lists(texts, max_size=7) | st.lists(texts, min_size=9, max_size=30)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


@contextmanager
def open_index(keys_by_row, max_row_count, partition_sizes=()):
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(key_index, "MAX_ROW_COUNT", max_row_count),
    ):
        write_key_index(keys_by_row, KEY_SIZE, Path(directory), "keys", partition_sizes)
        yield KeyIndex(Path(directory), "keys")


def scan_rows(keys_by_row, prefixes):
    encoded = tuple(prefix.encode()[:KEY_SIZE] for prefix in prefixes)
    return [
        row
        for row, keys in enumerate(keys_by_row)
        if any(key.encode().startswith(encoded) for key in keys)
    ]


@seeded
@given(key_lists, prefix_lists)
def test_find_rows_returns_the_lowest_rows_of_small_and_large_spans(keys_by_row, prefixes):
    with open_index(keys_by_row, max_row_count=3) as index:
        for prefix in ["", *prefixes]:
            expected = scan_rows(keys_by_row, [prefix])
            assert index.find_rows(prefix).tolist() == expected[:3]
            assert bool(index.read_next_bytes(prefix)) == bool(expected)
        rows = intersect_conditions([index.select_keys(prefixes)])
        assert rows.tolist() == scan_rows(keys_by_row, prefixes)[:3]


@seeded
@given(key_lists, st.lists(prefix_lists, min_size=2, max_size=3), st.sampled_from([0, 300]))
def test_intersect_conditions_returns_the_rows_that_satisfy_all(keys_by_row, conditions, set_size):
    expected = set.intersection(*(set(scan_rows(keys_by_row, keys)) for keys in conditions))
    with (
        open_index(keys_by_row, max_row_count=100) as index,
        patch.object(key_index, "_MAX_SET_SIZE", set_size),
    ):
        rows = intersect_conditions(*([index.select_keys(keys)] for keys in conditions))
    assert rows.tolist() == sorted(expected)


@seeded
@given(st.lists(key_lists, min_size=1, max_size=3), prefix_lists, prefix_lists)
def test_select_partition_finds_the_rows_of_that_partition_only(partitions, prefixes, others):
    keys_by_row, sizes = [keys for rows in partitions for keys in rows], list(map(len, partitions))
    with open_index(keys_by_row, 3, sizes) as index:
        for number, rows in enumerate(partitions):
            view, offset = index.select_partition(number), sum(sizes[:number])
            for prefix in ["", *prefixes]:
                assert (view.find_rows(prefix) - offset).tolist() == scan_rows(rows, [prefix])[:3]
            if rows:
                spans = view.select_keys(others).spans
                is_match = view.match_rows(offset + np.arange(len(rows)), spans)
                assert is_match.nonzero()[0].tolist() == scan_rows(rows, others)


def test_intersect_conditions_finds_a_row_beyond_the_top_rows_of_a_frequent_key():
    with open_index([["a"]] * 50 + [["a", "b"]], max_row_count=3) as index:
        rows = intersect_conditions([index.select_keys(["a"])], [index.select_keys(["b"])])
    assert rows.tolist() == [50]
