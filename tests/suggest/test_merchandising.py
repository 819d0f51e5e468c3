"""Tests of the effect of `rules.toml` on lists and explanations."""

from datetime import UTC, datetime, timedelta

import pytest

from fmn.explain.explanation import explain_request
from fmn.explain.regression_case import RegressionCase
from tests.support.release_builder import open_suggester


@pytest.fixture(scope="module")
def apply_rules(shop_release, tmp_path_factory):
    """A function that replaces the rules file of one running suggester, and returns that."""
    directory = tmp_path_factory.mktemp("rules")
    suggester = open_suggester(shop_release, directory)

    def write_rules(content):
        (directory / "rules.toml").write_text(content)
        return suggester

    return write_rules


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


def test_block_hides_completions_related_searches_corrections_and_pins(apply_rules):
    pin = '[[pin]]\nquery = "tent"\nsuggestions = ["Kayak sale", "Maps"]\n'
    suggester = apply_rules(pin)
    assert suggester.suggest("kayakk").correction == "kayak"
    assert "kayak" in list_texts(suggester.complete("ka"))
    apply_rules(pin + '[[block]]\nterms = "kayak"')
    assert suggester.suggest("kayakk").correction is None
    assert not suggester.complete("ka")
    assert list_texts(suggester.suggest("tent"))[0] == "Maps"


def test_invalid_edit_keeps_the_last_valid_rules(apply_rules):
    assert not apply_rules('[[block]]\nterms = "kayak"').complete("ka")
    assert not apply_rules('[[block]]\nterm = "tent"').complete("ka")


def test_prefix_pin_stays_while_it_completes_the_input(apply_rules):
    suggester = apply_rules(
        '[[pin]]\nprefix = "Te"\nsuggestions = ["Camping week", "Tent pegs"]\n'
        '[[pin]]\nprefix = ""\nsuggestions = "Summer sale"'
    )
    for prefix, expected in {
        "": ["Summer sale"],
        "s": [],
        "t": [],
        "te": ["Camping week", "Tent pegs"],
        "tent p": ["Tent pegs"],
        "tea": [],
    }.items():
        assert [s.text for s in suggester.complete(prefix) if s.source == "pinned"] == expected
    assert "tent pegs" not in list_texts(suggester.complete("te"))


def test_dates_refer_to_the_present_unless_the_request_has_a_time(apply_rules):
    start = datetime.now(UTC) - timedelta(hours=1)
    suggester = apply_rules(
        f'[[pin]]\nquery = "tent"\nsuggestions = "Sale"\nstart = {start.isoformat()}'
    )
    assert list_texts(suggester.suggest("tent"))[0] == "Sale"
    assert "Sale" not in list_texts(suggester.suggest("tent", at=start - timedelta(hours=1)))


def test_boost_multiplies_the_odds(apply_rules):
    def compute_odds(suggester):
        score = next(s.score for s in suggester.complete("ka") if s.text == "kayak rack")
        return score / (1 - score)

    odds = compute_odds(apply_rules(""))
    suggester = apply_rules('[[boost]]\nterms = "rack"\nfactor = 40')
    assert compute_odds(suggester) == pytest.approx(40 * odds, rel=1e-3)
    assert list_texts(suggester.complete("ka")) == ["kayak rack", "kayak"]


def test_boost_retrieves_a_query_beyond_the_most_popular(apply_rules):
    suggester = apply_rules('[[boost]]\nterms = "skirt"\nfactor = 1000')
    request = suggester.request_builder.build_completion("")
    found_by = {
        c.normalized_query: c.retriever_names for c in suggester.retrieve_candidates(request)
    }
    assert "boosted" in found_by["skirt"]
    assert suggester.complete("")[0].text == "skirt"
    assert "skirt" not in list_texts(suggester.suggest("kayak"))


def test_bury_moves_a_suggestion_to_the_end(apply_rules):
    first, *others = list_texts(apply_rules("").complete("s"))
    assert first == "sale"
    assert list_texts(apply_rules('[[bury]]\nterms = "sale"').complete("s")) == [*others, first]


def test_synonym_completes_and_relates_without_a_correction(apply_rules):
    assert apply_rules("").suggest("kajak").correction == "kayak"
    suggester = apply_rules('[[synonym]]\nterms = ["kajak", "boat"]\ntargets = "tent"')
    assert list_texts(suggester.complete("boat p")) == ["tent pegs", "tent pegs for sand"]
    for suggestions in (suggester.suggest("kajak"), suggester.complete("kajak")):
        assert suggestions.correction is None
        assert list_texts(suggestions)[:2] == ["tent", "tent pegs"]
        assert "kayak" not in list_texts(suggestions)


def test_synonym_target_matches_only_as_a_whole_word(apply_rules):
    suggester = apply_rules('[[synonym]]\nterms = ["ocean", "sal"]')
    assert "sale" not in list_texts(suggester.complete("ocean"))


def test_list_has_one_of_two_synonymous_queries(apply_rules):
    assert {"shirt", "skirt"} <= set(list_texts(apply_rules("").complete("s")))
    texts = list_texts(apply_rules('[[synonym]]\nterms = ["skirt", "shirt"]').complete("s"))
    assert "shirt" in texts
    assert "skirt" not in texts


def test_explanation_names_the_rules(apply_rules):
    suggester = apply_rules(
        '[[block]]\nterms = "maps"\n[[block]]\nterms = "sand"\n[[boost]]\nterms = "pegs"\n'
        '[[synonym]]\nterms = ["boat", "tent"]'
    )
    explanation = explain_request(
        suggester, RegressionCase(prefix="boat p"), traced_queries=["tent pegs for sand"]
    )
    assert [(s.text, s.rules) for s in explanation.suggestions] == [
        ("tent pegs", ["boost 1", "synonym 1"])
    ]
    assert explanation.verdicts["tent pegs for sand"].startswith(
        "it is on the block list of the rules file (rules: block 2"
    )
