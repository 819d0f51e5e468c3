"""Tests that other names for the query do not take the positions of related searches."""

import pytest

from tests.support.release_builder import open_suggester, write_release

QUERY = "lords of dust 2"
REFINEMENTS = [f"{QUERY} {word}" for word in ("maps", "guide", "cheats")]


def list_related(directory, query_clicks):
    """Each of `query_clicks` has 100 users, that many of whom click the result of QUERY."""
    query_clicks = {QUERY: 100, **query_clicks}
    user_counts = dict.fromkeys([*query_clicks, *REFINEMENTS], 100) | {"rope": 90_000}
    click_counts = {(query, "dust2"): count for query, count in query_clicks.items()}
    release = write_release(directory, user_counts, {}, click_counts | {("rope", "r1"): 90_000})
    return [entry.text for entry in open_suggester(release, release).suggest(QUERY)]


@pytest.mark.parametrize(
    ("query", "click_count", "is_listed"),
    [
        ("second crown", 95, False),
        ("second crown", 30, True),
        ("lod2", 30, False),
        ("lords 2", 30, False),
        ("lords of dust", 95, True),
        ("lords of dust 2 deluxe", 95, True),
    ],
)
def test_full_list_has_no_other_name_for_the_query(tmp_path, query, click_count, is_listed):
    texts = list_related(tmp_path, {query: click_count})
    assert set(REFINEMENTS) <= set(texts)
    assert (query in texts) == is_listed


def test_list_has_only_one_name_for_another_query(tmp_path):
    texts = list_related(tmp_path, {"iron crown 3": 40, "ic3": 40})
    assert len({"iron crown 3", "ic3"} & set(texts)) == 1


@pytest.mark.parametrize(("query", "expected"), [("zhangpeng", []), ("xq7", ["帐篷"])])
def test_pinyin_of_a_query_with_the_same_results_is_never_listed(tmp_path, query, expected):
    user_counts = {"帐篷": 100, query: 100, "rope": 90_000}
    click_counts = {("帐篷", "t1"): 95, (query, "t1"): 95, ("rope", "r1"): 90_000}
    release = write_release(tmp_path, user_counts, {}, click_counts)
    suggester = open_suggester(release, release)
    assert [entry.text for entry in suggester.suggest(query)] == expected
    assert len(suggester.suggest("帐篷")) == len(expected)
