"""Tests of spelling correction."""

import pytest

from tests.support.event_builder import build_event
from tests.support.release_builder import NOW, open_suggester


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sleping bag", "sleeping bag"),  # a popular typo, by frequency
        ("thermoz", "thermos"),
        ("carabeener", "carabiner"),  # more popular than the right spelling, by reformulation
        ("登山仗", "登山杖"),  # a homophone, by clicks
        ("canoe padd", "canoe paddle"),  # half typed
        ("Kayakk", "kayak"),  # never seen
        ("red sleepnig bag", "red sleeping bag"),
        ("steel carabeener", "steel carabiner"),  # a learned word in another query
        ("map if the alps", "map of the alps"),
    ],
)
def test_suggest_corrects_a_misspelling_and_lists_the_correction_first(shop, query, expected):
    suggestions = shop.suggest(query)
    assert suggestions.correction == suggestions[0].text == expected


@pytest.mark.parametrize(
    "query",
    [
        "sleeping bag",
        "sleepingbag",
        "gps 750",
        "gps 701",
        "thermod",
        "skirt",
        "short",
        "kayak racz9",
    ],
)
def test_suggest_leaves_variants_model_numbers_brands_and_real_words_alone(shop, query):
    assert shop.suggest(query).correction is None


def test_misspelled_query_gets_the_related_searches_of_its_correction(shop):
    texts = {suggestion.text for suggestion in shop.suggest("kayakk")}
    assert texts == {"kayak", "life jacket", "kayak rack"}


def test_misspellings_and_spacing_variants_give_their_users_to_the_right_spelling(shop):
    pool = shop.artifacts.pool
    assert pool.counts["users"][pool.query_index["sleeping bag"]] == 400 + 20 + 12 + 9
    assert pool.counts["users"][pool.query_index["carabiner"]] == 40 + 50


def test_complete_corrects_only_a_prefix_that_no_query_starts_with(shop):
    assert shop.complete("thermoz").correction == "thermos"
    assert shop.complete("thermo").correction is None


def test_correction_obeys_the_block_list(shop_release, tmp_path):
    (tmp_path / "blocklist.txt").write_text("kayak\n")
    suggestions = open_suggester(shop_release, tmp_path).suggest("kayakk")
    assert suggestions.correction is None
    assert [suggestion.text for suggestion in suggestions] == ["life jacket"]


def test_correction_never_uses_another_users_word(shop):
    shop.suggest("zermatt", [build_event("zermatt", NOW)])
    assert shop.suggest("zermat").correction is None


def test_correction_keeps_the_case_and_punctuation_of_other_words(shop):
    assert shop.suggest("Red sleepnig bag, 3/4").correction == "Red sleeping bag, 3/4"


def test_misspelled_query_gets_the_pins_of_its_correction(shop_release, tmp_path):
    (tmp_path / "pins.toml").write_text('kayak = "Boat sale"')
    assert open_suggester(shop_release, tmp_path).suggest("kayakk")[0].text == "Boat sale"
