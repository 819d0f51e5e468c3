"""Tests which suggestions the report's sample lists withhold."""

import pytest

from fmn.publish.report.samples import build_sample_lists
from fmn.suggest.candidates import Suggestion
from tests.support.session_builder import build_session, write_sessions


@pytest.mark.parametrize(
    ("suggestion", "is_shown"),
    [("Apple Pie", True), ("red apple", True), ("Apple Table", False), ("apple quokka", False)],
)
def test_composed_query_is_withheld_if_it_or_its_word_is_private(
    make_suggester, tmp_path, suggestion, is_shown
):
    (sessions := tmp_path / "sessions").mkdir()
    write_sessions(sessions, build_session("ann", 0, "apple table", "apple pie"))
    suggester = make_suggester()
    suggester.answer_request = lambda _: [Suggestion(suggestion, 1.0, "composed")]
    sections = build_sample_lists(suggester, sessions)
    assert list(sections) == ["Related searches", "Completions", "The empty search box"]
    assert {
        (len(sample.suggestions), sample.withheld_count)
        for samples in sections.values()
        for sample in samples
    } == {(1, 0) if is_shown else (0, 1)}


def test_sample_inputs_are_distinct_unblocked_queries_from_head_to_tail(make_suggester, tmp_path):
    (sessions := tmp_path / "sessions").mkdir()
    write_sessions(sessions, build_session("ann", 0, "apple"))
    (tmp_path / "blocklist.txt").write_text("weather")
    suggester = make_suggester()
    samples = build_sample_lists(suggester, sessions)["Related searches"]
    inputs = [sample.input_text for sample in samples]
    assert (inputs[0], len(inputs)) == ("apple", 8)
    assert not {"weather", "apple porn"} & set(inputs)
