"""Tests of the archive of Spark's classes, each in a process with a JVM of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.system

BUILD_ARCHIVE = """
import runpy
runpy.run_module("fmn_pipelines.stages.build_class_archive", run_name="__main__")
"""
START_JVM = """
from fmn_pipelines.spark.jvm import start_jvm
start_jvm(is_small=True)
"""


def run_with_prefix(code, prefix, **environment):
    """Run `code` with `prefix` as the directory of the Python environment."""
    setup = f"import pyspark.sql, sys; sys.prefix = {str(prefix)!r}"
    command = [sys.executable, "-c", f"{setup}\n{code}"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert not result.stdout


def test_archive_is_built_once_and_used_and_ignored_if_corrupt(tmp_path):
    prefix, class_log = tmp_path / "my venv", tmp_path / "classes.log"
    run_with_prefix(BUILD_ARCHIVE, prefix)
    (archive,) = prefix.rglob("*.jsa")
    modified_time = archive.stat().st_mtime_ns
    run_with_prefix(BUILD_ARCHIVE, prefix)
    assert archive.stat().st_mtime_ns == modified_time

    arguments = f"--driver-java-options=-Xlog:class+load:file={class_log} pyspark-shell"
    run_with_prefix(START_JVM, prefix, PYSPARK_SUBMIT_ARGS=arguments)
    assert "org.apache.spark.SparkConf source: shared objects file" in class_log.read_text()

    archive.unlink()
    archive.write_bytes(b"corrupt" * 1000)
    run_with_prefix(START_JVM, prefix)
