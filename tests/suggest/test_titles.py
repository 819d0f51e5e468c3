"""Tests of the related searches that come from the titles of clicked results."""

import pytest

from tests.support.event_builder import build_event
from tests.support.release_builder import NOW


def list_texts(suggester, query, title, clicked=True):
    search = build_event(query, NOW, results=[{"id": "1", "title": title, "clicked": clicked}])
    return [suggestion.text for suggestion in suggester.suggest(query, [search])]


@pytest.mark.parametrize(
    ("query", "title", "expected"),
    [
        ("sourdough", "Sourdough Starter | The Bakery", "sourdough starter"),
        ("frost damage", "Signs of Frost Damage in Roses", "signs of frost damage"),
        ("图书馆", "图书馆开放时间_城市指南", "图书馆开放时间"),
    ],
)
def test_clicked_title_gives_a_phrase_that_a_skipped_one_does_not(
    suggester, query, title, expected
):
    assert expected in list_texts(suggester, query, title)
    assert expected not in list_texts(suggester, query, title, clicked=False)
    assert expected not in [suggestion.text for suggestion in suggester.suggest(query)]


def test_title_phrase_spans_no_punctuation_and_no_truncated_clause(suggester):
    texts = list_texts(suggester, "sourdough", "Recipes: Sourdough, Rye - Sourdough Sta...")
    assert texts == []


def test_title_phrase_is_not_cut_before_its_noun(suggester):
    assert "top lisbon" not in list_texts(suggester, "lisbon", "Top Lisbon Attractions")
    assert "跑步后" not in list_texts(suggester, "跑步", "跑步后的拉伸")


def test_result_id_is_not_a_title(suggester):
    search = build_event("sourdough", NOW, results=[{"id": "sourdough starter", "clicked": True}])
    assert suggester.suggest("sourdough", [search]) == []
