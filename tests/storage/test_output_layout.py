"""Tests of the permissions of an output directory."""

import os
import stat

import pytest

from fmn.errors import UserError
from fmn.storage.output_layout import OutputLayout


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", ["events", "memory", "exposures", "checkpoints"])
def test_path_property_restricts_existing_directory_to_owner(tmp_path, name):
    tmp_path.chmod(0o755)
    assert getattr(OutputLayout(tmp_path), name) == tmp_path / name
    assert get_mode(tmp_path) == 0o700


def test_path_property_does_not_create_mistyped_directory(tmp_path):
    assert not OutputLayout(tmp_path / "typo").events.parent.exists()


def test_create_local_directory_keeps_group_of_setgid_directory(tmp_path):
    tmp_path.chmod(0o2775)
    OutputLayout(tmp_path).create_local_directory()
    assert get_mode(tmp_path) == 0o2770


def test_create_local_directory_keeps_group_that_operator_assigned(tmp_path):
    group_ids = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not group_ids:
        pytest.skip("this user belongs to one group only")
    os.chown(tmp_path, -1, group_ids.pop())
    tmp_path.chmod(0o755)
    OutputLayout(tmp_path).create_local_directory()
    assert get_mode(tmp_path) == 0o750


def test_create_local_directory_restricts_subdirectories_of_public_directory(tmp_path):
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions").chmod(0o755)
    tmp_path.chmod(0o1777)
    OutputLayout(tmp_path).create_local_directory()
    assert get_mode(tmp_path) == 0o1777
    assert {get_mode(tmp_path / name) for name in ("sessions", "events", "memory")} == {0o700}
    (tmp_path / "events").chmod(0o1777)
    with pytest.raises(UserError, match=r"chmod o-rwx .*events"):
        OutputLayout(tmp_path).create_local_directory()


def test_local_state_of_uri_is_private_and_separate_for_each_endpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    first, second = (
        OutputLayout.from_location(f"s3://site/out?endpoint_override={host}") for host in "ab"
    )
    assert first.events != second.events
    assert get_mode(first.local_directory) == 0o700
