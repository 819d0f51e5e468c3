"""Tests of `fmn demo`."""

import shutil
from datetime import UTC, datetime

import pytest

from fmn import Site
from fmn.cli.demo import run_demo
from fmn.errors import UserError
from fmn.events.event import ShownSuggestion
from fmn.simulate.personas import AMBIGUOUS_QUERIES, create_follow_up_personas, create_personas
from fmn.simulate.topics import load_topics
from tests.support.ambiguous_sessions import get_ambiguous_topics, list_topic_queries


@pytest.mark.parametrize(("language", "query"), AMBIGUOUS_QUERIES.items())
def test_persona_histories_exclude_ambiguous_query(language, query):
    request_time = datetime(2026, 3, 30, tzinfo=UTC)
    personas = create_personas(language, request_time)
    assert [persona.interest for persona in personas] == ["fruit", "electronics", "film"]
    events = [event for persona in personas for event in persona.history]
    assert len(events) == 9
    assert all(event.time < request_time and query not in event.query for event in events)


def test_demo_rejects_directory_with_other_output(tmp_path):
    (tmp_path / "current").write_text("mine")
    with pytest.raises(UserError, match="something other than a demo"):
        run_demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["current"]


def test_demo_prints_different_suggestions_for_each_persona(
    pipeline_output, tmp_path, monkeypatch, capsys
):
    def copy_pipeline_output(logs, output_directory, settings):
        shutil.copytree(pipeline_output, output_directory.root, dirs_exist_ok=True)

    monkeypatch.setattr("fmn.api.pipeline.run_pipeline", copy_pipeline_output)
    monkeypatch.setenv("COLUMNS", "200")
    run_demo(tmp_path / "my demo")
    stdout = capsys.readouterr().out
    rows = [[cell.strip() for cell in line.split("│")[2:-1]] for line in stdout.splitlines()]
    for query in AMBIGUOUS_QUERIES.values():
        suggestion_rows = [row for row in rows if any(query in cell for cell in row)]
        assert len(set(zip(*suggestion_rows, strict=True))) == 3
    assert "synthetic" in stdout
    assert stdout.endswith(f"fmn serve '{tmp_path / 'my demo'}'\n")


@pytest.mark.parametrize("language", AMBIGUOUS_QUERIES)
def test_follow_up_question_is_answered_for_the_subject_before_it(pipeline_output, language):
    suggester, follow_up = Site(pipeline_output).suggester, load_topics(language).follow_up
    for persona in create_follow_up_personas(language, suggester.request_builder.log_end):
        top_two = suggester.suggest(follow_up.question, persona.history)[:2]
        answers = map(follow_up.guide_template.format, follow_up.answers[persona.interest])
        assert {suggestion.text for suggestion in top_two} == set(answers)


@pytest.mark.parametrize(("language", "query"), AMBIGUOUS_QUERIES.items())
def test_typed_fruits_outweigh_the_lists_that_were_passed_over(pipeline_output, language, query):
    suggester, (fruit, _) = Site(pipeline_output).suggester, get_ambiguous_topics(language)
    history = []
    for event in create_personas(language, suggester.request_builder.log_end)[0].history:
        shown = suggester.suggest(event.query, history, event.time)
        ignored = tuple(ShownSuggestion(text=suggestion.text) for suggestion in shown)
        history.append(event.model_copy(update={"suggestions": ignored}))
    top_two = suggester.suggest(query, history)[:2]
    assert {suggestion.text for suggestion in top_two} <= set(list_topic_queries(language, fruit))
