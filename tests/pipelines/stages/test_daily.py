"""Tests that adding days one by one gives the same tables as one run over all of them."""

import json
import logging
import random
import shutil
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn.history.erasures import record_erasure
from fmn.history.store import hash_user_key
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages.runner import run_sessionize
from fmn_schemas.sessions import LogSummary

DAYS = [date(2024, 3, n) for n in (1, 2, 3)]


def build_line(user, day, minutes, query, **fields):
    time = datetime(day.year, day.month, day.day, 0, 0, 1, tzinfo=UTC) + timedelta(minutes=minutes)
    return json.dumps({"user": user, "time": time.isoformat(), "query": query, **fields}) + "\n"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    logs, rng = tmp_path_factory.mktemp("a+b 100%"), random.Random(0)
    click = [{"id": "1", "clicked": True}]
    edge_case_lines = [
        build_line("night_user", DAYS[0], 1435, "before midnight")
        + build_line("late_user", DAYS[0], 60, "first"),
        build_line("night_user", DAYS[1], 5, "after midnight")
        + build_line("erased", DAYS[1], 9, "a secret"),
        build_line("late_user", DAYS[0], 61, "late")
        + build_line("late_user", DAYS[0], 60, "first", results=click),
    ]
    for day, rows in zip(DAYS, edge_case_lines, strict=True):
        background_lines = (
            build_line(f"u{n % 12}", day, n, rng.choice("abcde")) for n in range(80)
        )
        (logs / f"{day}.jsonl").write_text("".join(background_lines) + rows + "truncated\n")
    return logs


def add_day(logs, output_directory, day, **settings):
    run_sessionize([str(logs / f"{day}.jsonl")], output_directory, Settings(**settings), day)


def read_tables(output_directory):
    sessions = pq.read_table(output_directory.sessions).to_pylist()
    return (
        sorted(sessions, key=lambda row: (row["user"], row["time"])),
        sorted(map(str, pq.read_table(output_directory.rejected).to_pylist())),
        LogSummary.read(output_directory.sessions).model_copy(update={"days": {}}),
    )


def read_cleaned_queries(output_directory):
    return pq.read_table(list(output_directory.cleaned.rglob("*.parquet")))["query"].to_pylist()


@pytest.fixture(scope="module")
def daily_output(spark, logs, tmp_path_factory):
    """Add the days out of order, and one of them twice, first with the wrong rows."""
    output_directory, wrong_logs = (
        OutputLayout(tmp_path_factory.mktemp("daily")),
        tmp_path_factory.mktemp("wrong"),
    )
    (wrong_logs / f"{DAYS[1]}.jsonl").write_text(build_line("night_user", DAYS[1], 1, "a mistake"))
    add_day(logs, output_directory, DAYS[2])
    add_day(wrong_logs, output_directory, DAYS[1])
    add_day(logs, output_directory, DAYS[0])
    add_day(logs, output_directory, DAYS[1])
    return output_directory


@pytest.fixture
def output_directory(daily_output, tmp_path):
    return OutputLayout(shutil.copytree(daily_output.root, tmp_path / "out"))


def test_daily_runs_equal_one_run_over_all_days(daily_output, logs, tmp_path):
    run_sessionize([str(logs)], OutputLayout(tmp_path), Settings())
    assert read_tables(daily_output) == read_tables(OutputLayout(tmp_path))
    rows = {row["query"]: row for row in read_tables(daily_output)[0]}
    assert rows["before midnight"]["next_query"] == "after midnight"
    assert (rows["first"]["next_query"], len(rows["first"]["results"])) == ("late", 1)
    assert "a mistake" not in read_cleaned_queries(daily_output)
    assert LogSummary.read(daily_output.sessions).days == dict.fromkeys(DAYS, 82)


def test_sessionize_parses_only_changed_files_and_drops_removed_files(
    spark, logs, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    log_directory, output_directory = (
        shutil.copytree(logs, tmp_path / "logs"),
        OutputLayout(tmp_path / "out"),
    )
    run_sessionize([str(log_directory)], output_directory, Settings())
    run_sessionize([str(log_directory)], output_directory, Settings())
    assert "nothing that it depends on has changed" in caplog.text
    (log_directory / f"{DAYS[1]}.jsonl").unlink()
    with (log_directory / f"{DAYS[2]}.jsonl").open("a") as log_file:
        log_file.write(build_line("night_user", DAYS[2], 1, "one more"))
    run_sessionize([str(log_directory)], output_directory, Settings())
    assert "files: 1 new, 2 in all" in caplog.text
    assert [
        read_cleaned_queries(output_directory).count(query)
        for query in ("one more", "late", "after midnight")
    ] == [
        1,
        1,
        0,
    ]


def test_sessionize_deletes_days_before_window_start(output_directory, logs, tmp_path):
    add_day(logs, output_directory, DAYS[2], window={"days": 2})
    run_sessionize([str(logs)], OutputLayout(tmp_path / "once"), Settings(window={"days": 2}))
    assert read_tables(output_directory) == read_tables(OutputLayout(tmp_path / "once"))
    assert read_tables(output_directory)[2].first_time.date() == DAYS[1]
    assert "before midnight" not in read_cleaned_queries(output_directory)


def test_shorter_window_deletes_no_row_before_its_release_is_active(
    output_directory, logs, monkeypatch
):
    expected, active_manifest = (
        read_tables(output_directory),
        SimpleNamespace(log=LogSummary.read(output_directory.sessions)),
    )
    monkeypatch.setattr(
        "fmn_pipelines.ingestion.cleaned_log.find_baseline_manifest", lambda _: active_manifest
    )
    add_day(logs, output_directory, DAYS[2], window={"days": 1})
    assert (
        read_tables(output_directory)[2].first_time.date(),
        read_tables(output_directory)[2].rejected,
    ) == (
        DAYS[2],
        {"malformed row": 1},
    )
    add_day(logs, output_directory, DAYS[2])
    assert read_tables(output_directory) == expected


def test_sessionize_rejects_day_when_row_count_drop_exceeds_max_fall(output_directory, tmp_path):
    (tmp_path / f"{DAYS[0]}.jsonl").write_text(build_line("u1", DAYS[0], 1, "late"))
    with pytest.raises(UserError, match="1 rows would replace the 82"):
        add_day(tmp_path, output_directory, DAYS[0])
    assert "before midnight" in read_cleaned_queries(output_directory)


def test_sessionize_keeps_no_stale_rows_when_path_is_reused_or_file_grows(spark, logs, tmp_path):
    output_directory, log = OutputLayout(tmp_path / "out"), tmp_path / "today.jsonl"
    for day, included_days in zip(DAYS, (DAYS[:1], DAYS[1:2], DAYS[1:]), strict=True):
        log.write_text(
            "".join((logs / f"{included_day}.jsonl").read_text() for included_day in included_days)
        )
        run_sessionize([str(log)], output_directory, Settings(window={"days": 2}), day)
    assert [
        read_cleaned_queries(output_directory).count(query)
        for query in ("before midnight", "after midnight")
    ] == [
        0,
        1,
    ]


def test_sessionize_removes_erased_user_from_previously_cleaned_days(output_directory, logs):
    assert "a secret" in read_cleaned_queries(output_directory)
    before = read_tables(output_directory)[0]
    record_erasure(output_directory, hash_user_key("erased"), datetime.now(UTC).timestamp())
    add_day(logs, output_directory, DAYS[2])
    assert "a secret" not in read_cleaned_queries(output_directory)
    assert read_tables(output_directory)[0] == [row for row in before if row["user"] != "erased"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_line("u1", DAYS[0], 1, "stale"), "belong to 2024-03-01"),
        (
            build_line("u1", DAYS[2], 1439, "a") * 3 + build_line("u1", DAYS[2], 1441, "b"),
            "belong to 2024-03-03",
        ),
        (
            build_line("u1", DAYS[2], 2881, "a") * 3 + build_line("u1", DAYS[2], 2879, "b"),
            "belong to 2024-03-05",
        ),
        (build_line("u1", DAYS[2], 1441, "a") * 2 + "truncated\n", "1 of 3 rows are unreadable"),
    ],
)
def test_sessionize_rejects_invalid_day_and_keeps_tables_unchanged(
    output_directory, tmp_path, content, message
):
    (tmp_path / "2024-03-04.jsonl").write_text(content)
    before = read_tables(output_directory), read_cleaned_queries(output_directory)
    with pytest.raises(UserError, match=message):
        add_day(tmp_path, output_directory, date(2024, 3, 4))
    assert (read_tables(output_directory), read_cleaned_queries(output_directory)) == before


def test_sessionize_checks_day_in_input_timezone(output_directory, tmp_path):
    day = date(2024, 3, 4)
    (tmp_path / f"{day}.jsonl").write_text(build_line("u1", DAYS[2], 23 * 60, "at dawn"))
    add_day(tmp_path, output_directory, day, input={"timezone": "Asia/Shanghai"})
    assert LogSummary.read(output_directory.sessions).days[day] == 1


def test_sessionize_without_day_rejects_small_log_and_keeps_cleaned_rows(spark, logs, tmp_path):
    output_directory, small_log = OutputLayout(tmp_path / "out"), tmp_path / "small.jsonl"
    run_sessionize([str(logs / f"{DAYS[0]}.jsonl")], output_directory, Settings())
    add_day(logs, output_directory, DAYS[1])
    before = sorted(map(str, read_cleaned_queries(output_directory)))
    small_log.write_text(build_line("u1", DAYS[2], 0, "a"))
    with pytest.raises(UserError, match="Give --day"):
        run_sessionize([str(small_log)], output_directory, Settings())
    assert sorted(map(str, read_cleaned_queries(output_directory))) == before
