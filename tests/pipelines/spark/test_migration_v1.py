"""Tests that tables of format version 1 are read and migrated."""

import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_pipelines.ingestion.manifest import read_ingestion_manifest
from fmn_pipelines.spark import migration_v1
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.stages.runner import run_sessionize
from fmn_pipelines.transforms.pool import POOL_COLUMNS, compute_pool
from fmn_schemas.sessions import LogSummary
from fmn_schemas.table import FORMAT_VERSION
from tests.support.log_builder import DAY_MINUTES, build_line

VERSION_1 = Path(__file__).parents[2] / "formats" / "v1"


@pytest.fixture
def output_directory(tmp_path):
    return OutputLayout(shutil.copytree(VERSION_1, tmp_path / "out"))


def test_version_1_sessions_give_the_stored_pool(spark, output_directory):
    searches = read_search_chunks(spark, output_directory.sessions, POOL_COLUMNS)
    expected = pq.read_table(output_directory.candidates / "pool")
    actual = compute_pool(searches, Segmenter(), LogSummary.read(output_directory.sessions))
    rows = actual.select(*expected.column_names).toArrow().to_pylist()
    assert sorted(rows, key=str) == sorted(expected.to_pylist(), key=str)


def test_adding_a_day_migrates_the_cleaned_rows(spark, output_directory, tmp_path):
    old_rows = pq.read_table(output_directory.sessions)
    (log := tmp_path / "day.jsonl").write_text(build_line(759 * DAY_MINUTES, "a", "new"))
    run_sessionize([str(log)], output_directory, Settings(), date(2026, 3, 30))
    rows = pq.read_table(output_directory.sessions, columns=old_rows.column_names)
    rows = rows.cast(old_rows.schema).to_pylist()
    assert sorted((row for row in rows if row["user"] != "new"), key=str) == sorted(
        old_rows.to_pylist(), key=str
    )
    assert [
        source.format_version for source in read_ingestion_manifest(output_directory).sources
    ] == [FORMAT_VERSION] * 2
    records = pq.read_table(output_directory.rejected)["record"].drop_null().to_pylist()
    assert {character for record in records for character in record if character.isalpha()} == {"x"}


def test_migrate_cleaned_ids_restores_the_id_space(spark):
    users = [("1042.0", False), ("guest:7", False), ("guest:7", True), ("192.0.2.1", True)]
    rows = [{"user": user, "by_session": by_session} for user, by_session in users]
    lines = spark.createDataFrame(pa.Table.from_pylist(rows, migration_v1.CLEANED_V1_SCHEMA))
    ids = ["account_id", "anonymous_id", "session_id", "address"]
    assert [tuple(row) for row in migration_v1.migrate_cleaned_ids(lines)[ids].collect()] == [
        ("1042", None, None, None),
        (None, "7", None, None),
        (None, None, "7", None),
        (None, None, None, "192.0.2.1"),
    ]
