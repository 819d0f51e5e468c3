"""Compares the audit's streaming counts with a direct count."""

from itertools import pairwise, product
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn import text
from fmn.evaluation import session_batches
from fmn.evaluation.audit import evidence
from tests.support.session_builder import build_session, write_sessions

TOKENS = ["a", "bc", "苹", "果"]
QUERY_TOKENS = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=3).map(tuple)


@settings(max_examples=25)
@given(st.lists(st.lists(QUERY_TOKENS, min_size=1, max_size=5), min_size=1), st.integers(1, 7))
def test_scan_sessions_counts_each_user_once_for_any_batch_size(
    tmp_path_factory, histories, batch_size
):
    sessions = write_sessions(
        tmp_path_factory.mktemp("sessions"),
        *(
            build_session(str(user), 0, *map(text.join_words, history))
            for user, history in enumerate(histories)
        ),
    )
    # `bc` is never requested, and so is an unknown token.
    requested_tokens = ["a", "苹", "果"]
    ngrams = [
        *product(requested_tokens),
        *product(["^", *requested_tokens], [*requested_tokens, "$"]),
        *product(["^", *requested_tokens], requested_tokens, [*requested_tokens, "$"]),
    ]
    with patch.object(session_batches, "_BATCH_SIZE", batch_size):
        counts, behavior = evidence.scan_sessions(sessions, ngrams, [("a", "苹")])
    padded_queries = [("^", *tokens, "$") for history in histories for tokens in set(history)]
    assert counts == {
        ngram: sum(
            tokens[start : start + len(ngram)] == ngram
            for tokens in padded_queries
            for start in range(len(tokens))
        )
        for ngram in [("^",), *ngrams]
    }
    assert behavior.count_transition_users("苹", "a") == sum(
        {("a",), ("苹",)} in map(set, pairwise(history)) for history in histories
    )


def test_scan_sessions_retains_top_results_of_query_with_many(tmp_path):
    def build_click(user, query, result_id):
        return build_session(user, 0, (query, {"results": [{"id": result_id, "clicked": True}]}))

    sessions = write_sessions(
        tmp_path,
        *(build_click(f"rare {user}", "games", str(user)) for user in range(75)),
        *(build_click(f"top {user}", "games", "top") for user in range(25)),
        build_click("ann", "halo", "top"),
    )
    _, behavior = evidence.scan_sessions(sessions, [], [("games", "halo")])
    assert behavior.compute_click_overlap("games", "halo") == pytest.approx(0.25)
    assert max(map(len, behavior._clicks.values())) == evidence._MAX_RESULTS_PER_QUERY
