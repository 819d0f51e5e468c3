"""Tests of atomic and durable writes."""

import os
import shutil
from pathlib import Path

import pytest

from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_directory, replace_text, sync_tree, write_atomically


def write_table(target, content):
    with replace_directory(target) as staging_path:
        (staging_path / "file").write_text(content)


def test_interrupted_replace_directory_keeps_old_directory(tmp_path, monkeypatch):
    write_table(tmp_path / "table", "old")
    rename = Path.rename

    def rename_or_interrupt(source, target):
        if (source / "file").read_text() == "new":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / "table", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["table"]
    assert (tmp_path / "table" / "file").read_text() == "old"


def test_sync_tree_flushes_every_file_and_directory(tmp_path, monkeypatch):
    file = tmp_path / "table" / "day=1" / "part.parquet"
    file.parent.mkdir(parents=True)
    file.write_text("rows")
    synced_inodes = set()
    monkeypatch.setattr(os, "fsync", lambda fd: synced_inodes.add(os.fstat(fd).st_ino))
    sync_tree(tmp_path / "table")
    assert synced_inodes == {path.stat().st_ino for path in (file, *file.parents[:3])}


@pytest.fixture
def synced_inodes(monkeypatch):
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    return inodes


def test_directory_is_durable_before_old_copy_is_deleted(tmp_path, synced_inodes, monkeypatch):
    table, remove_tree, states = tmp_path / "table", shutil.rmtree, []
    write_table(table, "old")

    def record_state(path, **options):
        if path.exists():
            new_inodes = {(table / "file").stat().st_ino, table.stat().st_ino}
            states.append((new_inodes <= set(synced_inodes), synced_inodes[-1]))
        remove_tree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", record_state)
    write_table(table, "new")
    assert states == [(True, tmp_path.stat().st_ino)]


def test_write_atomically_syncs_new_parent_then_file_then_rename(tmp_path, synced_inodes):
    target = tmp_path / "stamps" / "file"
    with write_atomically(target) as staging_path:
        staging_path.write_text("new")
        assert not target.exists()
    assert synced_inodes == [path.stat().st_ino for path in (tmp_path, target, target.parent)]


def test_write_atomically_keeps_old_file_after_error(tmp_path):
    def write_and_fail():
        with write_atomically(tmp_path / "file") as staging_path:
            staging_path.write_text("new")
            raise KeyboardInterrupt

    replace_text(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_overwrite_on_remote_file_system_never_changes_open_file(tmp_path):
    target = filesystem.RemotePath(f"file://{tmp_path}/ledger")
    replace_text(target, "old")
    with (tmp_path / "ledger").open() as reader:
        replace_text(target, "new")
        assert reader.read() == "old"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"ledger": "new"}


def test_overwrite_survives_crash_between_delete_and_rename(tmp_path, monkeypatch):
    """Arrow's move on HDFS deletes an existing target, then renames the source."""
    target, move = filesystem.RemotePath(f"file://{tmp_path}/ledger"), filesystem.move_file
    replace_text(target, "old")

    def crash_after_delete(source, destination):
        if destination == target:
            (tmp_path / "ledger").unlink()
            raise KeyboardInterrupt
        move(source, destination)

    monkeypatch.setattr(filesystem, "move_file", crash_after_delete)
    with pytest.raises(KeyboardInterrupt):
        replace_text(target, "new")
    assert target.exists()
    assert target.read_bytes() == b"new"
    filesystem.remove_path(target)
    assert not target.exists()


def test_uri_options_stay_out_of_paths():
    file = filesystem.parse_path("s3a://site/out/?endpoint_override=http://minio:9000") / "why?.csv"
    assert (file.name, file.parent.name) == ("why?.csv", "out")
    assert filesystem.to_hadoop_uri(file) == "s3a://site/out/why?.csv"
    assert filesystem.parse_path(str(file)) == file
    assert filesystem.parse_path("s3://site/why?.csv").name == "why?.csv"
