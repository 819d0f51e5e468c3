"""Appending to the event log, and removing lines from it."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from fmn.events.event import Event
from fmn.serve.event_log import EventLog
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import read_logged_events


@pytest.fixture
def output_directory(tmp_path):
    return OutputLayout(tmp_path)


def read_logged_queries(output_directory):
    return [line["query"] for line in read_logged_events(output_directory)]


def test_append_uses_one_file_per_writer_named_by_arrival_day(output_directory):
    days = {f"{datetime.now(UTC):%F}"}
    for _ in range(2):
        EventLog(output_directory.events).append_records(
            [Event(user="ann", time="2006-03-01", query="a\nb 苹果")]
        )
    days.add(f"{datetime.now(UTC):%F}")
    assert [file.name[:10] in days for file in output_directory.events.iterdir()] == [True, True]
    assert read_logged_queries(output_directory) == ["a\nb 苹果"] * 2


def test_append_continues_while_lines_are_removed(output_directory):
    log = EventLog(output_directory.events)
    log.append_records([Event(user="ann", query="kept"), Event(user="bob", query="secret")])
    appended_queries = []

    def is_secret(line):
        if b'"kept"' in line:  # Once while the file is searched, and once while it is copied.
            appended_queries.append(f"appended {len(appended_queries)}")
            pool.submit(log.append_records, [Event(user="ann", query=appended_queries[-1])]).result(
                timeout=30
            )
        return b"secret" in line

    with ThreadPoolExecutor(1) as pool:
        EventLog(output_directory.events).remove_lines(is_secret)
    assert read_logged_queries(output_directory) == ["kept", "appended 0", "appended 1"]


def test_remove_lines_loses_no_concurrent_append(output_directory):
    log = EventLog(output_directory.events)

    def append_events(index):
        log.append_records([Event(user="ann", query=str(index)), Event(user="bob", query="secret")])

    with ThreadPoolExecutor(3) as pool:
        appends = [pool.submit(append_events, index) for index in range(100)]
        for append in appends:
            append.result()
            EventLog(output_directory.events).remove_lines(lambda line: b"secret" in line)
    assert sorted(read_logged_queries(output_directory)) == sorted(map(str, range(100)))


def test_append_leaves_no_partial_line_when_disk_is_full(output_directory, monkeypatch):
    log, write = EventLog(output_directory.events), os.write
    log.append_records([Event(user="ann", query="before")])

    def write_then_fail(descriptor, data):
        write(descriptor, data[:10])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr(os, "write", write_then_fail)
        log.append_records([Event(user="ann", query="lost")])
    log.append_records([Event(user="ann", query="after")])
    assert read_logged_queries(output_directory) == ["before", "after"]
