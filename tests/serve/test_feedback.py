"""A new user's feedback changes the next response of a model trained on a simulated log."""

import pytest

from fmn.simulate.personas import AMBIGUOUS_QUERIES
from tests.support.ambiguous_sessions import (
    CLUES,
    build_clue_searches,
    get_ambiguous_topics,
    list_topic_queries,
)
from tests.support.http_client import post_event


@pytest.mark.parametrize("clue", CLUES)
@pytest.mark.parametrize("language", AMBIGUOUS_QUERIES)
def test_one_feedback_item_disambiguates_query(client, language, clue):
    for topic in get_ambiguous_topics(language):
        for search in build_clue_searches(language, topic, clue):
            post_event(client, user=topic.name, **search)
        parameters = {"q": AMBIGUOUS_QUERIES[language], "user": topic.name, "novel": True}
        top_suggestion = client.get("/v1/suggest", params=parameters).json()["suggestions"][0]
        assert top_suggestion["text"] in list_topic_queries(language, topic)


def test_attention_lists_profile_and_dwell_feedback(client):
    results = [{"id": "pie", "clicked": True, "dwell_s": 15}]
    post_event(client, "apple", results=results, profile={"region": "north"})
    slots = client.get("/v1/attention?q=apple&user=ann").json()["slots"]
    assert [(slot["kind"], slot["action"], slot["signal"]) for slot in slots] == [
        ("profile", "north", 1),
        ("result_clicked", "pie", 0.75),
    ]
