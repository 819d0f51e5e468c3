"""Evaluates the small release on sessions whose examples and hits are known."""

from pathlib import Path

import pytest

from fmn.evaluation.examples import UserSample
from fmn.evaluation.harness import evaluate_sample
from fmn.evaluation.replay import ReplayRunner
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.sessions import LOG_SUMMARY
from tests.support.session_builder import LOG, TEST_FROM, build_session, write_sessions

SUMMARY = Path(__file__).parents[1] / "formats" / "v1" / "sessions" / LOG_SUMMARY


@pytest.fixture
def evaluate_sessions(small_release, tmp_path):
    layout = OutputLayout(tmp_path)
    layout.sessions.mkdir()
    (layout.sessions / LOG_SUMMARY).write_bytes(SUMMARY.read_bytes())

    def evaluate(*sessions):
        write_sessions(layout.sessions, *sessions)
        sample = UserSample.draw_users(layout.sessions, LOG.test_from, None, 100, seed=0)
        return evaluate_sample(ReplayRunner(layout, Settings(), small_release, sample))

    return evaluate


def test_evaluate_sample_selects_examples_of_each_task(evaluate_sessions):
    evaluation = evaluate_sessions(
        build_session("ann", 0, "quokka"),
        build_session("ann", TEST_FROM, "apple", "apple pie", "quokka", number=1),
        build_session("bob", TEST_FROM, "cream"),
    )
    assert {task: result.systems["fmn"].cases for task, result in evaluation.tasks.items()} == {
        "next": 2,
        "related": 1,
        "discovery": 1,
        "completion": 4,
        "long_completion": 3,
    }
    assert {task: quality.cases for task, quality in evaluation.list_quality.items()} == {
        "related": 3,
        "discovery": 1,
        "long_completion": 3,
    }
    assert "quokka" not in evaluation.model_dump_json()


def test_next_is_scored_on_empty_prefix_without_current_query(evaluate_sessions):
    evaluation = evaluate_sessions(
        *(build_session("ann", day * 100, "quokka", number=day) for day in range(9)),
        *(build_session("ann", 900 + day * 100, "wombat", number=9 + day) for day in range(9)),
        build_session("ann", TEST_FROM, "wombat", "quokka", number=18),
    )
    systems = evaluation.tasks["next"].systems
    assert (systems["fmn"].mrr, systems["own history first"].mrr) == (1, 1)
    assert evaluation.tasks["next"].ablations["without memory"].mrr == 0
    assert "related" not in evaluation.tasks


@pytest.mark.parametrize(("correct_user_count", "expected_mrr"), [(1, 0), (20, 1)])
def test_completion_that_corrects_target_is_a_hit(
    evaluate_sessions, correct_user_count, expected_mrr
):
    evaluation = evaluate_sessions(
        *(build_session(str(user), 0, "weather") for user in range(correct_user_count)),
        build_session("ann", TEST_FROM, "weahter"),
    )
    assert {scores.mrr for scores in evaluation.tasks["completion"].systems.values()} == {
        expected_mrr
    }
