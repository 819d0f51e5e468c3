"""Tests of the grades that the parts of a query get."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.suggest.request.evidence import Evidence
from fmn.text.phrases import join_tokens
from tests.support.event_builder import build_event
from tests.support.release_builder import NOW, open_suggester

NONE, FAINT, WEAK, STRONG = Evidence


def grade_parts(suggester, query):
    parts = suggester.request_builder.build_related(query).topic.parts
    return {join_tokens(part): grade for part, grade in parts.items()}


@pytest.mark.parametrize(
    ("query", "part", "expected"),
    [
        ("cheap canvas hammock reviews", "canvas hammock", STRONG),
        ("cheap canvas hammock reviews", "reviews", NONE),
        ("canvas hammock for balcony", "canvas hammock", STRONG),
        ("canvas hammocks denver", "canvas hammocks", STRONG),
        ("folding canvas hammock", "folding canvas", FAINT),
        ("pictures of canvas hammocks", "canvas hammocks", STRONG),
        ("canvas vorvex", "vorvex", WEAK),
        ("winter sleeping bag", "sleeping bag", STRONG),
        ("winter sleeping bag", "winter sleeping", NONE),
        ("how do hammocks stay dry", "how do hammocks", NONE),
        ("how do hammocks stay dry", "stay dry", NONE),
        ("vorvex hammock", "vorvex", STRONG),
        ("zelmira vorvex", "vorvex", FAINT),
        ("canvas hammock", "canvas", NONE),
        ("the canvas hammock", "the canvas", NONE),
        ("usb折叠风扇", "折叠风扇", NONE),
        ("帆布吊床的绳子", "帆布吊床", NONE),
        ("折叠帆布吊床图片", "折叠帆布吊床", STRONG),
        ("折叠帆布吊床图片", "折叠帆布", NONE),
        ("折叠帆布吊床图片", "帆布吊床图片", NONE),
        ("帆布吊床 云南", "帆布吊床", STRONG),
        ("帆布吊床怎么安装", "帆布吊床", FAINT),
        ("漂亮的图片", "漂亮", NONE),
        ("300元的吊床", "元的吊床", NONE),
    ],
)
def test_grade_of_a_part(shop, query, part, expected):
    assert grade_parts(shop, query)[part] is expected


@given(st.lists(st.sampled_from(["free", "photos", "for", "下载", "2024", "tent"]), max_size=6))
def test_part_without_a_subject_has_no_evidence(shop, words):
    grades = grade_parts(shop, " ".join(words))
    assert all("tent" in part for part, grade in grades.items() if grade)


def test_faint_part_is_listed_only_on_request(shop, shop_release, monkeypatch):
    monkeypatch.setattr("fmn.suggest.ordering._CERTAIN_SCORE", 1e-30)  # no score raises its grade
    lenient = open_suggester(shop_release, shop_release, "suggest.min_evidence=faint")
    assert "vorvex" in [entry.text for entry in lenient.suggest("zelmira vorvex")]
    assert shop.suggest("zelmira vorvex") == []


def test_min_evidence_removes_the_lower_grades(shop_release, monkeypatch):
    monkeypatch.setattr("fmn.suggest.ordering._CERTAIN_SCORE", 1)

    def list_texts(grade):
        suggester = open_suggester(shop_release, shop_release, f"suggest.min_evidence={grade}")
        return {entry.text for entry in suggester.suggest("canvas vorvex reviews")}

    assert list_texts("strong") == {"canvas vorvex"}
    assert list_texts("strong") < list_texts("weak") <= list_texts("faint")


def test_shared_intent_words_are_no_common_topic(shop):
    history = [build_event("quilt reviews", 1), build_event("hammock stand", 2)]
    texts = [entry.text for entry in shop.suggest("canvas hammock reviews", history)]
    assert "hammock stand" in texts
    assert "quilt reviews" not in texts


def test_correction_is_listed_although_it_splits_a_phrase_of_an_earlier_query(shop):
    history = [build_event("how does a thermos lid seal", NOW - 1)]
    assert shop.suggest("thermoz lid", history)[0].text == "thermos lid"


def test_baseline_ranking_grades_no_part(shop):
    suggester = shop.with_ranking("popular")
    request = suggester.request_builder.build_related("how does a tent stay dry")
    assert {c.evidence for c in suggester.retrieve_candidates(request)} == {STRONG}
