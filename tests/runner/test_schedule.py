"""Tests of log readiness and of the detection of missing days."""

import os
import runpy
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.api.directory_settings import use_directory_settings
from fmn.runner.schedule import describe_gaps, find_gaps, find_wait_reason
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.sessions import LOG_SUMMARY, LogSummary

TESTS_DIRECTORY = Path(__file__).parents[1]
DAY = date(2026, 5, 18)
MIDNIGHT_UTC = datetime(2026, 5, 19, tzinfo=UTC)


def write_file(path, modified_time=MIDNIGHT_UTC - timedelta(days=1)):
    replace_text(path, "")
    os.utime(path, (modified_time.timestamp(),) * 2)


def run_job(monkeypatch, name, *arguments):
    """Run the script `name` in this process, and return its exit code."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    with pytest.raises(SystemExit) as system_exit:
        runpy.run_path(str(TESTS_DIRECTORY.parent / "jobs" / f"{name}.py"), run_name="__main__")
    return system_exit.value.code


@pytest.mark.parametrize(
    ("log", "expected_ready"),
    [("none", False), ("partial", False), ("done", True), ("a", True), ("d*", True), ("n*", False)],
)
def test_directory_is_ready_only_with_a_success_file(tmp_path, log, expected_ready):
    for name in ("partial/a", "done/_SUCCESS", "a"):
        write_file(tmp_path / name)
    reason = find_wait_reason(str(tmp_path / log), DAY, "UTC", MIDNIGHT_UTC + timedelta(hours=1))
    assert (reason is None) == expected_ready


@pytest.mark.parametrize(
    ("timezone", "offset_hours"), [("UTC", 0), ("America/Los_Angeles", 7), ("Asia/Shanghai", -8)]
)
def test_log_is_not_ready_before_the_local_day_ends(tmp_path, timezone, offset_hours):
    write_file(tmp_path / "_SUCCESS")
    day_end = MIDNIGHT_UTC + timedelta(hours=offset_hours)
    reason = find_wait_reason(str(tmp_path), DAY, timezone, day_end - timedelta(seconds=1))
    assert f"has not ended in {timezone}" in reason
    assert find_wait_reason(str(tmp_path), DAY, timezone, day_end) is None


@pytest.mark.parametrize(("modified_minute", "ready_minute"), [(-60, 10), (25, 35)])
def test_file_is_ready_after_the_quiet_period(tmp_path, modified_minute, ready_minute):
    write_file(log := tmp_path / "log", MIDNIGHT_UTC + timedelta(minutes=modified_minute))
    ready_time = MIDNIGHT_UTC + timedelta(minutes=ready_minute)
    assert "growing" in find_wait_reason(str(log), DAY, "UTC", ready_time - timedelta(seconds=1))
    assert find_wait_reason(str(log), DAY, "UTC", ready_time) is None


def test_logs_ready_job_uses_the_directorys_timezone(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    write_file(log := tmp_path / "log")
    with use_directory_settings(OutputLayout(tmp_path), None, ["input.timezone=Asia/Tokyo"]):
        pass
    assert run_job(monkeypatch, "logs_ready", log, "--out", tmp_path, "--day", DAY) == 0
    assert run_job(monkeypatch, "logs_ready", log, "--out", tmp_path, "--day", "2999-01-01") == 75
    assert "has not ended in Asia/Tokyo" in caplog.text


@given(st.sets(st.integers(0, 30), min_size=1))
def test_gaps_cover_exactly_the_missing_days(offsets):
    gaps = find_gaps([DAY + timedelta(days=offset) for offset in offsets])
    covered = [
        offset
        for first, last in gaps
        for offset in range((first - DAY).days, (last - DAY).days + 1)
    ]
    assert covered == [
        offset for offset in range(min(offsets), max(offsets)) if offset not in offsets
    ]


def test_describe_gaps_names_days_and_ranges():
    gaps = find_gaps([date(2026, 5, day) for day in (1, 3, 7)])
    assert "for 2026-05-02, 2026-05-04 to 2026-05-06." in describe_gaps(gaps)


@pytest.mark.parametrize(
    ("days", "day", "expected_exit_code"),
    [([1], 1, 0), ([1, 2], 2, 0), ([1, 4], 4, 2), ([1, 4, 5], 5, 0), ([1, 3, 4], 3, 0)],
)
def test_check_missing_days_job_fails_once_for_each_gap(
    tmp_path, monkeypatch, days, day, expected_exit_code
):
    summary = LogSummary.read(TESTS_DIRECTORY / "formats" / "v1" / "sessions")
    summary.days = {date(2026, 5, day_of_month): 9 for day_of_month in days}
    replace_text(tmp_path / "sessions" / LOG_SUMMARY, summary.model_dump_json())
    options = ["--out", tmp_path, "--day", date(2026, 5, day)]
    assert run_job(monkeypatch, "check_missing_days", *options) == expected_exit_code
