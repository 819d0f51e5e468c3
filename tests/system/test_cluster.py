"""A Spark standalone cluster on loopback: a master and two workers."""

import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import httpx
import pyspark
import pytest

from tests.support.pipeline_commands import CHECKOUT, read_table_rows
from tests.support.redis_server import find_free_port, wait_until

SPARK_HOME = Path(pyspark.__file__).parent


@pytest.fixture
def executor_python(tmp_path):
    """Return a Python with the dependencies, but not this project, torch, FAISS or ONNX."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site_packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not (
            package.name.startswith(("torch", "faiss", "onnx", "fmn")) or package.suffix == ".pth"
        ):
            (site_packages / package.name).symlink_to(package)
    python = tmp_path / "env" / "bin" / "python"
    for module in ("fmn", "fmn_pipelines", "torch"):
        assert subprocess.run(
            [python, "-I", "-c", f"import {module}"], capture_output=True
        ).returncode
    return python


@pytest.fixture
def cluster(tmp_path, executor_python):
    """Yield a function that submits a job, and one that reads the master's state."""
    port, web_ui_port = find_free_port(), find_free_port()
    url = f"spark://127.0.0.1:{port}"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "PYSPARK_PYTHON": str(executor_python),
    }

    def get_master_state():
        try:
            return httpx.get(f"http://127.0.0.1:{web_ui_port}/json/", trust_env=False).json()
        except httpx.TransportError, ValueError:
            return {}

    def submit_job(job, *arguments):
        command = [
            SPARK_HOME / "bin" / "spark-submit",
            "--master",
            url,
            "--executor-memory",
            "700m",
        ]
        command += ["-c", "spark.sql.shuffle.partitions=5", "-c", "spark.ui.enabled=false"]
        command += [CHECKOUT / "jobs" / f"{job}.py", *arguments]
        process = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout[-5000:] + process.stderr[-5000:]

    with ExitStack() as stack:

        def start_daemon(role, *arguments):
            command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
            command += ["--host", "127.0.0.1", *map(str, arguments)]
            daemon = subprocess.Popen(
                command, env=environment, cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        start_daemon("master.Master", "--port", port, "--webui-port", web_ui_port)
        wait_until(get_master_state)
        for name in ("one", "two"):
            resource_options = "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name
            start_daemon("worker.Worker", "--webui-port", find_free_port(), *resource_options, url)
        wait_until(lambda: get_master_state().get("aliveworkers") == 2)
        yield submit_job, get_master_state


def test_cluster_jobs_produce_same_rows_as_local_mode(
    cluster, simulated_log, pipeline_output, tmp_path
):
    (submit_job, get_master_state), output_directory = cluster, tmp_path / "out"
    submit_job("sessionize", simulated_log, "--out", output_directory)
    for job in ("build_vocab", "build_candidates", "build_triples"):
        submit_job(job, "--out", output_directory)
    assert read_table_rows(output_directory) == read_table_rows(pipeline_output)
    wait_until(lambda: len(get_master_state()["completedapps"]) == 4)
    assert [app["memoryperexecutor"] for app in get_master_state()["completedapps"]] == [700] * 4
    assert all(list((tmp_path / name).glob("app-*/*/stderr")) for name in ("one", "two"))
