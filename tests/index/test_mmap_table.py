"""Tests of memory-mapped tables, in their materialized and mapped forms."""

import pyarrow as pa
import pytest

from fmn.index.mmap_table import (
    build_hash_columns,
    load_row_index,
    load_strings,
    read_mmap_table,
    write_mmap_table,
)
from fmn.index.sorted_index import SortedIndex, sort_by_first_column
from tests.support.release_builder import open_suggester, write_release

TEXTS = ["pear", "苹果", "apple", "apple pie", "", "apple", "apples", "苹果派"]


@pytest.fixture(params=["materialized", "mapped"])
def round_trip(request, tmp_path, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr("fmn.index.mmap_table.MAX_MATERIALIZED_ROWS", 0)

    def write_and_read(table):
        write_mmap_table(table, tmp_path, "table")
        return read_mmap_table(tmp_path, "table")

    return write_and_read


@pytest.mark.parametrize("texts", [TEXTS, []])
@pytest.mark.parametrize("text", ["", "apple", "apple ", "b", "苹", "苹果", "𠀀"])
def test_sorted_index_matches_a_linear_scan(round_trip, texts, text):
    table = pa.table({"text": pa.array(texts, pa.string()), "row": list(range(len(texts)))})
    sorted_index = SortedIndex(
        round_trip(sort_by_first_column(table.cast(pa.schema({"text": "string", "row": "int32"}))))
    )
    rows = sorted_index.get_int_column("row")
    assert list(rows[sorted_index.find_equal(text)]) == [
        index for index, value in enumerate(texts) if value == text
    ]


def test_row_index_maps_each_key_and_no_other_text(round_trip):
    keys = [f"苹果 {number}" for number in range(500)]
    table = round_trip(pa.table({"key": keys, **build_hash_columns(keys)}))
    row_index = load_row_index(load_strings(table["key"]), table)
    assert dict(row_index) == {key: index for index, key in enumerate(keys)}
    assert not any(f"{key} pie" in row_index for key in keys)


def test_suggestions_are_equal_for_materialized_and_mapped_pools(tmp_path, monkeypatch):
    release = write_release(tmp_path)

    def compute_lists():
        suggester = open_suggester(release, tmp_path)
        related = map(suggester.suggest, ("apple", "苹果", "red shoez"))
        return [*related, *map(suggester.complete, ("", "app", "pie", "aplle", "pg"))]

    expected = compute_lists()
    monkeypatch.setattr("fmn.index.mmap_table.MAX_MATERIALIZED_ROWS", 0)
    assert compute_lists() == expected
