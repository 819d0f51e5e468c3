"""Tests of the files that `fmn export` and `fmn batch` write."""

import csv
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.errors import UnknownScopeError, UserError
from fmn.export.batch import BatchInput, read_batch_inputs
from fmn.export.files import write_batch, write_export
from fmn.export.suggestions import SuggestionExporter
from fmn.export.table_files import TABLE_WRITERS, write_tables
from tests.support.release_builder import open_suggester

RULES = """
[[block]]
terms = ["tarp"]
scope = "uk"
end = 2030-01-01

[[boost]]
terms = ["lantern"]
factor = 50

[[bury]]
terms = ["printer"]

[[synonym]]
terms = ["canoe", "kayak"]

[[pin]]
prefix = "te"
suggestions = ["Summer sale", "tent"]
scope = "uk"
"""
BEFORE_END, AFTER_END = datetime(2029, 1, 1, tzinfo=UTC), datetime(2031, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def shop(scoped_release, tmp_path_factory):
    (directory := tmp_path_factory.mktemp("rules")).joinpath("rules.toml").write_text(RULES)
    return open_suggester(scoped_release, directory)


def export_rows(suggester, scope=None, at=BEFORE_END):
    rows = SuggestionExporter(suggester, at).export_scope(scope).to_pylist()
    return {row["text"]: row for row in rows}


def test_export_holds_exactly_the_pool_queries_that_serving_shows(make_suggester, tmp_path):
    (tmp_path / "blocklist.txt").write_text("cream\n")
    (tmp_path / "catalogue.txt").write_text("green apple pie watch cream porn unicorn\n苹果手机\n")
    suggester = make_suggester()
    served_texts = {
        suggestion.text
        for query in suggester.artifacts.pool.queries
        for suggestion in suggester.complete(query, k=100)
        if suggestion.source != "composed"
    }
    assert set(export_rows(suggester)) == served_texts
    assert "apple watch" in served_texts
    assert served_texts.isdisjoint(["cream", "apple porn", "apple unicorn", "weather"])


def test_export_applies_the_rules_of_the_scope_and_the_time(shop):
    rows = export_rows(shop, "uk")
    assert list(rows) == [
        *("tent lantern", "tent", "kayak", "kettle", "life jacket", "table"),
        *("Summer sale", "colour printer"),
    ]
    assert [row["rank"] for row in rows.values()] == list(range(1, len(rows) + 1))
    assert (rows["table"]["users"], rows["table"]["category"]) == (4, "Camping")
    assert rows["kayak"]["synonyms"] == ["canoe"]
    assert rows["tent"]["pinned_prefixes"] == rows["Summer sale"]["pinned_prefixes"] == ["te"]
    assert "tarp" in export_rows(shop, "uk", AFTER_END)
    site_rows = export_rows(shop)
    assert "tarp" in site_rows
    assert site_rows.keys().isdisjoint(["Summer sale", "kettle", "thermoz"])


def test_write_export_writes_the_same_rows_as_parquet_and_csv(shop, tmp_path):
    row_count = write_export(shop, tmp_path / "new" / "all.parquet")
    assert write_export(shop, tmp_path / "all.txt", "csv") == row_count
    rows = pq.read_table(tmp_path / "new" / "all.parquet").to_pylist()
    assert {row["scope"] for row in rows} == {None, "us", "uk", "tw"}
    with (tmp_path / "all.txt").open(encoding="utf-8-sig", newline="") as file:
        csv_pairs = [(row["scope"] or None, row["text"]) for row in csv.DictReader(file)]
    assert csv_pairs == [(row["scope"], row["text"]) for row in rows]


def test_csv_marks_the_cells_that_a_spreadsheet_would_convert(tmp_path):
    converted = [
        "=1+1",
        "+1",
        "-a",
        "@a",
        "\ta",
        " =a",
        "＝a",
        "007",
        "1e5",
        "3/4",
        "may 5",
        "TRUE",
    ]
    unchanged = ["ps5", "4k tv", "may", "a=b", 'say "hi", ok', "苹果 15", "e"]
    table = pa.table({"text": converted + unchanged})
    write_tables([table], table.schema, path := tmp_path / "cells.csv", TABLE_WRITERS["csv"])
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [row["text"] for row in csv.DictReader(file)]
    assert cells == [f"'{cell}" for cell in converted] + unchanged


def test_write_export_writes_bulk_actions_with_contexts_only_for_several_scopes(shop, tmp_path):
    def read_documents(scopes):
        write_export(shop, path := tmp_path / "bulk.ndjson", None, scopes, BEFORE_END, "shop-1")
        lines = list(map(json.loads, path.read_bytes().splitlines()))
        assert {line["index"]["_index"] for line in lines[::2]} == {"shop-1"}
        assert len({line["index"]["_id"] for line in lines[::2]}) == len(lines) // 2
        mapping = json.loads((tmp_path / "bulk.mapping.json").read_bytes())
        documents = {(line["scope"], line["text"]): line["suggest"] for line in lines[1::2]}
        return documents, mapping["mappings"]["properties"]["suggest"]

    documents, field = read_documents(["uk"])
    assert "contexts" not in field
    assert documents["uk", "kayak"] == [{"input": ["kayak", "canoe"], "weight": 6}]
    assert documents["uk", "Summer sale"] == [{"input": ["te"], "weight": 10}]
    documents, field = read_documents(None)
    assert field["contexts"] == [{"name": "scope", "type": "category"}]
    assert documents["tw", "蘋果手機"] == [
        {
            "input": ["蘋果手機", "苹果手机", "pingguoshouji"],
            "weight": 1,
            "contexts": {"scope": ["tw"]},
        }
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kept.xlsx", {}, "End its name in"),
        ("kept.csv", {"scopes": ["mars"]}, "Unknown scope"),
        ("kept.ndjson", {"index_name": "Shop"}, "lowercase"),
    ],
)
def test_write_export_keeps_the_old_file_after_an_error(shop, tmp_path, name, options, message):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(UserError, match=message):
        write_export(shop, path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("complete", [False, True])
def test_write_batch_writes_the_lists_of_the_suggester_in_order(shop, tmp_path, complete):
    inputs = [
        BatchInput("tent", "uk"),
        BatchInput("x" * 5000),
        BatchInput("kayak"),
        BatchInput("thermoz"),
    ]
    write_batch(shop, inputs, path := tmp_path / "lists.jsonl", k=2, complete=complete)
    get_list = shop.complete if complete else shop.suggest
    expected = [
        [query, scope, rank, suggestion.text, suggestions.correction]
        for query, scope in inputs
        for suggestions in [get_list(query, k=2, scope=scope)]
        for rank, suggestion in enumerate(suggestions, 1)
    ]
    rows = map(json.loads, path.read_bytes().splitlines())
    columns = "query", "scope", "rank", "text", "correction"
    assert [[row[name] for name in columns] for row in rows] == expected
    assert len(expected) >= 3


def test_write_batch_refuses_an_unknown_scope_and_accepts_no_input(shop, tmp_path):
    with pytest.raises(UnknownScopeError):
        write_batch(shop, [BatchInput("tent", "mars")], tmp_path / "lists.parquet")
    assert write_batch(shop, [], tmp_path / "lists.parquet") == 0
    assert "text" in pq.read_table(tmp_path / "lists.parquet").column_names


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "\ufeffa, b\r\n\r\n007\n", [("a, b", None), ("007", None)]),
        ("a.csv", 'n,Query,scope\n1,007,01\n2,"null",\n3,,uk', [("007", "01"), ("null", None)]),
        ("a.tsv", 'query\n"27 tv', [('"27 tv', None)]),
        ("a.csv", "query", []),
    ],
)
def test_read_batch_inputs_reads_text_as_text(tmp_path, name, content, expected):
    (path := tmp_path / name).write_bytes(content.encode())
    assert read_batch_inputs(path) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "苹果".encode("gbk"), "--encoding"),
        ("a.csv", b"term\ntent", "no column 'query'"),
        ("a.parquet", b"tent", "Cannot read"),
    ],
)
def test_read_batch_inputs_names_the_defect_of_a_file(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_batch_inputs(path)
