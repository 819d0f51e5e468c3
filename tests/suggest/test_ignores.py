"""Tests of how ignored suggestions and click-through change related searches."""

import pytest

from fmn.suggest.candidates import Slate
from fmn.suggest.features import FEATURE_NAMES
from fmn_schemas.candidates import IMPRESSIONS, LATEST
from tests.support.event_builder import at_minute, build_event
from tests.support.release_builder import NOW, open_suggester, write_release

KINDS = ["pegs", "poles", "stove", "heater", "repair", "lights", "carpet"]
USER_COUNTS = {"tent": 900, "kayak": 50, "kayak rack": 20} | {f"tent {kind}": 40 for kind in KINDS}
# So strong that no score from ignores alone would move it.
TRANSITION_COUNTS = {("tent", "tent pegs"): 800}


def build_impression(suggestion, rank, users, taken_users):
    top_users = {f"top_{limit}_users": users * (rank <= limit) for limit in (1, 2, 4)}
    counts = {"users": users, "taken_users": taken_users, **top_users}
    return {"snapshot": LATEST, "query": "tent", "suggestion": suggestion, **counts}


@pytest.fixture(scope="module")
def suggester(tmp_path_factory):
    release = write_release(tmp_path_factory.mktemp("plain"), USER_COUNTS, TRANSITION_COUNTS)
    return open_suggester(release, release)


@pytest.fixture(scope="module")
def clicked_release(tmp_path_factory):
    impressions = [
        build_impression("tent poles", 1, 200, 30),
        build_impression("tent stove", 7, 200, 20),
        build_impression("tent heater", 2, 200, 0),
    ]
    root = tmp_path_factory.mktemp("clicked")
    return write_release(root, USER_COUNTS, {}, extra_tables={IMPRESSIONS: impressions})


def build_ignores(count, query="tent", shown=("tent pegs",), start=NOW - 10):
    suggestions = [{"text": text} for text in shown]
    return [build_event(query, start + index, suggestions=suggestions) for index in range(count)]


def list_texts(suggester, history=(), query="tent", **options):
    return [suggestion.text for suggestion in suggester.suggest(query, history, **options)]


def test_suggestion_ignored_three_times_for_the_query_leaves_the_top_three(suggester):
    assert list_texts(suggester, build_ignores(2))[0] == "tent pegs"
    assert list_texts(suggester, build_ignores(3)).index("tent pegs") >= 3
    assert list_texts(suggester, build_ignores(3, "kayak"))[0] == "tent pegs"


def test_ignored_suggestion_is_dropped_from_a_list_of_three_or_fewer(suggester):
    assert list_texts(suggester, query="kayak") == ["kayak rack"]
    assert list_texts(suggester, build_ignores(3, "kayak", ["Kayak Rack"]), "kayak") == []


def test_taking_a_suggestion_outweighs_every_earlier_ignore(suggester):
    clicked = build_event("tent", NOW - 1, suggestions=[{"text": "tent pegs", "clicked": True}])
    for taken in (clicked, build_event("tent pegs", NOW - 1)):
        assert list_texts(suggester, [*build_ignores(9), taken])[0] == "tent pegs"


def test_ignores_count_only_within_the_last_month(suggester):
    history = build_ignores(3)
    assert list_texts(suggester, history, at=at_minute(NOW + 31 * 24 * 60))[0] == "tent pegs"
    assert list_texts(suggester, history, at=at_minute(NOW - 9))[0] == "tent pegs"


def test_ignore_is_weighted_by_its_rank(suggester):
    def get_weights(request):
        slate = Slate(suggester.retrieve_candidates(request))
        column = suggester.ranker.compute_features(request, slate.candidates)[
            :, FEATURE_NAMES.index("ignored")
        ]
        return {
            query: weight for query, weight in zip(slate.queries, column, strict=True) if weight
        }

    shown, builder = ["tent pegs", "tent poles"], suggester.request_builder
    expected = {"tent pegs": 1, "tent poles": 0.5}
    assert get_weights(builder.build_related("tent", build_ignores(1, shown=shown))) == expected
    completions = {"prefix": "Te", "shown": [{"text": text} for text in shown]}
    history = [build_event("tea", NOW, completions=completions)]
    assert get_weights(builder.build_completion("te", history)) == expected
    assert get_weights(builder.build_completion("ten", history)) == {}


def test_click_through_is_corrected_for_rank(clicked_release):
    texts = list_texts(open_suggester(clicked_release, clicked_release, "suggest.exploration=0"))
    # The stove has fewer clicks than the poles, but from a rank that few users read.
    assert (texts[0], texts[-1]) == ("tent stove", "tent heater")


def test_exploration_gives_some_last_positions_to_unseen_suggestions(clicked_release, suggester):
    def list_for_users(suggester):
        histories = ([build_event("tent", NOW, user=f"u{index}")] for index in range(100))
        return [tuple(list_texts(suggester, history, k=2)) for history in histories]

    (usual,) = set(
        list_for_users(open_suggester(clicked_release, clicked_release, "suggest.exploration=0"))
    )
    lists = list_for_users(exploring := open_suggester(clicked_release, clicked_release))
    explored = [texts for texts in lists if texts != usual]
    assert 4 <= len(explored) <= 18
    assert {first for first, _ in explored} == {usual[0]}
    assert (
        len({last for _, last in explored} - {"tent poles", "tent heater"})
        == len(set(explored))
        > 1
    )
    assert lists == list_for_users(exploring)
    assert len(set(list_for_users(suggester))) == 1
