"""The generated API key, and the output directory that holds it."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path
from threading import Barrier

import pytest

from fmn.errors import UserError
from fmn.serve.api_key import load_api_key
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.service import Service
from fmn.settings.service import ServeSettings
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import API_KEY

NOBODY_USER_ID = 65534


@contextmanager
def drop_root_privileges():
    """Make file modes apply, which they do not to root."""
    user_id = os.geteuid()
    os.seteuid(user_id or NOBODY_USER_ID)
    try:
        yield
    finally:
        os.seteuid(user_id)


def test_concurrent_starts_generate_one_key_with_mode_600(tmp_path):
    barrier = Barrier(8)

    def load_key(_):
        barrier.wait()
        return load_api_key(ServeSettings(), tmp_path).value

    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(load_key, range(8)))
    path = tmp_path / "api_key"
    assert keys == {path.read_text().strip()}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o644)
    assert {load_api_key(ServeSettings(), tmp_path).value} == keys
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_configured_key_is_not_stored(tmp_path):
    assert load_api_key(ServeSettings(api_key=API_KEY), tmp_path).value == API_KEY
    assert list(tmp_path.iterdir()) == []


def test_weak_key_is_refused_with_its_location(tmp_path):
    with pytest.raises(UserError, match=r"serve\.api_key needs 32 or more"):
        load_api_key(ServeSettings(api_key="secret"), tmp_path)
    (tmp_path / "api_key").write_bytes(b"\xff" * 40)
    with pytest.raises(UserError, match="/api_key needs 32 or more ASCII"):
        load_api_key(ServeSettings(), tmp_path)


def test_unwritable_key_file_is_reported(tmp_path):
    (tmp_path / "api_key").mkdir()
    with pytest.raises(UserError, match=r"Cannot store an API key in .* set FMN_API_KEY"):
        load_api_key(ServeSettings(), tmp_path)


@pytest.mark.parametrize("read_only_name", [".", "events"])
def test_read_only_directory_is_refused_at_start(output_directory, read_only_name):
    reloader = ReleaseReloader(output_directory, None, [f"serve.api_key={API_KEY}"])
    output_directory.events.mkdir()
    for path in (output_directory.root, output_directory.events):
        os.chown(path, os.geteuid() or NOBODY_USER_ID, -1)
    (output_directory.root / read_only_name).chmod(0o500)
    # A relative path, since other users cannot traverse pytest's directories.
    reloader.output_directory = OutputLayout(Path())
    with chdir(output_directory.root), drop_root_privileges(), pytest.raises(UserError) as error:
        Service(reloader)
    assert f"Cannot write to {read_only_name}: Permission denied" in str(error.value)
