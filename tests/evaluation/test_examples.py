"""Tests the sampling of evaluation examples from the sessions table."""

import pytest

from fmn.evaluation.baselines import count_transitions
from fmn.evaluation.examples import UserSample, sample_examples
from fmn.settings import Settings
from tests.support.event_builder import at_minute
from tests.support.session_builder import build_session, write_sessions


def test_sample_examples_excludes_future_events_and_targets_beyond_slice(tmp_path):
    sessions = write_sessions(
        tmp_path, build_session("ann", 0, *"abcde"), build_session("bob", 9, *"ab")
    )
    examples = sample_examples(sessions, at_minute(2), at_minute(4), 100, Settings())
    assert [
        ([event.query for event in example.history], example.search.query, example.next_query)
        for example in examples
    ] == [
        (["a", "b"], "c", "d"),
        (["a", "b", "c"], "d", None),
    ]
    assert count_transitions(sessions, {"a", "b"}, before=at_minute(2)) == {"a": {"b": 1}}


def test_sample_examples_draws_complete_users_by_seed(tmp_path):
    sessions = write_sessions(
        tmp_path, *(build_session(str(user), 0, *"ab") for user in range(500))
    )

    def sample_users(seed):
        examples = sample_examples(sessions, at_minute(0), None, 100, Settings(seed=seed))
        return [example.search.user for example in examples]

    assert len(sample_users(0)) == 100
    assert len(sample_users(0)) == 2 * len(set(sample_users(0)))
    assert sample_users(0) == sample_users(0) != sample_users(1)


@pytest.mark.parametrize("shard_count", [1, 2, 3, 9])
def test_split_users_preserves_examples_and_order(tmp_path, shard_count):
    sessions = write_sessions(
        tmp_path, *(build_session(str(length), 0, *"abcdef"[:length]) for length in range(1, 7))
    )
    sample = UserSample.draw_users(sessions, at_minute(0), None, 14, seed=0)
    examples = list(sample.iter_examples(10))
    assert len(examples) == 14
    assert [
        example for shard in sample.split_users(shard_count) for example in shard.iter_examples(10)
    ] == examples


def test_sample_examples_hides_logged_suggestions_and_marks_clicked_search_as_untyped(tmp_path):
    impressions = {"suggestions": [{"text": "B", "clicked": True}, {"text": "c", "clicked": False}]}
    sessions = write_sessions(tmp_path, build_session("ann", 0, ("a", impressions), "b", "c"))
    first, clicked, typed = sample_examples(sessions, at_minute(0), None, 100, Settings())
    assert (first.search.suggestions, len(clicked.history[0].suggestions)) == ((), 2)
    assert [example.is_typed for example in (first, clicked, typed)] == [True, False, True]


def test_context_holds_latest_three_queries_of_session(tmp_path):
    sessions = write_sessions(
        tmp_path, build_session("ann", 0, "z"), build_session("ann", 99, *"abcd", number=1)
    )
    examples = sample_examples(sessions, at_minute(99), None, 100, Settings())
    assert ["".join(example.context) for example in examples] == ["a", "ba", "cba", "dcb"]


def test_long_prefix_takes_every_proper_length(tmp_path):
    sessions = write_sessions(
        tmp_path, *(build_session(str(user), 0, "abcd") for user in range(30))
    )
    examples = sample_examples(sessions, at_minute(0), None, 100, Settings())
    assert {example.long_prefix for example in examples} == {"a", "ab", "abc"}
