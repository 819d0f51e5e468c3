"""Behaviour that is specific to the SQLite store or the Redis store."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from unittest.mock import Mock

import psutil
import pytest
from filelock import FileLock

from fmn.errors import UserError
from fmn.events.event import Event
from fmn.history import HistoryUnavailableError, open_histories
from fmn.history.store import hash_user_key
from fmn.settings import load_settings
from fmn.settings.history import MemorySettings
from fmn.storage.output_layout import OutputLayout
from tests.support.redis_server import RedisServer

EVENT = Event(user="ann", query="a private matter")


@pytest.fixture
def sqlite_histories(output_directory):
    with closing(open_histories(output_directory, MemorySettings(url=""))) as histories:
        histories.write_events([EVENT])
        yield histories


def test_copied_output_directory_has_independent_histories(
    sqlite_histories, output_directory, tmp_path_factory
):
    copy = OutputLayout(
        shutil.copytree(output_directory.root, tmp_path_factory.mktemp("copy") / "out")
    )
    sqlite_histories.erase_users({hash_user_key("ann"): time.time()})
    with closing(open_histories(copy, MemorySettings(url=""))) as histories:
        assert histories.read_history("ann") == (EVENT,)


def test_sqlite_on_network_file_system_uses_no_wal(output_directory, monkeypatch):
    def write_and_get_journal_mode(output_directory):
        with closing(open_histories(output_directory, MemorySettings(url=""))) as histories:
            histories.write_events([EVENT])
            assert histories.read_history("ann") == (EVENT,)
        with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()[0]

    assert write_and_get_journal_mode(output_directory) == "wal"
    mounts = [
        Mock(mountpoint="/", fstype="ext4"),
        Mock(mountpoint=str(output_directory.root), fstype="nfs4"),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "disk_partitions", lambda **_: mounts)
        assert write_and_get_journal_mode(output_directory) == "delete"
        assert write_and_get_journal_mode(OutputLayout(output_directory.root / "new")) == "delete"
    # The file server sees a local disk, and must not switch back.
    assert write_and_get_journal_mode(output_directory) == "delete"


def test_sqlite_commit_and_checkpoint_wait_for_other_process(
    sqlite_histories, output_directory, monkeypatch
):
    monkeypatch.setattr("fmn.history.sqlite_store.WRITE_TIMEOUT_SECONDS", 0.01)
    with FileLock(output_directory.memory / "memory.lock"):
        with pytest.raises(HistoryUnavailableError, match="lock"):
            sqlite_histories.write_events([Event(user="ann", query="pear")])
        with pytest.raises(HistoryUnavailableError, match="lock"):
            sqlite_histories.store.purge_deleted()


def test_sqlite_read_succeeds_during_exclusive_transaction(sqlite_histories, output_directory):
    with closing(sqlite3.connect(output_directory.memory / "memory.sqlite")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert sqlite_histories.read_history("ann") == (EVENT,)


def test_corrupt_sqlite_error_names_file(output_directory):
    output_directory.memory.mkdir()
    (output_directory.memory / "memory.sqlite").write_text("not a database" * 100)
    with pytest.raises(HistoryUnavailableError, match=r"memory\.sqlite: file is not a database"):
        open_histories(output_directory, MemorySettings(url="")).read_history("ann")


def test_redis_out_of_memory_error_omits_key_and_password(output_directory):
    with RedisServer(output_directory.root, "--maxmemory", "1") as server:
        histories = open_histories(output_directory, MemorySettings(url=server.url))
        with pytest.raises(HistoryUnavailableError, match="maxmemory") as error:
            histories.write_events([EVENT])
    assert "fmn:" not in str(error.value)
    assert server.password not in str(error.value)


@pytest.mark.parametrize("store_url", ["localhost:6379", "redis://:hunter/2@127.0.0.1"])
def test_malformed_url_error_omits_password(output_directory, store_url):
    with pytest.raises(UserError, match=r"memory\.url must look like") as error:
        open_histories(output_directory, MemorySettings(url=store_url))
    assert "hunter" not in str(error.value)


def test_secrets_load_from_settings_or_environment_and_are_never_dumped(monkeypatch):
    monkeypatch.setenv("FMN_MEMORY_URL", "redis://:hunter2@127.0.0.1")
    monkeypatch.setenv("FMN_API_KEY", "hunter3")
    from_environment = load_settings()
    from_assignments = load_settings(
        None, ["memory.url=redis://:hunter4@127.0.0.1", "serve.api_key=hunter5"]
    )
    assert (from_environment.memory.redis_url, from_environment.serve.resolved_api_key) == (
        "redis://:hunter2@127.0.0.1",
        "hunter3",
    )
    assert (from_assignments.memory.redis_url, from_assignments.serve.resolved_api_key) == (
        "redis://:hunter4@127.0.0.1",
        "hunter5",
    )
    for settings in (from_environment, from_assignments):
        assert "hunter" not in f"{settings!r}{settings.model_dump()}{settings.model_dump_json()}"


def test_backfill_does_not_import_fastapi():
    code = "import sys, fmn.history.backfill; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
