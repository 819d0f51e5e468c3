"""Tests of the output directory's file lock and lease."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fmn.errors import ResourceUnavailableError
from fmn.runner import lock
from fmn.runner.subprocess_runner import run_in_subprocess
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text, stage_locally
from fmn.storage.filesystem import RemotePath
from fmn.storage.output_layout import OutputLayout


@pytest.fixture(params=["path", "uri"])
def output_directory(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    return OutputLayout(tmp_path if request.param == "path" else RemotePath(f"file://{tmp_path}"))


def acquire_and_release(output_directory):
    with lock.lock_output_directory(output_directory):
        return True


def test_lock_rejects_second_job_until_released(output_directory):
    with ThreadPoolExecutor() as executor:
        with lock.lock_output_directory(output_directory):
            assert acquire_and_release(output_directory)
            with pytest.raises(ResourceUnavailableError, match="Another run is writing"):
                executor.submit(acquire_and_release, output_directory).result()
        assert executor.submit(acquire_and_release, output_directory).result()


def test_lock_creates_owner_only_directory(tmp_path):
    assert acquire_and_release(OutputLayout(tmp_path / "out"))
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0


def test_lock_deletes_staging_files_of_killed_job(output_directory):
    staging_files = [
        output_directory.root / ".sessions-0.draft" / "partial",
        output_directory.releases / ".2026-0.draft" / "partial",
    ]
    for file in (
        *staging_files,
        output_directory.root / ".lock",
        output_directory.root / ".unrelated",
    ):
        replace_text(file, "stale")
    assert acquire_and_release(output_directory)
    assert [file.exists() for file in (*staging_files, output_directory.root / ".unrelated")] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("output_directory", ["uri"], indirect=True)
def test_lost_lease_stops_every_commit_and_delete(output_directory, tmp_path):
    table_file = output_directory.vocab / "part"

    def replace_table():
        with stage_locally(output_directory.vocab) as staging_path:
            (staging_path / "part").write_text("stale")

    operations = [
        lambda: replace_text(output_directory.current, "stale"),
        lambda: filesystem.remove_path(output_directory.vocab),
        lambda: filesystem.move_file(table_file, output_directory.current),
        lambda: filesystem.copy_file(table_file, output_directory.current),
        lambda: run_in_subprocess(
            "fmn.storage.atomic_write:replace_text", output_directory.current, "stale"
        ),
        replace_table,
    ]
    with lock.lock_output_directory(output_directory), ThreadPoolExecutor(1) as pool:
        replace_text(table_file, "rows")
        replace_text(output_directory.current, "release")
        (tmp_path / ".lock").write_text("successor")
        for operation in operations:
            with pytest.raises(ResourceUnavailableError, match="lost its lease"):
                pool.submit(operation).result()
    contents = [
        file.read_bytes()
        for file in (table_file, output_directory.current, output_directory.root / ".lock")
    ]
    assert contents == [b"rows", b"release", b"successor"]


@pytest.mark.parametrize("output_directory", ["uri"], indirect=True)
def test_heartbeat_stops_once_lease_is_lost(output_directory, tmp_path):
    existing_threads = set(threading.enumerate())
    with lock.lock_output_directory(output_directory):
        [heartbeat_thread] = set(threading.enumerate()) - existing_threads
        (tmp_path / ".lock").write_text("successor")
        heartbeat_thread.join(timeout=30)
        assert not heartbeat_thread.is_alive()
    assert (tmp_path / ".lock").read_text() == "successor"
