"""Tests id resolution on one log with every id space, from its rows to the global counts."""

from functools import partial

import pyarrow.parquet as pq
import pytest

from fmn.events.identity import IdSpace, build_user_key
from fmn.settings import Settings
from fmn.settings.training import VocabSettings
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.stages.check import check_log
from fmn_pipelines.stages.runner import run_sessionize
from fmn_pipelines.transforms import candidates
from fmn_pipelines.transforms.phrases import count_phrases
from fmn_pipelines.transforms.pool import compute_pool
from fmn_pipelines.transforms.user_counts import require_contiguous_voters
from fmn_pipelines.transforms.vocab import compute_vocabulary
from fmn_schemas.sessions import SESSIONS, LogSummary
from tests.support.log_builder import (
    build_background_lines,
    build_line,
    dump_tables,
    read_queries_by_user,
)

build_anonymous_key = partial(build_user_key, IdSpace.ANONYMOUS)
# Each word is searched for, then extended, by the kind of ids that it names.
SHARED_WORDS = {"accounts", "cookies", "mix", "intranet", "proxy", "tagine"}
PRIVATE_WORDS = {"fourcookies", "sessions", "vandal", "marigold", "loggedout", "family"}


def build_threshold_lines():
    visitors = {
        "accounts": [{"user": f"a{n}", "address": "192.0.2.1"} for n in range(3)],
        "cookies": [{"anonymous_id": f"c{n}", "address": f"192.0.2.{20 + n}"} for n in range(5)],
        "mix": [{"user": "m0"}, {"user": "m1"}, {"anonymous_id": "m0"}, {"session_id": "m0"}],
        "intranet": [{"anonymous_id": f"i{n}", "address": "10.0.0.1"} for n in range(5)],
        "proxy": [{"anonymous_id": f"p{n}", "address": "198.51.100.1"} for n in range(50)],
        "fourcookies": [{"anonymous_id": f"f{n}"} for n in range(4)],
        "sessions": [{"session_id": f"s{n}"} for n in range(4)],
        "vandal": [{"anonymous_id": f"v{n}", "address": "192.0.2.9"} for n in range(9)],
    }
    for word, all_ids in visitors.items():
        for ids in all_ids:
            yield from (build_line(1, word, **ids), build_line(2, f"{word} x", **ids))
    for n in range(3):
        yield build_line(1, "tagine", anonymous_id=f"t{n}")
        yield build_line(2, "tagine x", f"t{n}", anonymous_id=f"t{n}")
    for n in range(2):
        for minutes, account in ((1, None), (3, f"g{n}")):
            yield build_line(minutes, "marigold", account, anonymous_id=f"g{n}")
            yield build_line(minutes + 1, "marigold x", account, anonymous_id=f"g{n}")
    for device in (f"o{n}" for n in range(6)):
        yield build_line(1, "loggedout", "owner", anonymous_id=device)
        yield build_line(2, "loggedout", anonymous_id=device)
    for n in range(2):
        yield build_line(1, "a", f"parent{n}", anonymous_id=f"home{n}")
        yield build_line(2, "family", f"child{n}", anonymous_id=f"home{n}")
        yield build_line(3, "family", anonymous_id=f"home{n}")
    # One address's ids also count once when the spelling is chosen.
    for n in range(9):
        yield build_line(5, "ACCOUNTS!!!", anonymous_id=f"v{n}", address="192.0.2.9")


@pytest.fixture(scope="module")
def output_directory(spark, tmp_path_factory):
    personal_fields = {
        "results": [
            {"id": "/u?mail=jo%40example.com", "title": "Pie"},
            {"id": "2", "title": "4111 1111 1111 1111"},
        ],
        "profile": {"mail": "jo@example.com", "region": "north"},
    }
    lines = [
        *build_background_lines(),
        *build_threshold_lines(),
        build_line(1, "of the account", "1042"),
        build_line(1, "of the session", session_id="1042"),
        build_line(1, "before login", session_id="visit"),
        build_line(2, "after login", "carol", session_id="visit"),
        *(build_line(1, f"guest {n}", "SiteVisitor", anonymous_id=f"n{n}") for n in range(11)),
        build_line(2, "guest without cookie", "SiteVisitor"),
        build_line(1, "fields", "jo", **personal_fields),
    ]
    (log := tmp_path_factory.mktemp("logs") / "events.jsonl").write_text("".join(lines))
    output_directory = OutputLayout(tmp_path_factory.mktemp("out"))
    run_sessionize([str(log)], output_directory, Settings())
    return output_directory


def test_id_spaces_do_not_mix(output_directory):
    queries = read_queries_by_user(output_directory)
    assert queries["1042"] == ["of the account"]
    assert queries[build_user_key(IdSpace.SESSION, "1042")] == ["of the session"]


def test_login_does_not_split_the_session(output_directory):
    rows = pq.read_table(output_directory.sessions).to_pylist()
    transitions = {(row["user"], row["query"], row["next_query"]) for row in rows}
    assert {("t0", "tagine", "tagine x"), ("carol", "before login", "after login")} <= transitions


def test_id_of_many_devices_falls_back_to_the_next_id(output_directory):
    queries = read_queries_by_user(output_directory)
    assert "SiteVisitor" not in queries
    assert queries[build_anonymous_key("n3")] == ["guest 3"]
    assert LogSummary.read(output_directory.sessions).rejected == {"bot or shared proxy": 1}


def test_personal_data_in_fields_is_not_stored(output_directory):
    rows = pq.read_table(output_directory.sessions, filters=[("user", "=", "jo")]).to_pylist()
    assert [(result["id"], result["title"]) for result in rows[0]["results"]] == [
        (None, "Pie"),
        ("2", None),
    ]
    assert rows[0]["profile"] == [("region", "north")]
    assert not any(text in dump_tables(output_directory) for text in ("example.com", "4111 1111"))


def test_sessions_table_holds_no_address(output_directory):
    assert "192.0.2" not in str(pq.read_table(output_directory.sessions).to_pylist())


def test_every_global_table_applies_privacy_threshold_to_voters(spark, output_directory):
    searches = read_search_chunks(spark, output_directory.sessions, SESSIONS.names[1:-2])
    require_contiguous_voters(searches)
    summary, segmenter = LogSummary.read(output_directory.sessions), Segmenter()
    latest = "snapshot = 'latest'"
    tables = {
        "pool": compute_pool(searches, segmenter, summary).where(latest).select("text"),
        "followers": candidates.count_transitions(searches, summary).where(latest).select("query"),
        "words": candidates.count_words(searches, segmenter, summary).where(latest).select("word"),
        "phrases": count_phrases(searches, segmenter, summary).where(latest).select("phrase"),
        "vocab": compute_vocabulary(
            searches, summary.last_time, segmenter, VocabSettings(min_count=1), 3
        ),
    }
    for name, table in tables.items():
        words = {row[0] for row in table.collect()}
        assert words & (SHARED_WORDS | PRIVATE_WORDS) == SHARED_WORDS, name


def test_check_counts_users_after_linking(spark, tmp_path):
    rows = [
        f"{user},v{n},2024-03-01 10:0{minute},a\n"
        for n in range(3)
        for minute, user in enumerate(["", f"m{n}"])
    ]
    (tmp_path / "log.csv").write_text("userId,anonymousId,time,query\n" + "".join(rows))
    assert check_log([str(tmp_path)], Settings()).users == 3
