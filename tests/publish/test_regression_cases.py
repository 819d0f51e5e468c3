"""Tests that the operator's regression cases gate a release."""

import shutil
import subprocess
import sys

import pytest

from fmn.errors import GateRefusedError
from fmn.publish import publish_release
from fmn.release.registry import list_previous_releases, read_active_name
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from tests.conftest import QUICK_RUN


def test_failed_regression_case_blocks_activation_and_can_be_explained(pipeline_output, tmp_path):
    layout = OutputLayout(shutil.copytree(pipeline_output, tmp_path / "out"))
    layout.cases.mkdir()
    case_path, active_name = layout.cases / "apple.toml", read_active_name(layout)
    case_path.write_text('query = "apple"\nexpect = ["[bold]zebra[/]"]')
    settings = load_settings(None, [*QUICK_RUN, "replay.test_searches=20"])
    with pytest.raises(GateRefusedError, match=r"did not go live.\n  apple.toml: '\[bold\]zebra"):
        publish_release(layout, settings)
    assert read_active_name(layout) == active_name
    assert active_name in layout.report.read_text(encoding="utf-8")
    assert "<h2>Do not ship</h2>" in layout.refusal_report.read_text(encoding="utf-8")

    (refused_name,) = {path.name for path in layout.releases.glob("[!.]*")} - {active_name}
    command = [sys.executable, "-m", "fmn", "explain", layout.root, "--case", case_path]
    process = subprocess.run([*command, "--release", refused_name], capture_output=True, text=True)
    assert process.returncode == 1
    assert f"Suggestions of release {refused_name}" in process.stdout
    assert "[bold]zebra[/]: nothing shows that it is on" in process.stdout

    case_path.write_text('prefix = "appl"\nexpect = ["apple"]\nforbid = ["zebra"]')
    assert publish_release(layout, settings).name == read_active_name(layout) == refused_name
    assert list_previous_releases(layout, before=read_active_name(layout)) == [active_name]
    assert not layout.refusal_report.exists()
