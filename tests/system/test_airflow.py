"""The real DAG, in Airflow's own environment."""

import json
import os
import shutil
import subprocess
from datetime import timedelta

from fmn import Site
from fmn.errors import GateRefusedError, JobCrashError, UserError
from fmn.events.event import Event
from fmn.release.loader import read_manifest
from fmn.release.promotion import list_release_summaries
from fmn.settings import Settings
from fmn.storage.atomic_write import replace_text
from fmn.storage.jsonl import read_json_lines
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.runner import run_sessionize
from tests.conftest import QUICK_RUN
from tests.support.pipeline_commands import CHECKOUT, read_table_rows


def test_dag_ingests_day_and_publishes_release(spark, simulated_log, pipeline_output, tmp_path):
    events = list(read_json_lines(simulated_log, Event))
    day = max(event.time for event in events).date()
    logs, output_directory = (
        tmp_path / "it's logs",
        shutil.copytree(pipeline_output, tmp_path / "输出 $HOME"),
    )
    for name, includes_day in (("history", day.__gt__), (str(day), day.__eq__)):
        lines = (
            f"{event.model_dump_json()}\n" for event in events if includes_day(event.time.date())
        )
        replace_text(logs / name / "events.jsonl", "".join(lines))
    replace_text(logs / str(day) / "_SUCCESS", "")
    replace_text(tmp_path / "fmn.toml", "\n".join([*QUICK_RUN, "train.warm_start=true"]))
    run_sessionize([str(logs / "history")], OutputLayout(output_directory), Settings())
    shutil.rmtree(logs / "history")

    environment = {
        "LOGS": f"{logs}/{{day}}",
        "OUT": str(output_directory),
        "CONFIG": os.path.relpath(tmp_path / "fmn.toml", CHECKOUT),
    }
    environment |= {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }
    # A run that is due at midnight is for the day that has just ended.
    command = ["dags", "test", "fmn_daily", str(day + timedelta(days=1))]
    process = subprocess.run(
        ["sh", CHECKOUT / "scripts" / "airflow.sh", *command],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert process.returncode == 0, process.stdout[-8000:] + process.stderr[-3000:]
    assert [
        summary.state for summary in list_release_summaries(OutputLayout(output_directory))
    ] == [
        "live",
        "went live",
    ]
    manifest = read_manifest(OutputLayout(output_directory))
    assert (list(manifest.log.days), manifest.training.warm_start) == ([day], True)
    assert read_table_rows(output_directory) == read_table_rows(pipeline_output)
    assert len(Site(output_directory).suggest("apple")) == 10


def test_dag_retries_only_transient_failures(tmp_path):
    """Each kind of task runs a command that exits with each code."""
    (spark_submit := tmp_path / "spark-submit").write_text('#!/bin/sh\nexit "$EXIT_CODE"\n')
    spark_submit.chmod(0o755)
    expected_actions = {
        JobCrashError.exit_code: "default",
        UserError.exit_code: "fail",
        GateRefusedError.exit_code: "fail",
        23: "default",
    }
    script = CHECKOUT / "tests" / "system" / "retry_decisions.py"
    process = subprocess.run(
        [CHECKOUT / ".airflow" / "venv" / "bin" / "python", script, *map(str, expected_actions)],
        env={
            "PATH": f"{tmp_path}:{os.defpath}",
            "PYTHONPATH": str(CHECKOUT / "airflow_dags"),
            "AIRFLOW_HOME": str(tmp_path / "airflow"),
            "AIRFLOW_CONN_SPARK_DEFAULT": '{"conn_type": "spark", "host": "local"}',
        },
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert json.loads(process.stdout.splitlines()[-1]) == {
        task_id: [*expected_actions.values()]
        for task_id in ("wait_for_logs", "sessionize", "publish")
    }
