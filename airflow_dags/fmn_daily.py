"""Each day: wait for its logs, build the tables, train, and publish if the gate passes.

Variables: `fmn_logs` and `fmn_out`, and optionally `fmn_catalogue`, `fmn_config`, `fmn_python`,
`fmn_trainer` and `fmn_spark_properties`. docs/operations.md describes them.
"""

import os
import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import (
    DAG,
    CronDataIntervalTimetable,
    Param,
    RetryDecision,
    RetryPolicy,
    Variable,
    chain,
    task,
)

JOBS_DIRECTORY = Path(__file__).resolve().parent.parent / "jobs"

# The exit codes of UserError and GateRefusedError. Airflow's environment cannot import fmn.
PERMANENT_EXIT_CODES = {2: "invalid input or settings", 3: "the gate refused the release"}
# BashOperator, SparkSubmitOperator and `subprocess` give the exit code only in their messages.
EXIT_CODE_PATTERN = re.compile(r"(?:non-zero exit (?:code|status)|Error code is:) (-?\d+)")


class ExitCodeRetryPolicy(RetryPolicy):  # type: ignore[misc]
    """Fails a task immediately if its job's exit code marks the failure as permanent."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        """Return the retry decision for the exit code in the message of `exception`."""
        match = EXIT_CODE_PATTERN.search(str(exception))
        if reason := match and PERMANENT_EXIT_CODES.get(int(match[1])):
            return RetryDecision.fail(reason)
        return RetryDecision.default()


def make_absolute(location: str) -> str:
    """Return `location` as a URI or an absolute path, since tasks' working directories differ."""
    return (
        location.rstrip("/") if "://" in location else str(Path(location).expanduser().absolute())
    )


def list_locations(lines: str, day: str) -> list[str]:
    """Return the path or URI on each of `lines`, with `day` in place of `{day}`."""
    locations = map(str.strip, lines.replace("{day}", day).splitlines())
    return [make_absolute(location) for location in locations if location]


@task(task_id="plan", multiple_outputs=True)
def build_commands(params: dict[str, Any], dag_run: Any) -> dict[str, Any]:
    """Return each task's command for the day in `params`, or else that of `dag_run`.

    The day is resolved once, so that a retry after midnight processes the same day.
    """
    # A manually triggered run may have no interval.
    interval_start = dag_run.data_interval_start or dag_run.run_after - timedelta(days=1)
    day = params["day"] or f"{interval_start:%Y-%m-%d}"
    logs = list_locations(Variable.get("fmn_logs"), day)
    catalogue = list_locations(Variable.get("fmn_catalogue", ""), day)
    output_directory, python = (
        make_absolute(Variable.get("fmn_out")),
        Variable.get("fmn_python", "python"),
    )
    config_options = (
        ["--config", make_absolute(config_path)]
        if (config_path := Variable.get("fmn_config", None))
        else []
    )
    trainer = shlex.split(Variable.get("fmn_trainer", "")) or [python]
    day_options = ["--day", day, "--out", output_directory]
    return {
        "wait": [
            python,
            str(JOBS_DIRECTORY / "logs_ready.py"),
            logs[0],
            *day_options,
            *config_options,
        ],
        "has_catalogue": bool(catalogue),
        "catalogue": [*catalogue, "--out", output_directory, *config_options],
        "sessionize": [*logs, *day_options, *config_options],
        "check_days": shlex.join(
            [python, str(JOBS_DIRECTORY / "check_missing_days.py"), *day_options]
        ),
        "tables": ["--out", output_directory, *config_options],
        "train": shlex.join(
            [
                *trainer,
                "-m",
                "fmn.train",
                "--parquet",
                f"{output_directory}/triples",
                *config_options,
            ]
        ),
        "publish": shlex.join(
            [
                python,
                str(JOBS_DIRECTORY / "publish_index.py"),
                "--out",
                output_directory,
                *config_options,
            ]
        ),
    }


@task.sensor(mode="reschedule", poke_interval=300, timeout=timedelta(hours=20).total_seconds())
def wait_for_logs(command: list[str]) -> bool:
    """Run `command`, and return whether the logs are ready. Raise on any other failure."""
    process = subprocess.run(command, check=False)
    if process.returncode != os.EX_TEMPFAIL:
        process.check_returncode()
    return process.returncode == 0


@task.short_circuit(ignore_downstream_trigger_rules=False)
def check_catalogue(has_catalogue: bool) -> bool:
    """Skip the next task unless the site `has_catalogue`."""
    return has_catalogue


def build_spark_task(name: str, arguments: Any, **options: Any) -> SparkSubmitOperator:
    """Return the task that submits `jobs/{name}.py` with `arguments`, and operator `options`."""
    return SparkSubmitOperator(
        task_id=name,
        name=f"fmn-{name}",
        application=str(JOBS_DIRECTORY / f"{name}.py"),
        application_args=arguments,
        properties_file="{{ var.value.get('fmn_spark_properties', '') }}",
        # A resubmitted job skips completed stages, so a retry need not reattach to the old one.
        durable=False,
        **options,
    )


with DAG(
    "fmn_daily",
    doc_md=__doc__,
    # A bare cron string would give every run an empty interval.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={
        "retries": 3,
        "retry_delay": timedelta(minutes=10),
        "retry_policy": ExitCodeRetryPolicy(),
    },
    params={"day": Param(None, type=["null", "string"], format="date", title="Day of the logs")},
) as dag:
    commands = build_commands()
    sessionize = build_spark_task("sessionize", commands["sessionize"], trigger_rule="none_failed")
    # A separate branch: a missed day fails the DAG run, but today's release is still published.
    sessionize >> BashOperator(
        task_id="check_missing_days", bash_command=commands["check_days"], do_xcom_push=False
    )
    chain(
        wait_for_logs(commands["wait"]),
        check_catalogue(commands["has_catalogue"]),
        build_spark_task("build_catalogue", commands["catalogue"]),
        sessionize,
        build_spark_task("build_vocab", commands["tables"]),
        build_spark_task("build_candidates", commands["tables"]),
        build_spark_task("build_triples", commands["tables"]),
        BashOperator(task_id="train", bash_command=commands["train"], do_xcom_push=False),
        BashOperator(task_id="publish", bash_command=commands["publish"], do_xcom_push=False),
    )
