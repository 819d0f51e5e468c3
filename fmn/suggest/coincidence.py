"""Detects the related searches that a catalogue offers only because they share a word."""

from fmn.release.language_model import BOUNDARY_PRIOR
from fmn.release.product_index import ProductIndex
from fmn.suggest.candidates import CATALOGUE, Candidate
from fmn.suggest.request import Request
from fmn.suggest.request.topic import FULL_COVERAGE


def is_coincidence(products: ProductIndex, request: Request, candidate: Candidate) -> bool:
    """Return whether only a shared word links `candidate`, which nobody typed, to `request`.

    A catalogue has many such phrases, as `pencil case` is for `phone case`, and no user's behavior
    lowers their scores. So a phrase must narrow or broaden the query, or share one of `products`
    or their main category with it. A composed query with weak evidence must end as others do.
    """
    if candidate.normalized_query == request.normalized_input:  # the correction
        return False
    if candidate.source != CATALOGUE:
        is_doubtful = candidate.is_composed and candidate.has_weak_evidence
        return is_doubtful and candidate.fluency.end_probability <= BOUNDARY_PRIOR
    for relevance in (candidate.relevance, candidate.session_relevance):
        coverage = max(relevance.query_coverage, relevance.candidate_coverage)
        if relevance.click_overlap or coverage > FULL_COVERAGE:
            return False
    category_id = products.find_main_category(request.topic.words)
    return category_id is None or category_id != products.find_main_category(candidate.words)
