"""Tests request explanations and the parsing of regression cases."""

import pytest

from fmn.errors import UserError
from fmn.explain.explanation import explain_request
from fmn.explain.regression_case import RegressionCase
from tests.support.event_builder import build_event

CASE_TOML = """
expect = ["Apple  pie", "apple unicorn"]
forbid = ["apple watch", "tractor"]

[[searches]]
query = "banana"
minutes_ago = 5
suggestions = [{ text = "banana bread" }]

[[searches]]
query = "apple"
results = [{ title = "Orchards", clicked = true, dwell_s = 15 }]
"""


def read_case(tmp_path, content):
    (path := tmp_path / "case.toml").write_text(content, encoding="utf-8-sig")
    return RegressionCase.read(path)


def test_explain_request_reports_memory_suggestions_and_failed_expectations(suggester, tmp_path):
    case = read_case(tmp_path, CASE_TOML)
    explanation = explain_request(suggester, case)
    assert [(slot.kind, slot.action, slot.signal) for slot in explanation.memory] == [
        ("typed", "banana", 1),
        ("suggestion_ignored", "banana bread", -0.25),
        ("result_clicked", "orchards", 0.75),
    ]
    assert sum(slot.weight for slot in explanation.memory) == pytest.approx(1)
    served = suggester.suggest("apple", case.build_history(suggester.request_builder.log_end))
    assert [(suggestion.text, suggestion.score) for suggestion in explanation.suggestions] == [
        (suggestion.text, suggestion.score) for suggestion in served
    ]
    (pie,) = (
        suggestion for suggestion in explanation.suggestions if suggestion.text == "Apple Pie"
    )
    assert pie.found_by[:2] == ["cooccurrence", "shared_words"]
    assert pie.features["followers"] == pytest.approx(3.0445, abs=1e-4)  # log(1 + 20)
    rank = [suggestion.text for suggestion in served].index("apple watch") + 1
    assert explanation.failures == [
        "'apple unicorn' is expected, but it is known to find no results",
        f"'apple watch' is forbidden, but it is shown at rank {rank}",
    ]


@pytest.mark.parametrize(
    ("request_fields", "query", "expected_verdict"),
    [
        ({"query": "apple"}, "APPLE", "it is the current query"),
        ({"query": "apple"}, "apple porn", "on the built-in block list"),
        ({"query": "apple"}, "apple pies", "near-duplicate"),
        ({"query": "apple"}, "apple crossing", "too few users typed it"),
        ({"query": "apple"}, "?!", "no words"),
        ({"query": "apple", "novel": True}, "mine", "not new to this user"),
        ({"query": "apple", "k": 1}, "green apple", "puts it at rank"),
        ({"query": "apple"}, "reddit", "on the query's topic"),
        ({"prefix": "wea"}, "weathr", "a misspelling of 'weather'"),
        ({"prefix": "re"}, "apple", "does not complete the prefix"),
    ],
)
def test_explain_request_gives_reason_for_absent_query(
    suggester, request_fields, query, expected_verdict
):
    explanation = explain_request(
        suggester, RegressionCase(**request_fields), [build_event("mine")], traced_queries=[query]
    )
    assert expected_verdict in explanation.verdicts[query]


def test_explain_request_uses_events_after_log_end(suggester):
    explanation = explain_request(
        suggester,
        RegressionCase(query="apple"),
        [build_event("apple jam", 10**6)],
        traced_queries=["apple jam"],
    )
    assert explanation.verdicts["apple jam"].startswith("it is shown")


def test_explain_request_scores_query_that_was_not_retrieved(make_suggester):
    suggester = make_suggester("suggest.ranking=popular", "suggest.recall_size=2")
    explanation = explain_request(
        suggester, RegressionCase(query="apple", k=1), traced_queries=["cream"]
    )
    assert explanation.verdicts["cream"].startswith("no source proposed it; its score")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("expect = [", "Cannot read"),
        (
            'searches = [{query = "a", minutes_ago = 1}, {query = "b", minutes_ago = 9}]',
            r"must not increase: \[1.0, 9.0\]",
        ),
        ('searches = [{query = "a", results = [{dwell_s = nan}]}]', "dwell_s"),
        ('expect = ["a"]', "give a `query`"),
        ('query = "a"\nexpects = []', "expects Extra inputs"),
        ('[[searches]]\nquery = "a"\nresults = [{click = true}]', "searches.0.results.0.click"),
    ],
)
def test_read_case_names_invalid_field(tmp_path, content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_case(tmp_path, content)
