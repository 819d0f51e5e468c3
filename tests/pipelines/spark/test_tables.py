"""Tests the validated, atomic replacement of tables."""

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn_pipelines.spark.tables import read_table, stage_table, write_staged_tables, write_table
from fmn_schemas.candidates import VOCAB
from fmn_schemas.table import Column, Rule, Table

PETS = Table(
    "pets",
    (
        Column("id", pa.int32(), "", minimum=0),
        Column("kind", pa.string(), "", one_of=("cat", "dog")),
        Column("legs", pa.int32(), ""),
    ),
    unique=("id",),
    rules=(Rule("legs come in pairs", "legs % 2 = 0"),),
)


def build_pets(spark, rows):
    return spark.sql(f"SELECT * FROM VALUES {rows} AS pets(id, kind, legs)").coalesce(1)


def test_write_table_replaces_existing_table_only_if_valid(spark, tmp_path):
    path = tmp_path / "out [1] 100%" / "pets"
    valid_rows = build_pets(spark, "(3, 'dog', 4), (2, 'cat', 4), (1, 'dog', 4)")
    assert write_table(valid_rows, PETS, path, {"_note.txt": "好"}) == 3
    assert pq.read_table(path)["id"].to_pylist() == [3, 2, 1]
    assert "id is unique" in json.loads((path / "_checks.json").read_text())

    with pytest.raises(UserError) as error:
        write_table(
            build_pets(spark, "(-1, 'cat', 4), (5, 'eel', 3), (5, 'dog', NULL)"), PETS, path
        )
    violation_counts = {
        "id is at least 0": 1,
        "kind is one of cat, dog": 1,
        "legs is never null": 1,
    }
    for rule, rows in (violation_counts | {"id is unique": 2, "legs come in pairs": 2}).items():
        assert f"'{rule}' (violated by {rows} of" in str(error.value)
    assert "id is never null" not in str(error.value)
    with pytest.raises(UserError, match="has rows"):
        write_table(valid_rows.limit(0), PETS, path)

    assert sorted(row.id for row in read_table(spark, PETS, path).collect()) == [1, 2, 3]
    assert (path / "_note.txt").read_text(encoding="utf-8") == "好"
    assert [entry.name for entry in path.parent.iterdir()] == ["pets"]


def test_write_staged_tables_validates_each_table(spark, tmp_path):
    frames = {
        PETS: build_pets(spark, "(1, 'dog', 4)"),
        replace(PETS, name="strays"): build_pets(spark, "(2, 'cat', 3)"),
    }
    with pytest.raises(UserError, match="strays table failed the check 'legs come in pairs'"):
        write_staged_tables(frames, tmp_path)
    assert pq.read_table(tmp_path / "pets")["id"].to_pylist() == [1]


def test_read_table_error_names_job_of_missing_table(tmp_path):
    with pytest.raises(UserError, match=r"jobs/build_vocab\.py"):
        read_table(None, VOCAB, tmp_path / "vocab")


def test_stage_table_rejects_directory_with_foreign_files(tmp_path):
    (tmp_path / "mine.csv").write_text("user data")
    with pytest.raises(UserError, match="did not write"), stage_table(tmp_path):
        pass
