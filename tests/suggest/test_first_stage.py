"""What a related search skips, because it would seldom change the list."""

from unittest.mock import Mock

import pytest

from fmn.suggest import eligibility
from fmn.suggest.features.network import MIN_NETWORK_CANDIDATES
from fmn.suggest.rejection import Rejection
from fmn.suggest.request.evidence import Evidence
from tests.support.release_builder import open_suggester


@pytest.mark.parametrize(
    ("candidate_count", "call_count"),
    [(MIN_NETWORK_CANDIDATES - 1, 0), (MIN_NETWORK_CANDIDATES, 1)],
)
def test_network_scores_only_enough_candidates(shop, candidate_count, call_count, monkeypatch):
    model, request = shop.artifacts.model, shop.request_builder.build_related("sleeping bag")
    queries = ["tent", "kayak", "thermos", "shirt"][:candidate_count]
    candidates = [shop.generator.build_candidate(request, query) for query in queries]
    monkeypatch.setattr(model, "encode_context", encode := Mock(wraps=model.encode_context))
    assert len(shop.ranker.score_candidates(request, candidates)) == candidate_count
    assert encode.call_count == call_count


def test_faint_composed_query_is_eligible_only_where_it_could_be_listed(
    shop, shop_release, tmp_path
):
    def check_part(suggester, novel=False):
        request = suggester.request_builder.build_related("folding canvas hammock", novel=novel)
        candidate = suggester.generator.build_candidate(request, "folding canvas")
        return suggester.eligibility.check_candidate(request, candidate), candidate.evidence

    assert check_part(shop) == (Rejection.WEAK_EVIDENCE, Evidence.FAINT)
    assert check_part(shop, novel=True) == (None, Evidence.FAINT)
    lenient = open_suggester(shop_release, tmp_path, "suggest.min_evidence=faint")
    assert check_part(lenient) == (None, Evidence.FAINT)


def test_faint_candidates_are_dropped_beside_enough_strong_ones(shop, monkeypatch):
    request = shop.request_builder.build_related("sleeping bag liner")

    def list_grades():
        return {candidate.evidence for candidate in shop.retrieve_candidates(request)}

    assert list_grades() >= {Evidence.FAINT, Evidence.STRONG}
    monkeypatch.setattr(eligibility, "_SUFFICIENT_STRONG_COUNT", 1)
    assert Evidence.STRONG in list_grades()
    assert Evidence.FAINT not in list_grades()
