"""Tests of release pruning and protection."""

from datetime import UTC, datetime, timedelta

import pytest

from fmn.cli.releases import manage_releases
from fmn.errors import UserError
from fmn.release import registry
from fmn.storage.output_layout import OutputLayout


def test_prune_releases_retains_active_previous_latest_and_in_use_releases(tmp_path):
    output_directory, now = OutputLayout(tmp_path), datetime.now(UTC)
    names = [
        registry.create_release_name(now - timedelta(days=age))
        for age in (90, 80, 70, 60, 50, 40, 9, 8)
    ]
    expired, in_use, second_previous, refused, previous, active, recent, latest = names
    for name in (*names, "1.0"):
        (output_directory.releases / name).mkdir(parents=True)
    for name in (expired, in_use, second_previous, previous, active):
        registry.activate_release(output_directory, name)
    registry.write_status(output_directory, refused, registry.REFUSED)

    assert registry.prune_releases(output_directory, 30, [in_use]) == [expired, refused]
    assert registry.prune_releases(output_directory, 0, []) == [in_use, recent]
    assert registry.list_releases(output_directory) == [latest, active, previous, second_previous]
    assert len(list(output_directory.releases.glob(".*"))) == 3
    assert (output_directory.releases / "1.0").exists()


def create_expired_releases(directory, count):
    now = datetime.now(UTC)
    names = [
        registry.create_release_name(now - timedelta(days=90 - index)) for index in range(count)
    ]
    for name in names:
        (directory.releases / name).mkdir(parents=True)
    return names


def test_protected_release_is_not_pruned_until_unprotected(tmp_path):
    directory = OutputLayout(tmp_path)
    arm, expired, _ = create_expired_releases(directory, 3)
    registry.protect_releases(directory, ["current", "popular", arm])
    registry.protect_releases(directory, [])  # a replica without the experiment
    assert registry.prune_releases(directory, 30, []) == [expired]

    manage_releases(str(tmp_path), unprotect=arm)
    assert registry.prune_releases(directory, 30, []) == [arm]
    assert list(directory.releases.glob(".*")) == []
    with pytest.raises(UserError, match="no protected release"):
        registry.unprotect_release(directory, arm)


def test_protect_releases_warns_when_the_directory_is_read_only(tmp_path, monkeypatch, caplog):
    def raise_permission_error(*_):
        raise PermissionError("read-only")

    (arm,) = create_expired_releases(OutputLayout(tmp_path), 1)
    monkeypatch.setattr(registry, "replace_text", raise_permission_error)
    registry.protect_releases(OutputLayout(tmp_path), [arm])
    assert f"Cannot protect release {arm}" in caplog.text
