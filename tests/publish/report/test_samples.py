"""Tests the sample lists in the report of a real release, built from a simulated log."""

import html
import re
import shutil
from collections import defaultdict

import pytest

from fmn import text
from fmn.events.session_reader import read_rows_by_user
from fmn.publish.report import write_report
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester

pytestmark = pytest.mark.integration


@pytest.fixture
def layout(pipeline_output, tmp_path):
    return OutputLayout(shutil.copytree(pipeline_output, tmp_path / "out"))


def write_report_and_list_queries(layout):
    page = write_report(layout, Suggester.open(layout)).read_text(encoding="utf-8")
    return page, [
        text.normalize_query(html.unescape(match)) for match in re.findall("<li><bdi>(.*?)<", page)
    ]


def test_report_shows_no_query_below_privacy_threshold(layout):
    users = defaultdict(set)
    for rows in read_rows_by_user(layout.sessions):
        for row in rows:
            users[row["query"]].add(row["user"])
    private_queries = [query for query in users if query.endswith(("home address", "家庭住址"))]
    page, queries = write_report_and_list_queries(layout)
    assert private_queries
    assert not [query for query in private_queries if query in page.lower()]
    assert len(queries) > 30
    assert not [query for query in queries if 0 < len(users[query]) < 3]


def test_report_omits_blocked_query_from_inputs_and_suggestions(layout):
    assert "apple" in write_report_and_list_queries(layout)[0]
    (layout.root / "blocklist.txt").write_text("apple\n")
    page, queries = write_report_and_list_queries(layout)
    assert queries
    assert "apple" not in page.lower()
