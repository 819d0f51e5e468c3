"""Tests the streaming of the sessions table."""

import shutil
from pathlib import Path

from fmn.evaluation import session_batches
from fmn.evaluation.session_batches import iter_user_batches
from fmn_schemas.sessions import LOG_SUMMARY
from tests.support.session_builder import build_session, write_sessions


def test_iter_user_batches_stops_at_first_user_boundary_after_max_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(session_batches, "_BATCH_SIZE", 2)
    write_sessions(tmp_path, *(build_session(user, 0, *"abc") for user in "xyz"))
    batches = iter_user_batches(tmp_path, [], max_rows=4)
    assert ["".join(rows["user"].to_pylist()) for rows in batches] == ["xxx", "yyy"]


def test_iter_user_batches_normalizes_queries_of_older_format_again(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats" / "v2" / "sessions" / LOG_SUMMARY, tmp_path)
    write_sessions(tmp_path, build_session("ann", 0, ("Men's café", {"query": "men s café"})))
    (rows,) = iter_user_batches(tmp_path, ["query"])
    assert rows.to_pylist() == [{"user": "ann", "query": "mens cafe"}]
