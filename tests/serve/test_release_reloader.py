"""Switching releases while the service runs, and starting on a damaged one."""

import time

import pytest

from fmn.errors import UserError
from fmn.release.registry import read_active_name
from fmn.serve.release_reloader import ReleaseReloader
from tests.support.http_client import get_completions, post_event, republish_release
from tests.support.redis_server import wait_until


def test_service_switches_release_and_keeps_histories(client, output_directory):
    post_event(client, "zanzibar ferry")
    new_release = republish_release(output_directory)
    wait_until(lambda: client.get("/v1/suggest?q=apple").json()["release"] == new_release)
    assert "zanzibar ferry" in get_completions(client, "zanz")


def test_reloader_rejects_damaged_release_until_it_is_repaired(
    output_directory, monkeypatch, caplog
):
    reloader, old_release = (
        ReleaseReloader(output_directory, None, []),
        read_active_name(output_directory),
    )
    manifest = output_directory.releases / republish_release(output_directory) / "manifest.json"
    intact_manifest = manifest.read_bytes()
    manifest.write_bytes(intact_manifest[:100])
    reloader.reload_if_changed()
    assert reloader.suggester.release.name == old_release
    assert "is damaged" in caplog.text
    manifest.write_bytes(intact_manifest)
    get_monotonic_time = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: get_monotonic_time() + 60)
    reloader.reload_if_changed()
    assert reloader.suggester.release.name == f"{old_release}x"


@pytest.mark.parametrize("pointer", ["", "no-such-release", "\0"])
def test_reloader_ignores_invalid_pointer(output_directory, pointer):
    reloader, old_release = (
        ReleaseReloader(output_directory, None, []),
        read_active_name(output_directory),
    )
    output_directory.current.write_text(pointer)
    reloader.reload_if_changed()
    assert reloader.suggester.release.name == old_release


def test_reloader_starts_on_previous_release_when_active_one_is_damaged(output_directory, caplog):
    old_release = read_active_name(output_directory)
    republish_release(output_directory, damaged=True)
    assert ReleaseReloader(output_directory, None, []).suggester.release.name == old_release
    assert "is damaged" in caplog.text
    (output_directory.releases / old_release / "manifest.json").unlink()
    with pytest.raises(UserError, match=f"{old_release}x is damaged"):
        ReleaseReloader(output_directory, None, [])
