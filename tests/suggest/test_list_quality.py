"""Tests that lists are on topic, well formed and varied, and are never padded."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmn import text
from fmn.text.campaign_codes import is_campaign_code
from tests.suggest.conftest import USER_COUNTS
from tests.support.event_builder import build_event
from tests.support.release_builder import NOW, open_suggester, write_release

DEFECTIVE_QUERIES = {
    *("sleeping", "map of", "map alps", "canoe padd", "sleping bag", "sleepingbag", "thermoz"),
    *("carabeener", "登山仗", "promo_tents_20260301", "promo_boats"),
}


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


def test_suggest_returns_nothing_for_a_query_without_evidence(shop):
    assert shop.suggest("headset") == []


def test_suggest_lists_co_clicked_queries_but_not_those_of_a_best_seller(shop):
    sources = {suggestion.text: suggestion.source for suggestion in shop.suggest("sleeping bag")}
    assert sources["bivvy sack"] == "clicks"
    assert "gift card" not in sources


def test_suggest_uses_the_users_click_for_an_unknown_query(shop):
    search = build_event("qx9", NOW, results=[{"id": "paddle", "clicked": True}])
    assert list_texts(shop.suggest("qx9", [search])) == ["canoe paddle"]


def test_suggest_corrects_transitions_for_popularity_in_both_directions(shop):
    assert set(list_texts(shop.suggest("kayak"))) == {"life jacket", "kayak rack"}
    assert "kayak" in list_texts(shop.suggest("life jacket"))


def test_suggest_finds_the_transitions_of_a_query_in_another_word_order(shop):
    assert "kayak" in list_texts(shop.suggest("jacket life"))


def test_habit_on_another_topic_leads_the_empty_prefix_and_is_no_related_search(shop):
    history = [
        build_event(query, 50 * session_index + offset)
        for session_index in range(9)
        for offset, query in enumerate(["kayak", "bus times"])
    ]
    assert "bus times" not in list_texts(shop.suggest("kayak", history))
    assert shop.complete("", [*history, build_event("kayak", NOW)])[0].text == "bus times"


def test_suggest_lists_the_topic_of_this_session_but_not_of_an_earlier_one(shop):
    assert "tent pegs" in list_texts(shop.suggest("qx9", [build_event("tent", NOW - 1)]))
    assert shop.suggest("qx9", [build_event("tent", NOW - 100)]) == []


def test_suggest_lists_weak_evidence_last_and_only_in_a_short_list(shop, monkeypatch):
    monkeypatch.setattr("fmn.suggest.ordering._CERTAIN_SCORE", 1)
    history = [build_event("kayak", NOW - 1)]
    assert list_texts(shop.suggest("tent", history))[:1] == ["tent pegs"]
    assert "kayak" in list_texts(shop.suggest("tent", history))
    history = [build_event(f"tent {word}", 1) for word in ("poles", "floor", "heater", "bags")]
    assert "kayak" not in list_texts(
        shop.suggest("tent", [*history, build_event("kayak", NOW - 1)])
    )


def test_min_score_is_the_floor_of_related_searches(shop, shop_release):
    scores = [suggestion.score for suggestion in shop.suggest("sleeping bag")]
    assert len(scores) > 2
    assert 0 < sum(scores) <= 1
    floor = (scores[1] + scores[2]) / 2
    strict = open_suggester(shop_release, shop_release, f"suggest.min_score={floor}")
    assert strict.suggest("sleeping bag") == shop.suggest("sleeping bag")[:2]


def test_suggest_lists_one_of_a_phrase_and_its_usual_continuation(shop):
    texts = set(list_texts(shop.suggest("sleeping bag")))
    assert len(texts & {"sleeping bag liner", "sleeping bag liner silk"}) == 1


def test_suggest_cuts_a_query_only_between_its_phrases(shop):
    texts = set(list_texts(shop.suggest("waterproof sleeping bag for kids", k=100)))
    assert "waterproof sleeping bag" in texts
    assert not texts & {"waterproof sleeping", "bag for kids", "waterproof sleeping bag for"}


def test_composed_queries_never_join_words_across_punctuation(shop):
    texts = list_texts([*shop.suggest("kayak, canoe trailer", k=100), *shop.complete("red socks ")])
    assert not [entry for entry in texts if "kayak canoe" in entry or "socks thick" in entry]


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("Kids sleeping b", "Kids sleeping bag"),
        ("titanium tent ", "titanium tent pegs"),
        ("long tent pegs f", "long tent pegs for sand"),
        ("down ba", "down bag"),
    ],
)
def test_complete_continues_an_unseen_prefix(shop, prefix, expected):
    sources = {suggestion.text: suggestion.source for suggestion in shop.complete(prefix)}
    assert sources[expected] == "composed"


def test_complete_continues_a_prefix_with_the_users_own_words_for_that_user_only(shop):
    history = [build_event("trail maps zermatt valley")]
    assert "hiking maps zermatt valley" in list_texts(shop.complete("hiking maps z", history))
    assert shop.complete("hiking maps z") == []


def test_complete_guesses_only_once_and_only_where_no_query_matches(shop):
    assert list_texts(shop.complete("map of the al")) == ["map of the alps"]
    assert list_texts(shop.complete("purple ther")) == ["purple thermos"]
    assert shop.complete("purple t") == []  # too many words are as likely


def test_complete_guesses_no_word_that_is_already_typed(shop):
    assert list_texts(shop.complete("purple steel ther")) == ["purple steel thermos"]
    assert shop.complete("thermos steel ther") == []


def test_complete_keeps_the_users_habit_even_if_it_looks_misspelled(shop):
    once, twice = [build_event("thermox", 1)], [build_event("thermox", m) for m in (1, 100)]
    assert "thermox" not in list_texts(shop.complete("therm", once))
    assert shop.complete("therm", twice)[0].text == "thermox"


@pytest.mark.parametrize(
    ("display_text", "is_code"),
    [
        ("sale_tents_20260301", True),
        ("202603_spring", True),
        ("spring-sale-20260301", True),
        ("7300415 7300982", True),
        ("read_csv", False),
        ("iso_8601", False),
        ("world cup 2026", False),
        ("7300415", False),
    ],
)
def test_is_campaign_code(display_text, is_code):
    assert is_campaign_code(display_text) == is_code


def test_complete_keeps_an_identifier_that_belongs_to_no_campaign(shop):
    assert list_texts(shop.complete("max")) == ["max_load"]


@given(st.sampled_from(sorted(USER_COUNTS)), st.integers(0, 12), st.booleans())
def test_no_list_holds_a_defective_query(shop, query, prefix_length, has_history):
    history = [build_event(query, NOW - 1)] * has_history
    own_variants = {query} & {"sleepingbag", "map alps"} if has_history else set()
    for suggestions in (
        shop.suggest(query, history, k=99),
        shop.complete(query[:prefix_length], history, k=99),
    ):
        assert (DEFECTIVE_QUERIES - own_variants).isdisjoint(list_texts(suggestions))
        assert all(0 <= suggestion.score <= 1 for suggestion in suggestions)


def test_suggestions_carry_highlights(shop):
    assert shop.complete("kayak r")[0].highlights == ((0, 7),)
    highlights = {entry.text: entry.highlights for entry in shop.suggest("sleeping bag")}
    assert (highlights["down sleeping bag"], highlights["bivvy sack"]) == (((5, 17),), ())
    assert text.normalize_query(shop.complete("dengsh")[0].text) == "登山杖"


FRAGMENTS = [
    *[
        "tent",
        "sleping",
        "bag",
        "the",
        "of",
        "登山",
        "仗",
        "🦄",
        "İ",
        "ß",
        "c++",
        "3/4",
        "a.com",
        "men's",
    ],
    *" ,&_'\n\u0301\u200b",
]
ANY_TEXT = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=7).map("".join)


@settings(max_examples=300)
@given(ANY_TEXT, st.lists(ANY_TEXT, max_size=3))
def test_any_input_gives_suggestions_with_words_and_valid_highlights(shop, input_text, queries):
    history = [build_event(query, NOW - 5 + minute) for minute, query in enumerate(queries)]
    for suggestion in (*shop.suggest(input_text, history), *shop.complete(input_text, history)):
        assert text.normalize_query(suggestion.text)
        assert all(0 <= start < end <= len(suggestion.text) for start, end in suggestion.highlights)


def test_composed_query_takes_at_most_two_words_from_other_users(shop):
    texts = list_texts(shop.complete("old sleeping b", k=100))
    assert "old sleeping bag liner" in texts
    assert "old sleeping bag liner silk" not in texts
    assert "old sleeping bag liner silk" in list_texts(shop.complete("old sleeping bag l", k=100))


def test_suggest_does_not_cut_a_collocation(shop):
    texts = list_texts(shop.suggest("titanium tent pegs", k=100))
    assert "tent pegs" in texts
    assert "titanium tent" not in texts


def test_suggest_lists_a_query_that_this_user_searches_only_beside_the_current_one(shop):
    sessions = [["kayak", "river levels"], *([f"errand {letter}"] for letter in "abcdefgh")] * 3
    history = [
        build_event(query, 35 * session_index + offset)
        for session_index, queries in enumerate(sessions)
        for offset, query in enumerate(queries)
    ]
    assert "river levels" in list_texts(shop.suggest("kayak", history))


def test_partial_form_of_a_popular_query_only_fills_a_short_list(tmp_path):
    user_counts = {"lords": 500, "lords dust": 100, "lords iron dust": 400}
    user_counts |= dict.fromkeys(["lords maps", "lords guide", "lords cheats"], 5)
    release = write_release(tmp_path, user_counts, {("lords", "lords dust"): 50})
    suggester = open_suggester(release, release)
    assert "lords dust" not in [suggestion.text for suggestion in suggester.suggest("lords")]
    (release / "blocklist.txt").write_text("cheats\nguide")
    assert open_suggester(release, release).suggest("lords")[2].text == "lords dust"


@pytest.mark.parametrize(("user_count", "is_related"), [(4, True), (60, False)])
def test_one_click_edge_links_a_query_only_if_it_has_most_of_its_users(
    tmp_path, user_count, is_related
):
    user_counts = {"stove": 300, "gifts": user_count, "rope": 9000}
    click_counts = {("stove", "s1"): 290, ("gifts", "s1"): 3, ("rope", "r1"): 8800}
    release = write_release(tmp_path, user_counts, {}, click_counts)
    assert ("gifts" in list_texts(open_suggester(release, release).suggest("stove"))) == is_related


def test_old_query_of_the_user_needs_more_than_a_shared_word(shop, monkeypatch):
    monkeypatch.setattr("fmn.suggest.ordering._CERTAIN_SCORE", 1)
    searches = [build_event(query, 1) for query in ("denver zoo", "denver ferry times")]
    others = [build_event(f"qx{index}", 50 + index) for index in range(20)]
    assert "denver zoo" in list_texts(shop.suggest("denver ferry", searches))
    texts = list_texts(shop.suggest("denver ferry", [*searches, *others]))
    assert "denver zoo" not in texts
    assert "denver ferry times" in texts


def test_other_versions_of_a_title_are_strong_evidence(tmp_path):
    versions = ["vorvex 1", "vorvex 2", "vorvex origins", "vorvex arena", "vorvex rally"]
    release = write_release(tmp_path, dict.fromkeys(["vorvex 3", *versions], 20), {})
    assert set(list_texts(open_suggester(release, release).suggest("vorvex 3"))) == set(versions)


@pytest.mark.parametrize(("user_count", "is_listed"), [(10, False), (400, True)])
def test_word_is_listed_alone_only_if_its_users_often_type_it_alone(
    tmp_path, user_count, is_listed
):
    user_counts = {"vorvex": user_count, "vorvex rally": 100, "vorvex arena": 300}
    release = write_release(tmp_path, user_counts, {("vorvex rally", "vorvex"): 9})
    texts = list_texts(open_suggester(release, release).suggest("vorvex rally"))
    assert ("vorvex" in texts) == is_listed


def test_query_on_the_built_in_block_list_gets_no_related_searches(tmp_path):
    release = write_release(tmp_path, {"canvas hammocks": 9}, {})
    (release / "blocklist.txt").write_text("vorvex")
    suggester = open_suggester(release, release)
    assert "canvas hammocks" in list_texts(suggester.suggest("canvas hammocks for vorvex"))
    assert suggester.suggest("canvas hammocks for porn") == []


@pytest.mark.parametrize(
    ("word", "user_count", "click_count", "is_name"),
    [
        ("vorvex", 200, 190, True),
        ("vorvex", 200, 5, False),
        ("lords", 900, 850, True),
        ("lords", 100, 95, False),
        ("帐篷", 100, 95, False),
    ],
)
def test_frequent_name_in_a_rare_query_is_its_subject(
    tmp_path, word, user_count, click_count, is_name
):
    user_counts = {word: user_count, f"{word} arena": 300, "rope": 900}
    click_counts = {(word, "v1"): click_count, (f"{word} arena", "v1"): 30, ("rope", "r1"): 90_000}
    release = write_release(tmp_path, user_counts, {}, click_counts)
    texts = list_texts(open_suggester(release, release).suggest(f"{word} poster frame"))
    assert ({word, f"{word} arena"} <= set(texts)) == is_name


TERM_FORMS = "city cities movie movies box boxes wi fi wifi photography photographer 帐篷 帐篷绳 y"
TERM_WORDS = st.lists(st.sampled_from(TERM_FORMS.split()), min_size=1, max_size=3).map(tuple)


@given(TERM_WORDS, TERM_WORDS)
def test_relevance_equals_a_comparison_of_every_pair_of_terms(shop, query_words, words):
    topic = shop.request_builder.build_related(" ".join(query_words)).topic
    own_terms, terms = topic.terms.terms, shop.attributes.get_terms(words, -1)

    def sum_matching_weights(these, others):
        return sum(
            term.weight
            for term in these
            if any(
                term.key in (other.key, *other.compound_keys) or other.key in term.compound_keys
                for other in others
            )
        )

    relevance = topic.measure_relevance(words, -1)
    assert relevance.query_coverage == pytest.approx(sum_matching_weights(own_terms, terms))
    assert relevance.candidate_coverage == pytest.approx(sum_matching_weights(terms, own_terms))


def test_completion_from_a_loose_match_repeats_no_typed_word(shop):
    request = shop.request_builder.build_completion("sleeping s")
    queries = [candidate.display_text for candidate in shop.generator.generate_candidates(request)]
    assert "sleeping silk" in queries
    assert "sleeping sleeping" not in queries
