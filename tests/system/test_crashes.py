"""Real runs that are killed or run out of disk space, while a release is active."""

import os
import re
import shutil
import subprocess

import psutil
import pytest

from fmn.release.loader import open_release
from fmn.release.registry import read_active_name
from fmn.storage.output_layout import OutputLayout
from tests.support.pipeline_commands import build_run_command, read_table_rows
from tests.support.redis_server import wait_until

SKIPPED_MESSAGE = "nothing that it depends on has changed"
# A glob that matches while a stage is writing, and the number of stages completed before it.
KILL_POINTS = [
    ("cleaned/*/_temporary", 0),
    (".sessions-*.draft/*.parquet", 0),
    (".vocab-*.draft", 1),
    (".candidates-*.draft/words", 2),
    (".triples-*.draft/_temporary", 3),
    ("checkpoints/*.pt", 4),
    ("releases/.*.draft/held_out/index.json", 5),
]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_when_path_exists(path_pattern, command, output_directory):
    """Run `command`, kill only its main process once `path_pattern` matches, and return stderr.

    Waits until all of its child processes have exited too.
    """

    def has_matching_path():
        assert process.poll() is None, process.stderr.read()
        try:
            return any(output_directory.glob(path_pattern))
        except FileNotFoundError:
            return False

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(has_matching_path, 300)
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
        wait_until(lambda: all(map(has_exited, children)))
        return process.stderr.read()


def test_run_resumes_after_kill_in_each_stage(pipeline_output, simulated_log, tmp_path):
    output_directory = shutil.copytree(pipeline_output, tmp_path / "out")
    command = build_run_command(shutil.copy(simulated_log, tmp_path), output_directory)
    active_name, expected_rows, min_skipped_count = (
        read_active_name(OutputLayout(output_directory)),
        read_table_rows(pipeline_output),
        0,
    )
    for path_pattern, completed_stage_count in KILL_POINTS:
        stderr = kill_when_path_exists(path_pattern, command, output_directory)
        assert min_skipped_count <= stderr.count(SKIPPED_MESSAGE) <= completed_stage_count, stderr
        assert open_release(OutputLayout(output_directory)).name == active_name
        assert read_table_rows(output_directory) == expected_rows
        min_skipped_count = completed_stage_count
    assert "resuming at step" in stderr

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as final_run:
        assert final_run.stderr.readline().endswith(" INFO Reading the log\n")
        concurrent_run = subprocess.run(command, capture_output=True, text=True)
        stderr = final_run.stderr.read()
    assert (concurrent_run.returncode, final_run.returncode) == (1, 0), stderr
    assert "Another run is writing" in concurrent_run.stderr
    assert stderr.count(SKIPPED_MESSAGE) == 5
    assert open_release(OutputLayout(output_directory)).name > active_name
    assert not list(output_directory.rglob("*.draft"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]).returncode:
        pytest.skip("Mounting a small disk needs root on Linux.")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_full_disk_fails_each_stage_and_preserves_output(
    pipeline_output, simulated_log, small_disk, tmp_path
):
    output_directory = shutil.copytree(pipeline_output, small_disk / "out")
    active_name, expected_rows, filler_file = (
        read_active_name(OutputLayout(output_directory)),
        read_table_rows(pipeline_output),
        small_disk / "ballast",
    )
    with filler_file.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(output_directory).free - 50_000)
    for log, assignment, expected_stage in [
        (simulated_log, "index.min_recall=0.9", "Building the index"),
        (simulated_log, "train.epochs=1", "Training the network"),
        (simulated_log, "seed=1", "Building triples"),
        (shutil.copy(simulated_log, tmp_path), "seed=0", "Reading the log"),
    ]:
        process = subprocess.run(
            [*build_run_command(log, output_directory), "--set", assignment],
            capture_output=True,
            text=True,
        )
        last_stage = re.findall(r" INFO ([A-Z].*)", process.stderr)[-1]
        (error,) = re.findall(r" ERROR (.*)", process.stderr)
        assert (process.returncode, last_stage) == (1, expected_stage), process.stderr
        assert "No space left on device" in error
        assert open_release(OutputLayout(output_directory)).name == active_name
        assert read_table_rows(output_directory) == expected_rows
    filler_file.unlink()
    subprocess.run(
        [*build_run_command(simulated_log, output_directory), "--set=index.min_recall=0.9"],
        check=True,
    )
    assert read_active_name(OutputLayout(output_directory)) > active_name
