"""Tests that a scoped list holds all that belongs to its scope, and nothing else."""

from types import SimpleNamespace

import pytest

from fmn import text
from fmn.errors import UnknownScopeError
from fmn.explain.explanation import explain_request
from fmn.explain.regression_case import RegressionCase
from fmn.suggest.retrieval import CandidateGenerator
from tests.support.event_builder import build_event
from tests.support.release_builder import NOW, open_suggester
from tests.support.scoped_release import MIN_USERS, USER_COUNTS_BY_SCOPE


@pytest.fixture(scope="module")
def shop(scoped_release):
    return open_suggester(scoped_release, scoped_release, 'suggest.extra_scopes=["new"]')


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


@pytest.mark.parametrize("ranking", ["learned", "network", "cooccurrence", "popular"])
@pytest.mark.parametrize("scope", ["uk", "tw", "tiny", "new"])
def test_no_input_shows_a_query_below_the_threshold_of_the_scope(shop, scope, ranking):
    suggester, user_counts = shop.with_ranking(ranking), USER_COUNTS_BY_SCOPE.get(scope, {})
    shared_text = " ".join(query for query, count in user_counts.items() if count >= MIN_USERS)
    for query in ("", "tent pegs", "tent heater", "kayak", "color laser", "thermoz", "苹果"):
        inputs = [query[:length] for length in (1, 3, len(query) - 1)]
        lists = [suggester.complete(prefix, scope=scope) for prefix in inputs]
        lists.append(suggester.suggest(query, scope=scope))
        for input_text, suggestions in zip([*inputs, query], lists, strict=True):
            assert suggestions.correction is None or suggestions.correction in shared_text
            for suggestion in suggestions:
                if suggestion.source == "composed":
                    assert set(suggestion.text.split()) <= {*f"{shared_text} {input_text}".split()}
                else:
                    assert user_counts[suggestion.text] >= MIN_USERS


def test_complete_finds_rare_queries_of_a_small_scope_in_its_own_order(shop):
    assert "tarp" not in list_texts(shop.complete("ta"))
    assert list_texts(shop.complete("ta", scope="uk")) == ["tarp", "table"]
    assert list_texts(shop.complete("", k=2, scope="uk")) == ["colour printer", "tent"]
    assert list_texts(shop.complete("lanturn", scope="uk")) == ["tent lantern"]


def test_suggest_borrows_transitions_from_the_whole_site(shop):
    assert {"life jacket", "tent pegs"} <= set(list_texts(shop.suggest("kayak")))
    assert list_texts(shop.suggest("kayak", scope="uk")) == ["life jacket"]
    assert list_texts(shop.suggest("tent", scope="uk")) == ["tent lantern"]


def test_composed_completion_needs_its_phrase_in_the_scope(shop):
    assert "green tent heater" in list_texts(shop.complete("green tent h", scope="us"))
    assert shop.complete("green tent h", scope="uk") == []
    assert "green tent lantern" in list_texts(shop.complete("green tent l", scope="uk"))


def test_history_is_suggested_only_in_the_scope_where_it_was_typed(shop):
    history = [
        build_event("tapir food", 0, scope="us"),
        build_event("tapir bed", 1, scope="uk"),
        build_event("tapir toy", 2),
    ]
    assert list_texts(shop.complete("tapir", history, scope="uk")) == ["tapir bed"]
    assert list_texts(shop.complete("", history, scope="new")) == []
    assert len(shop.complete("tapir ", history)) == len(history)


def test_query_repeated_in_two_scopes_is_in_the_history_of_both(shop):
    history = [build_event("tapir", index, scope=s) for index, s in enumerate(["us", None, "uk"])]
    for scope in ("us", "uk"):
        assert list_texts(shop.complete("tapi", history, scope=scope))[0] == "tapir"


def test_novel_excludes_a_query_that_the_user_typed_in_another_scope(shop):
    history = [build_event("life jacket", 0, scope="us")]
    assert list_texts(shop.suggest("kayak", history, scope="uk")) == ["life jacket"]
    assert shop.suggest("kayak", history, novel=True, scope="uk") == []


def test_network_reads_the_feedback_of_every_scope(shop):
    history = [build_event("tent", NOW - 1, scope="us", results=[{"id": "1", "clicked": True}])]
    request = shop.request_builder.build_related("kayak", history, scope="uk")
    assert request.history.queries == ["kayak"]
    assert "tent" in [feedback.query for feedback in request.network.memory]


def test_correction_is_given_only_where_the_scope_has_it(shop):
    assert shop.suggest("thermoz", scope="us").correction == "thermos"
    assert shop.suggest("thermoz", scope="uk").correction is None
    assert shop.complete("therm", scope="uk") == []


def test_scope_keeps_its_own_spelling(shop):
    assert shop.suggest("colour printer").correction == "color printer"
    assert shop.suggest("colour printer", scope="uk").correction is None
    assert list_texts(shop.complete("colo", scope="uk"))[0] == "colour printer"
    assert list_texts(shop.complete("pingg", scope="tw")) == ["蘋果手機"]
    assert list_texts(shop.complete("pingg", scope="us")) == [text.normalize_query("蘋果手機")]


def test_zero_results_count_inside_the_scope(shop):
    lists = {scope: list_texts(shop.complete("kett", scope=scope)) for scope in (None, "us", "uk")}
    assert lists == {None: [], "us": [], "uk": ["kettle"]}
    history = [build_event("tent heater", scope="tw")]
    assert "tent heater" not in list_texts(shop.complete("tent", history, scope="tw"))


def test_pin_without_a_scope_applies_in_every_scope(scoped_release, tmp_path):
    (tmp_path / "rules.toml").write_text('[[pin]]\nquery = "kayak"\nsuggestions = ["boat sale"]')
    suggestions = open_suggester(scoped_release, tmp_path).suggest("kayak", scope="tiny")
    assert list_texts(suggestions) == ["boat sale"]


def test_category_is_that_of_the_scope(shop):
    def get_category(query, scope):
        return shop.complete(query, scope=scope)[0].category

    assert [get_category("tabl", scope) for scope in (None, "uk", "us")] == [
        "Furniture",
        "Camping",
        None,
    ]


@pytest.mark.parametrize(("scope", "advice"), [("UK", "Did you mean 'uk'"), ("mars", "fmn scopes")])
def test_unknown_scope_is_an_error(shop, scope, advice):
    with pytest.raises(UnknownScopeError, match=f"Unknown scope '{scope}'.*{advice}"):
        shop.complete("t", scope=scope)


def test_scope_is_an_error_in_a_release_without_scopes_unless_blank(suggester):
    with pytest.raises(UnknownScopeError, match=r"input\.scope"):
        suggester.suggest("apple", scope="us")
    assert suggester.suggest("apple", scope=" ") == suggester.suggest("apple")


def test_explanation_names_the_scope_and_its_counts(shop):
    case = RegressionCase(prefix="tent", scope="uk")
    explanation = explain_request(shop, case, traced_queries=["tent pegs"])
    assert (explanation.scope, explanation.suggestions[0].scope_users) == ("uk", 20)
    assert "too few users typed it in the scope 'uk'" in explanation.verdicts["tent pegs"]


def test_generator_drops_what_a_retriever_proposes_from_another_scope(shop):
    retriever = SimpleNamespace(name="any", recall=lambda _: ["tent pegs", "color printer", "tarp"])
    request = shop.request_builder.build_completion("", scope="uk")
    candidates = CandidateGenerator(shop.artifacts, [retriever]).generate_candidates(request)
    assert [candidate.display_text for candidate in candidates] == ["colour printer", "tarp"]
