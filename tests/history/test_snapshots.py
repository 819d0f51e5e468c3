"""A worker parses only what has changed in a history that it has cached."""

import asyncio

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fmn.history.parsed_history import find_common_lines
from fmn.history.store import Record, hash_user_key
from tests.history.search_builder import make_search

LINES = st.lists(st.sampled_from([b"a", b"ab", b"b", b"ba"]), max_size=7)
WRITES = st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1, max_size=10)


@given(LINES, LINES)
def test_find_common_lines_splits_the_new_lines_at_a_line_break(old_lines, new_lines):
    new = b"\n".join(new_lines)
    indices, offset = find_common_lines(b"\n".join(old_lines), new)
    remaining_lines = new[offset:].split(b"\n") if new[offset:] else []
    assert old_lines[indices] + remaining_lines == new_lines


def test_snapshot_keeps_the_searches_that_a_write_did_not_change(open_worker):
    histories = open_worker(max_events=4)
    histories.write_events(make_search(f"q{hour}", hour * 3600) for hour in range(4))
    before = histories.read_snapshot("ann")
    click = {"id": "1", "clicked": True}
    histories.write_events(
        [make_search("q3", 3 * 3600, results=[click]), make_search("q4", 4 * 3600)]
    )
    after = histories.read_snapshot("ann")
    assert [search.query for search in after] == ["q1", "q2", "q3", "q4"]
    assert list(map(id, after[:2])) == list(map(id, before[1:3]))
    assert after[2].clicked_ids == {"1"}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.uuids(), WRITES, st.integers(2, 6))
def test_cached_snapshot_equals_an_uncached_one(open_worker, user_id, writes, max_events):
    writer, reader, user = (
        open_worker(max_events=4),
        open_worker(max_events=max_events),
        user_id.hex,
    )
    for hour, is_clicked in writes:
        results = [{"id": "1", "clicked": is_clicked}]
        writer.write_events([make_search(f"q{hour}", hour * 3600, user, results=results)])
        actual = [(search.query, search.clicked_ids) for search in reader.read_snapshot(user)]
        assert actual == [(event.query, event.clicked_ids) for event in reader.read_history(user)]


def test_polled_record_has_data_unless_its_version_is_known(open_worker):
    histories, user_digest = open_worker(), hash_user_key("ann")
    histories.write_events([make_search("tent", 0, "ann")])
    [record] = histories.store.read_records([user_digest])

    async def poll_records():
        versions = b"", b"outdated", record.version
        records = [await histories.store.poll_record(user_digest, item) for item in versions]
        await histories.store.stop_polling()
        return records

    assert asyncio.run(poll_records()) == [record, record, Record(record.version, b"")]
