"""Tests that the normalized queries in tables of format versions 1 and 2 are migrated."""

import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.events.session_reader import read_rows_by_user
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.spark.migration_v2 import migrate_cleaned_keys
from fmn_pipelines.stages.runner import run_sessionize
from fmn_schemas.cleaned import CLEANED
from tests.support.log_builder import DAY_MINUTES, build_line
from tests.support.session_builder import build_session, build_sessions_table

SAMPLES = Path(__file__).parents[2] / "formats"


def test_readers_normalize_the_keys_of_an_older_sessions_table(spark, tmp_path):
    rows = build_sessions_table(
        build_session("a", 0, "café", "cafe", "men's hat"), build_session("b", 0, "窗簾")
    ).to_pydict()
    rows["query"] = ["café", "cafe", "men s hat", "窗簾"]
    rows["next_query"] = ["cafe", "men s hat", None, None]
    schema = build_sessions_table(build_session("a", 0, "a")).schema
    pq.write_table(pa.table(rows, schema), tmp_path / "rows.parquet")
    shutil.copy(SAMPLES / "v2" / "sessions" / "_summary.json", tmp_path)

    expected = [("cafe", None), ("cafe", "mens hat"), ("mens hat", None), ("窗帘", None)]
    python_rows = [row for rows in read_rows_by_user(tmp_path) for row in rows]
    assert [(row["query"], row["next_query"]) for row in python_rows] == expected
    columns = dict.fromkeys(["query", "next_query"], pa.string())
    frame = read_search_chunks(spark, tmp_path, list(columns)).to_dataframe(columns)
    assert list(map(tuple, frame.collect())) == expected


def test_migrate_cleaned_keys_converts_suggestions_and_leaves_rejected_rows():
    rows = [
        {"text": "skipped", "query": "skipped", "suggestions": [{"key": "a", "text": "a"}]},
        {"text": "Rosé", "query": "rosé", "suggestions": [{"key": "3 4", "text": "3/4"}]},
        {"text": "<b>", "reason": "markup"},
    ]
    lines = migrate_cleaned_keys(pa.Table.from_pylist(rows, CLEANED.arrow_schema)[1:])
    assert lines.select(["query", "suggestions"]).to_pylist() == [
        {"query": "rose", "suggestions": [{"key": "3/4", "text": "3/4", "clicked": None}]},
        {"query": None, "suggestions": None},
    ]


@pytest.mark.integration
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_adding_a_day_normalizes_the_stored_cleaned_rows(version, spark, tmp_path):
    layout = OutputLayout(shutil.copytree(SAMPLES / version, tmp_path / "out"))
    for file in layout.cleaned.rglob("*.parquet"):
        table = pq.ParquetFile(file).read()
        rows = [
            row | {"text": "men's café", "query": "men s café"} if row["query"] == "apple" else row
            for row in table.to_pylist()
        ]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    (log := tmp_path / "day.jsonl").write_text(build_line(759 * DAY_MINUTES, "a", "new"))
    run_sessionize([str(log)], layout, Settings(), date(2026, 3, 30))
    queries = pq.read_table(layout.sessions)["query"].to_pylist()
    assert {query for query in queries if "caf" in query} == {"mens cafe"}
