"""Tests of DataFrames as logs and catalogues."""

import io
import json
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.api.dataframes import collect_inputs, stage_inputs
from fmn.errors import UserError
from fmn.runner.fingerprint import compute_fingerprint
from fmn.runner.lock import lock_output_directory
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.runner import run_sessionize
from tests.support.log_builder import build_background_lines

ROWS = [{"user": "u1", "query": "apple"}, {"user": "u2", "query": None}]


@pytest.mark.parametrize("argument", [pd.DataFrame(ROWS), pa.Table.from_pylist(ROWS), ROWS])
def test_collect_inputs_takes_tables_among_paths(argument):
    first, second, table = collect_inputs((["a.csv", Path("b.csv")], argument), "logs")
    assert (first, second, table.to_pylist()) == ("a.csv", "b.csv", ROWS)


def test_collect_inputs_keeps_named_index_and_converts_mixed_column_to_text():
    frame = pd.DataFrame({"user": [2**64, "u7", None], 1: [UUID(int=1)] * 3, "query": list("abc")})
    (table,) = collect_inputs(frame.set_index("query", append=True), "logs")
    assert table.to_pydict() == {
        "query": ["a", "b", "c"],
        "user": ["18446744073709551616", "u7", None],
        "1": [str(UUID(int=1))] * 3,
    }


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        (pd.Series(["apple"]), "not Series"),
        (io.StringIO("user,query"), "not StringIO"),
        ([None], "not NoneType"),
        (pd.DataFrame([[1, 2]], columns=["user", "user"]), "several columns named 'user'"),
    ],
)
def test_collect_inputs_names_invalid_argument(argument, expected_message):
    with pytest.raises(UserError, match=expected_message):
        collect_inputs(argument, "logs")


def test_stage_inputs_gives_equal_logs_one_fingerprint_and_catalogue_current_mtime(tmp_path):
    fingerprints = []
    for rows in (ROWS, ROWS, ROWS[:1]):
        inputs = collect_inputs(rows, "logs"), collect_inputs([{"title": "Kettle"}], "catalogue")
        with stage_inputs(*inputs, OutputLayout(tmp_path)) as ((log,), (catalogue,)):
            fingerprints.append(compute_fingerprint(log, Path(log)))
            assert Path(catalogue).stat().st_mtime > tmp_path.stat().st_mtime - 60
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
    assert not list(tmp_path.rglob("*.parquet"))


def test_lock_output_directory_deletes_dataframe_of_killed_process(tmp_path):
    with stage_inputs(collect_inputs(ROWS, "logs"), [], OutputLayout(tmp_path)) as ((log,), _):
        pass
    Path(log).parent.mkdir()
    Path(log).touch()
    with lock_output_directory(OutputLayout(tmp_path)):
        assert not Path(log).exists()


@pytest.mark.integration
@pytest.mark.usefixtures("spark")
def test_sessionize_reads_time_index_float_ids_and_categories(tmp_path):
    frame = pd.DataFrame(map(json.loads, build_background_lines()))
    frame["time"] = pd.to_datetime(frame["time"]).dt.tz_localize(None)
    frame["user"] = frame["user"].str[1:].astype(int).add(1000).where(frame.index != 5)
    frame["query"] = frame["query"].astype("category")
    output_directory, inputs = (
        OutputLayout(tmp_path),
        collect_inputs(frame.set_index("time"), "log"),
    )
    settings = load_settings(None, ["input.timezone=Asia/Shanghai"])
    with stage_inputs(inputs, [], output_directory) as (logs, _):
        run_sessionize(logs, output_directory, settings)
    rows = pq.read_table(output_directory.sessions).to_pylist()
    assert {(row["user"], row["time"], row["query"]) for row in rows} == {
        (f"{row.user:.0f}", row.time.tz_localize("Asia/Shanghai").tz_convert("UTC"), row.query)
        for row in frame.dropna().itertuples()
    }
