"""No visitor, outlying row or wrong `--day` can stop a run or change its other rows."""

from datetime import UTC, date, datetime, timedelta

import pytest

from fmn.errors import UserError
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.ingestion.day_checks import TimeDistribution, check_date, check_replacement_times
from fmn_pipelines.stages.runner import run_sessionize
from fmn_schemas.sessions import LogSummary
from tests.support.log_builder import (
    DAY_MINUTES,
    START,
    build_background_lines,
    build_line,
    dump_tables,
    get_time,
)

DAY = date(2024, 3, 1)


def build_distribution(day, utc_offset_hours):
    """Return one local day of a site whose traffic peaks in the evening, seen in UTC."""
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC)
    start = midnight - timedelta(hours=utc_offset_hours)
    return TimeDistribution(
        {start + timedelta(hours=hour): 30 if hour >= 17 else 8 for hour in range(24)}
    )


@pytest.mark.parametrize("utc_offset_hours", range(-8, 10))
def test_check_date_accepts_only_the_local_day(utc_offset_hours):
    distribution = build_distribution(DAY, utc_offset_hours)
    check_date(DAY, distribution)
    for error_days in (-1, 1):
        with pytest.raises(UserError, match=f"belong to {DAY}"):
            check_date(DAY + timedelta(days=error_days), distribution)


def test_check_replacement_times_rejects_rows_of_next_day():
    old = build_distribution(DAY, -6)
    check_replacement_times(DAY, old, TimeDistribution(dict(list(old.weights.items())[:3])))
    with pytest.raises(UserError, match="rows of other times"):
        check_replacement_times(DAY, build_distribution(DAY + timedelta(days=1), -6), old)


def test_sessionize_keeps_rows_of_day_when_replacement_has_other_times(spark, tmp_path):
    """Both logs span 22 hours with a midpoint on `DAY`, so both pass `check_date`."""
    output_directory = OutputLayout(tmp_path / "out")
    old_log, new_log = tmp_path / "old.jsonl", tmp_path / "new.jsonl"
    old_log.write_text("".join(build_background_lines(start_minutes=-600, step_minutes=120)))
    new_log.write_text("".join(build_background_lines(start_minutes=720, step_minutes=120)))
    run_sessionize([str(old_log)], output_directory, Settings(), DAY)
    expected_tables = dump_tables(output_directory)
    with pytest.raises(UserError, match="rows of other times"):
        run_sessionize([str(new_log)], output_directory, Settings(), DAY)
    assert dump_tables(output_directory) == expected_tables


def test_visitors_cannot_stop_or_inflate_a_daily_run(spark, tmp_path):
    epoch_minutes = -START.timestamp() / 60
    last_week = -7 * DAY_MINUTES
    lines = [
        *build_background_lines(),
        *(build_line(epoch_minutes + n, "a", "dated 1970") for n in range(500)),
        *(build_line(last_week + n / 100, f"q{n}", "bot") for n in range(500)),
        *(build_line(last_week + n, f"q{n}", "slow bot") for n in range(500)),
    ]
    (log := tmp_path / "events.jsonl").write_text("".join(lines))
    output_directory = OutputLayout(tmp_path / "out")
    # The slow bot's rows are kept, and precede the others' in the split.
    run_sessionize([str(log)], output_directory, Settings(split={"validation": 0.02}), DAY)
    summary = LogSummary.read(output_directory.sessions)
    assert summary.rejected == {"bad time": 500, "bot or shared proxy": 500}
    assert summary.days == {DAY: 96 + 50}


def test_outlying_row_changes_neither_log_end_nor_window(spark, tmp_path):
    lines = [*build_background_lines(), build_line(200 * DAY_MINUTES, "a", "u0")]
    (log := tmp_path / "events.jsonl").write_text("".join(lines))
    output_directory = OutputLayout(tmp_path / "out")
    run_sessionize([str(log)], output_directory, Settings(window={"days": 30}))
    summary = LogSummary.read(output_directory.sessions)
    assert (summary.last_time, summary.searches) == (get_time(18), 97)
