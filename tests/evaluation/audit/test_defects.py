"""Plants each kind of defect in lists, and audits them against a small shop's sessions."""

import pytest

from fmn.evaluation.audit import ListAudit, SuggestionList
from fmn_schemas.evaluation import Defect
from tests.support.session_builder import build_session, write_sessions


def build_search(query, *clicked_ids, skipped_id="banner"):
    results = [{"id": result_id, "clicked": True} for result_id in clicked_ids]
    return query, {"results": [*results, {"id": skipped_id, "clicked": False}]}


SESSION_COUNTS = [
    (60, [build_search("gears of war", "game")]),
    (30, ["gears of war edition"]),
    (2, ["gears of"]),
    (40, [build_search("wireless headset", "headset")]),
    (20, ["gaming headset"]),
    (1, ["gaming headsets"]),
    (2, ["wireless hedset"]),
    (1, ["wireless mouse pad"]),
    (3, [build_search("turtle beach", "headset")]),
    (2, ["tent", "sleeping bag"]),
    (1, ["tent", "weather"]),
    (2, ["tent", "google"]),
    (40, ["news", "google"]),
    (9, ["bank of america"]),
    (9, ["history of amazon"]),
    (9, ["horse saddle"]),
    (90, ["house plans"]),
    (40, ["rtx4090"]),
    (1, ["rtx4080"]),
    (30, ["苹果手机"]),
    (9, ["苹果电脑"]),
    (9, ["水果"]),
]


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    sessions = [
        build_session(f"{index} {user}", 0, *searches)
        for index, (user_count, searches) in enumerate(SESSION_COUNTS)
        for user in range(user_count)
    ]
    habit = [build_session("ann", day, "tent", "lottery", number=day) for day in range(9)]
    return write_sessions(tmp_path_factory.mktemp("sessions"), *sessions, *habit)


def find_defects(sessions, input_text, context, queries):
    entry = SuggestionList(input_text, context, queries, "")
    return ListAudit(sessions, [entry]).find_defects(entry)


@pytest.mark.parametrize(
    ("query", "suggestion", "expected"),
    [
        ("headset", "gaming headset", None),
        ("hedset", "gaming headset", None),
        ("wirelessheadset", "gaming headset", None),
        ("headset", "gears of war", Defect.OFF_TOPIC),
        ("bank of america", "gears of war", Defect.OFF_TOPIC),
        ("wireless headset", "turtle beach", None),
        ("wireless headset", "gears of war", Defect.OFF_TOPIC),  # both skipped the same result
        ("sleeping bag", "tent", None),
        ("tent", "weather", Defect.OFF_TOPIC),  # one user's transition
        ("tent", "lottery", Defect.OFF_TOPIC),  # one user's habit
        ("tent", "google", Defect.OFF_TOPIC),  # no more frequent than by chance
        ("gears of war", "gears of", Defect.FRAGMENT),
        ("gears of war", "of war edition", Defect.FRAGMENT),
        ("wireless headset", "headset", None),
        ("headset", "wireless hedset", Defect.MISSPELLED),
        ("saddle", "horse saddle", None),  # `house` is far more frequent, but not in this context
        ("gaming headset", "gaming wireless headset", Defect.UNATTESTED),
        ("wireless mouse", "wireless mouse pad", None),  # one user is evidence enough
        ("gaming headset", "gaming headsets", Defect.NEAR_DUPLICATE),
        ("gears war", "gears of war", Defect.NEAR_DUPLICATE),
        ("苹果手机", "苹果电脑", None),
        ("苹果手机", "水果", Defect.OFF_TOPIC),
        ("苹果手机", "苹果手", Defect.FRAGMENT),
        ("苹果手机", "苹果手机电脑", Defect.UNATTESTED),
    ],
)
def test_find_defects_judges_related_search(sessions, query, suggestion, expected):
    assert find_defects(sessions, query, [query], [suggestion]) == [expected]


def test_find_defects_accepts_topic_of_earlier_session_query(sessions):
    assert find_defects(sessions, "tent", ["tent", "headset"], ["gaming headset"]) == [None]


@pytest.mark.parametrize(
    ("prefix", "completions", "expected"),
    [
        ("bank of am", ["bank of america", "bank of amazon"], [None, Defect.UNATTESTED]),
        ("purple wireless h", ["purple wireless headset"], [None]),
        ("gaming h", ["gaming horse saddle", "gaming hifi"], [Defect.UNATTESTED] * 2),
        ("of w", ["of war"], [None]),
        ("ge", ["gears of", "gears of war"], [Defect.FRAGMENT, None]),
        ("ga", ["gaming headset", "gaming headsets"], [None, Defect.NEAR_DUPLICATE]),
        ("gaming headset", ["gaming headset"], [None]),
        ("rtx", ["rtx4090", "rtx4080"], [None, None]),
    ],
)
def test_find_defects_judges_completions(sessions, prefix, completions, expected):
    assert find_defects(sessions, prefix, [], completions) == expected


def test_find_correction_corrects_target(sessions):
    audit = ListAudit(sessions, [SuggestionList("wi", [], [], "wireles haedset")])
    assert audit.find_correction("wireles haedset") is None  # no correct neighbor gives a context
    audit = ListAudit(sessions, [SuggestionList("wi", [], [], "wireless haedset")])
    assert audit.find_correction("wireless haedset") == "wireless headset"
