"""Tests the sessionize stage and `fmn check` on small logs."""

import gzip
import json
import random
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest

from fmn.cli.check import check_logs
from fmn.errors import UserError
from fmn.history.store import hash_user_key
from fmn.runner.fingerprint import compute_fingerprint
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.stages import runner
from fmn_pipelines.stages.check import check_log
from fmn_schemas.sessions import LogSummary

START = datetime(2024, 3, 1, 10, 0, 1, tzinfo=UTC)


def get_time(seconds):
    return START + timedelta(seconds=seconds)


def build_event_line(user, seconds, query, **fields):
    return json.dumps(
        {"user": user, "time": get_time(seconds).isoformat(), "query": query, **fields}
    )


@pytest.fixture(scope="module")
def sessionize_result(spark, tmp_path_factory):
    """Sessionize a CSV log, split into several blocks, together with the service's events."""
    logs, output_directory = (
        tmp_path_factory.mktemp("logs"),
        OutputLayout(tmp_path_factory.mktemp("out")),
    )
    lines = ["Export", "user,time,query", ""]
    lines += [f"u{n // 4},{get_time(100 + n)},{'abcd'[n % 4]}" for n in range(56)]
    lines += [
        f"u0,{get_time(0)},jo@example.com",  # line 60
        "u0,soon,pie",
        "u0,2999-01-01,pie",
        f",{get_time(0)},pie",
        f"u0,{get_time(0)},<b>pie</b>",
        "13800138000",
        *(f"robot,{get_time(n)},q{n}" for n in range(41)),  # lines 66 to 106
    ]
    (logs / "site log.csv").write_text("\n".join(lines))
    suggestions = [{"text": "Apple TV"}, {"text": "jo@example.com"}, {"text": "apple pie"}]
    events = [
        build_event_line(
            "jo",
            0,
            "Ａpple ",
            results=[{"id": "z", "title": "Z"}, {"id": "y"}],
            suggestions=suggestions,
        ),
        build_event_line("jo", 0, "Ａpple", results=[{"id": "y", "clicked": True, "dwell_s": 9}]),
        build_event_line("jo", 5, "apple!", suggestions=[{"text": "apple tv", "clicked": True}]),
        build_event_line(
            "jo", 6, "apple", result_count=7, converted=True, profile={"region": "north"}
        ),
        build_event_line("jo", 9, "apple tv"),
        build_event_line("erased-id", 1, "secret"),
        build_event_line("erased-id", 2, "<b>secret</b>"),
        build_event_line("erased-id", 50, "back again"),
        build_event_line("late", 10**7, "a"),
        '{"user": "torn", "ti',
    ]
    (logs / "events.jsonl").write_text("\n".join(events))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            runner,
            "read_erasures",
            lambda *_: {hash_user_key("erased-id"): get_time(2).timestamp()},
        )
        spark.conf.set("spark.sql.files.maxPartitionBytes", "1500")
        try:
            runner.run_sessionize([str(logs)], output_directory, Settings())
            return output_directory, LogSummary.read(output_directory.sessions)
        finally:
            spark.conf.unset("spark.sql.files.maxPartitionBytes")


def test_sessionize_writes_log_summary(sessionize_result):
    assert sessionize_result[1] == LogSummary(
        inputs=["events.jsonl", "site log.csv"],
        rows=113,
        rejected={"bot or shared proxy": 41, "erased user": 2, "malformed row": 2}
        | dict.fromkeys(
            ["personal data", "bad time", "time in the future", "no user", "markup"], 1
        ),
        users=18,
        searches=60,
        sessions=17,
        first_time=get_time(0),
        last_time=get_time(155),
        # Three searches precede the CSV's. 47 and 56 of the 59 in the span precede the boundaries.
        validation_from=get_time(144),
        test_from=get_time(153),
        min_users=3,
        gap_minutes=30,
    )


def test_sessionize_merges_rows_of_one_search(sessionize_result):
    rows = pq.read_table(sessionize_result[0].sessions).to_pylist()
    first, second = (row for row in rows if row["user"] == "jo")
    assert first == {
        **{"user": "jo", "session": 0, "position": 0, "session_length": 2, "time": get_time(0)},
        **{"query": "apple", "text": "Apple", "next_query": "apple tv", "next_time": get_time(9)},
        "results": [
            {"id": "z", "title": "Z", "clicked": False, "dwell_s": None, "category": None},
            {"id": "y", "title": None, "clicked": True, "dwell_s": 9, "category": None},
        ],
        "suggestions": [
            {"text": "Apple TV", "clicked": True},
            {"text": "apple pie", "clicked": False},
        ],
        **{"result_count": 7, "converted": True, "request_id": None, "scope": None},
        **{"voter": second["voter"], "vote_strength": 2},
        "profile": [("region", "north")],
    }
    assert second["results"] == second["suggestions"] == second["profile"] == []
    assert [row["query"] for row in rows if row["user"] == "erased-id"] == ["back again"]


def test_rejected_table_has_line_numbers_and_no_personal_data(sessionize_result):
    rows = pq.read_table(sessionize_result[0].root / "rejected").to_pylist()
    rows_by_line = {row["line"]: row for row in rows if row["file"].endswith("/site log.csv")}
    assert sorted(rows_by_line) == list(range(60, 107))
    assert [(rows_by_line[n]["reason"], rows_by_line[n]["query"]) for n in range(60, 67)] == [
        ("personal data", None),
        ("bad time", "pie"),
        ("time in the future", "pie"),
        ("no user", "pie"),
        ("markup", "<b>pie</b>"),
        ("malformed row", None),
        ("bot or shared proxy", "q0"),
    ]
    assert rows_by_line[61]["time"] == "soon"
    assert not any(secret in str(rows) for secret in ("jo@", "138001", "secret", "erased-id"))
    cleaned_text = str(
        pq.read_table(list(sessionize_result[0].cleaned.rglob("*.parquet"))).to_pylist()
    )
    assert not any(secret in cleaned_text for secret in ("jo@", "138001", "secret"))


def build_truncated_archive():
    rng = random.Random(0)
    rows = "".join(f"u,2024-03-01,{rng.randbytes(20).hex()}\n" for _ in range(30_000))
    return gzip.compress(f"user,time,query\n{rows}".encode(), 1)[:-100]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "u,2024-03-01,a\n", "Too little data"),
        (lambda: "u,2024-03-01,a\nu,soon,b\n", "1 of 2 rows.*line 3: 'soon'.*input.time_format"),
        (build_truncated_archive, "log.csv.gz: the file is truncated"),
    ],
)
def test_sessionize_keeps_previous_output_when_log_is_invalid(
    spark, sessionize_result, tmp_path, content, message
):
    output_directory, log, data = sessionize_result[0], tmp_path / "log.csv.gz", content()
    log.write_bytes(
        data if isinstance(data, bytes) else gzip.compress(f"user,time,q\n{data}".encode())
    )
    output_directory = OutputLayout(shutil.copytree(output_directory.root, tmp_path / "out"))
    fingerprint_before = compute_fingerprint(output_directory.sessions, output_directory.rejected)
    with pytest.raises(UserError, match=message):
        runner.run_sessionize([str(log)], output_directory, Settings())
    assert (
        compute_fingerprint(output_directory.sessions, output_directory.rejected)
        == fingerprint_before
    )
    assert not list(output_directory.root.glob("*.draft"))


def test_check_reports_on_a_log_too_small_to_run(spark, tmp_path, capsys):
    log = tmp_path / "log.csv"
    log.write_text("session,time,query\n1,10:00:01,a\n1,10:00:09,b\n2,10:00:05,\x1b[2J\n")
    check_logs([str(log)])
    output = capsys.readouterr().out
    assert "Rows      3 = 2 kept + 1 rejected" in output
    assert "2000-01-01 10:00:01 to 2000-01-01 10:00:09" in output
    assert r"line 4: '\x1b[2J'" in output
    assert "2 rows have no date" in output
    assert "5 without an account" in output
    assert list(tmp_path.iterdir()) == [log]


def test_check_shows_first_queries_unused_columns_and_parser_notes(spark, tmp_path, capsys):
    queries = ["T", "Te", "Tea+Pot", *(f"item+{letter}" for letter in "abcdefghij")]
    lines = [
        f"10.0.0.2,{get_time(index * (1 if index < 3 else 10))},/s?q={query},5\n"
        for index, query in enumerate(queries)
    ]
    (tmp_path / "log.csv").write_text("ip,time,request,bytes\n" + "".join(reversed(lines)))
    check_logs([str(tmp_path)])
    output = capsys.readouterr().out
    expected_queries = ["Tea Pot", *(f"item {letter}" for letter in "abcdefghi")]
    assert f"First     {', '.join(map(repr, expected_queries))}\n" in output
    assert "Unused    'bytes'\n" in output
    assert "log.csv: The addresses in 'ip' appear to be those of a proxy" in output


def test_check_log_rejects_header_without_rows(spark, tmp_path):
    (tmp_path / "log.csv").write_text("user,time,query\n")
    with pytest.raises(UserError, match="empty"):
        check_log([str(tmp_path)], Settings())
