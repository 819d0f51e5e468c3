"""Erasures and logins hold across days, repeated reads and the window's start."""

import json
import time
from datetime import timedelta

import pytest

from fmn.events.identity import IdSpace, build_user_key
from fmn.history.store import hash_user_key
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.ingestion import cleaned_log
from fmn_pipelines.readers.format_detection import detect_log_formats, read_log
from fmn_pipelines.stages import runner
from fmn_pipelines.transforms.cleaning import clean_rows
from fmn_pipelines.transforms.erasure import ErasureMarker
from fmn_schemas.cleaned import CLEANED
from tests.support.log_builder import (
    DAY_MINUTES,
    START,
    build_background_lines,
    build_line,
    dump_tables,
    read_queries_by_user,
)


def add_day(output_directory, day_index, lines, **settings):
    log = output_directory.root.parent / f"{day_index}.jsonl"
    log.write_text("".join([*build_background_lines(day_index * DAY_MINUTES), *lines]))
    day = START.date() + timedelta(days=day_index)
    runner.run_sessionize([str(log)], output_directory, Settings(**settings), day)


def test_erasure_covers_joined_rows_on_any_day_and_spares_other_accounts(
    spark, tmp_path, monkeypatch
):
    output_directory, second_day = OutputLayout(tmp_path / "out"), DAY_MINUTES
    first_lines = [
        build_line(1, "secret before login", anonymous_id="pc"),
        '{"query": "secret torn", "user": "alice", "ti\n',
    ]
    second_lines = [
        build_line(second_day + 1, "secret logged in", "alice", anonymous_id="pc"),
        build_line(second_day + 2, "<b>secret</b>", "alice"),
        build_line(second_day + 3, "between", anonymous_id="pc"),
        build_line(second_day + 4, "of bob", "bob", anonymous_id="pc"),
    ]

    def assert_erased():
        assert not any(text in dump_tables(output_directory) for text in ("secret", "alice"))
        queries = read_queries_by_user(output_directory)
        assert queries["bob"] == ["of bob"]
        assert queries[build_user_key(IdSpace.ANONYMOUS, "pc")] == ["between"]

    erasures = {hash_user_key("alice"): time.time()}
    monkeypatch.setattr(runner, "read_erasures", lambda *_: erasures)
    add_day(output_directory, 0, first_lines)
    assert "secret before login" in dump_tables(output_directory)
    add_day(output_directory, 1, second_lines)
    assert_erased()
    add_day(output_directory, 0, first_lines)
    assert_erased()


def test_expired_login_still_blocks_linking_and_files_are_synced_first(
    spark, tmp_path, monkeypatch
):
    output_directory, synced_paths = OutputLayout(tmp_path / "out"), []
    delete_files = cleaned_log.CleanedLog._delete_unreferenced_files

    def check_and_delete_files(self, manifest):
        batches = {source.batch for source in manifest.sources} | {manifest.past_logins} - {None}
        assert batches <= {path.name for path in synced_paths}
        delete_files(self, manifest)

    monkeypatch.setattr(cleaned_log, "sync_tree", synced_paths.append)
    monkeypatch.setattr(
        cleaned_log.CleanedLog, "_delete_unreferenced_files", check_and_delete_files
    )
    add_day(output_directory, 0, [build_line(1, "expired", "alice", anonymous_id="pc")])
    lines = [
        build_line(DAY_MINUTES + 1, "between", anonymous_id="pc"),
        build_line(DAY_MINUTES + 2, "of bob", "bob", anonymous_id="pc"),
    ]
    add_day(output_directory, 1, lines, window={"days": 1})
    assert read_queries_by_user(output_directory)["bob"] == ["of bob"]
    assert "alice" not in dump_tables(output_directory)


@pytest.fixture(scope="module")
def lines(spark, tmp_path_factory):
    logs, early_time = tmp_path_factory.mktemp("logs"), "2024-02-01T00:00:00Z"
    ga4 = {"event_name": "search", "event_timestamp": "1700000000000000", "user_pseudo_id": "1.2"}
    ga4 |= {
        "user_id": "alice",
        "event_params": [{"key": "search_term", "value": {"string_value": "ga4"}}],
    }
    ubi_query = {"user_query": "ubi", "query_id": "q", "client_id": "c", "timestamp": early_time}
    ubi_event = {"action_name": "click", "query_id": "q", "client_id": "c", "user_id": "alice"}
    files = {
        "ga4.json": json.dumps(ga4),
        "ubi.json": f"{json.dumps(ubi_query)}\n{json.dumps(ubi_event)}",
        "access.log": '192.0.2.1 - alice [01/Feb/2024:00:00:00 +0000] "GET /?q=nginx" 200 5',
        "table.csv": "user,cookie,session,time,query\n"
        f"1042.0,,,{early_time},float\n"
        f"77.0,,,{early_time},float in version 1\n"
        f",,1042,{early_time},same number\n"
        f",5,,{early_time},guest\n"
        f",cookie-a,,{early_time},bare cookie\n"
        f"dan,,s1,{early_time},session key\n"
        "alice,,,2024-03-01 08:00:00,zoneless\n"
        "alice,,,soon,bad time\n"
        "alice,,,2024-03-01T08:00:00Z,later\n"
        "alice,,,2024-03-02 01:00:00,later zoneless\n",
    }
    for name, content in files.items():
        (logs / name).write_text(content)
    rows = read_log(spark, detect_log_formats([str(logs)], Settings().input))
    return (
        clean_rows(rows)
        .to_dataframe(CLEANED.arrow_schema)
        .where("text IS NOT NULL")
        .localCheckpoint()
    )


@pytest.mark.parametrize("is_version_1", [False, True])
def test_erasure_matches_any_id_of_a_row(lines, is_version_1):
    keys = ["alice", "1042", "77.0", "guest:5", "cookie-a", build_user_key(IdSpace.SESSION, "s1")]
    erasures = dict.fromkeys(map(hash_user_key, keys), START.timestamp())
    version_1_until = START.timestamp() + (1 if is_version_1 else -1)
    marker = ErasureMarker(lines, erasures, version_1_until, Settings().sessions, None)
    remaining = {row.text for row in marker.mark_lines(lines).collect() if not row.is_erased}
    assert remaining == {"later", "later zoneless"} | (set() if is_version_1 else {"same number"})


def test_erasure_matches_user_id_when_input_user_names_the_device_field(spark, tmp_path):
    settings = Settings(input={"user": "user_pseudo_id"})
    events = [
        {
            "event_name": "search",
            "event_timestamp": "1700000000000000",
            "user_pseudo_id": f"device of {user}",
            "user_id": user,
            "event_params": [{"key": "search_term", "value": {"string_value": f"of {user}"}}],
        }
        for user in ("alice", "bob")
    ]
    (log := tmp_path / "ga4.json").write_text("\n".join(map(json.dumps, events)))
    rows = read_log(spark, detect_log_formats([str(log)], settings.input))
    lines = clean_rows(rows).to_dataframe(CLEANED.arrow_schema).localCheckpoint()
    erasures = {hash_user_key("alice"): START.timestamp()}
    marker = ErasureMarker(lines, erasures, 0, settings.sessions, None)
    is_erased_by_query = {row.text: row.is_erased for row in marker.mark_lines(lines).collect()}
    assert is_erased_by_query == {"of alice": True, "of bob": False}
