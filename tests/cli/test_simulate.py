"""Tests of `fmn simulate`."""

import subprocess
import sys

import pytest

from fmn.cli.simulate import simulate_log
from fmn.errors import UserError
from fmn.simulate import write_log


def test_simulate_is_deterministic_across_processes(tmp_path):
    path = tmp_path / "新 directory" / "log.jsonl"
    options = ["--searches", "500", "--seed", "3", "--language", "zh"]
    process = subprocess.run(
        [sys.executable, "-m", "fmn", "simulate", path, *options], capture_output=True, check=True
    )
    write_log(tmp_path / "expected.jsonl", 500, 3, "zh")
    assert path.read_bytes() == (tmp_path / "expected.jsonl").read_bytes()
    assert b"500 synthetic searches" in process.stderr


def test_simulate_does_not_overwrite_existing_log(tmp_path):
    (path := tmp_path / "log.jsonl").write_text("real")
    with pytest.raises(UserError, match="already exists"):
        simulate_log(path)
    assert path.read_text() == "real"


def test_simulate_rejects_unsupported_extension(tmp_path):
    with pytest.raises(UserError, match=r"must end in \.jsonl"):
        simulate_log(tmp_path / "log.csv")
