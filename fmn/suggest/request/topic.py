"""What a search is about, and how much evidence there is that another query is about it too."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec import Struct

from fmn import text
from fmn.caches import cache_text
from fmn.events.search import Search
from fmn.index.mmap_table import ABSENT
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.pool import Pool
from fmn.suggest.query_attributes import QueryAttributes
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.request.names import Names, find_names
from fmn.suggest.request.parts import grade_parts
from fmn.suggest.weighted_terms import TopicTerms
from fmn.text.phrases import Tokens, split_tokens

FULL_COVERAGE = 0.99
"""A coverage above this lacks no term. Weights are rounded, so their sum may be below 1."""
_MAX_TOPIC_WORDS = 16
# Popular queries follow everything. A transition counts if it is this many times as frequent as
# popularity explains, or the smaller multiple if a large fraction of the query's users made it.
_MIN_LIFT, _MIN_COMMON_LIFT, _MIN_COMMON_FRACTION = 12, 3, 0.15


class Relevance(Struct, frozen=True, order=True, gc=False, array_like=True):
    """The evidence that a candidate is on the topic of a query. Each value is 0 without any."""

    query_coverage: float = 0
    """The fraction of the query's term weight that the candidate has."""
    candidate_coverage: float = 0
    """The fraction of the candidate's term weight that the query has."""
    click_overlap: float = 0
    """The fraction of their clicks that go to the same results."""
    association: float = 0
    """The lift of the transitions between them, relative to the lowest that counts by itself."""


NO_RELEVANCE = Relevance()


@dataclass
class Topic:
    """A search's query, with its spelling corrected, and its neighbors among the pool's rows.

    Requests share it, so it is never modified.
    """

    display_text: str
    is_corrected: bool
    words: tuple[str, ...]
    tokens: Tokens
    typed_tokens: Tokens
    """Before any correction or respelling."""
    terms: TopicTerms
    pool_query: str
    """The pool query that it equals or is a variant of, or an empty string."""
    click_overlaps: Mapping[int, float]
    associations: Mapping[int, float]
    artifacts: ReleaseArtifacts
    attributes: QueryAttributes

    @cached_property
    def parts(self) -> Mapping[Tokens, Evidence]:
        """Each shorter run of `tokens`, with the evidence that it is a phrase by itself."""
        return grade_parts(self.tokens, self.display_text, self.artifacts.language_model)

    @cached_property
    def names(self) -> Names:
        """The runs of `words` that name a product or a site. Only related searches read them."""
        return find_names(self.words, self.artifacts)

    def starts_with_name(self, words: tuple[str, ...]) -> bool:
        """Return whether `words` start with one of `names`."""
        return any(words[: len(name)] == name for name in self.names)

    def is_correction(self, words: tuple[str, ...]) -> bool:
        """Return whether the query was misspelled, and `words` are what it meant."""
        return self.is_corrected and words == self.words

    def measure_relevance(
        self, words: tuple[str, ...], pool_index: int, attribute_row: int = ABSENT
    ) -> Relevance:
        """Return the relevance of the query with `words`, whose row in the pool is `pool_index`.

        `attribute_row` is as in `QueryAttributes`.
        """
        overlap = self.click_overlaps.get(pool_index, 0)
        association = self.associations.get(pool_index, 0)
        coverage = candidate_coverage = 0.0
        if self.terms.may_match("".join(words)):
            terms = self.attributes.get_terms(words, attribute_row)
            coverage, candidate_coverage = self.terms.compute_coverages(terms)
        if coverage or overlap or association:
            return Relevance(coverage, candidate_coverage, overlap, association)
        return NO_RELEVANCE


class TopicAnalyzer:
    """Finds the topics of searches with the statistics in `artifacts`, and `attributes`."""

    def __init__(self, artifacts: ReleaseArtifacts, attributes: QueryAttributes) -> None:
        self._analyze_query = cache_text(500)(partial(_analyze_query, artifacts, attributes))

    def analyze_search(self, search: Search | None, corrects_spelling: bool = True) -> Topic:
        """Return the topic of `search`, as typed unless `corrects_spelling`.

        That of None has no terms and no neighbors.
        """
        if search is None:
            return self._analyze_query("", frozenset(), False)
        display_text = text.normalize_display_text(search.query)
        return self._analyze_query(display_text, search.clicked_ids, corrects_spelling)


def _analyze_query(
    artifacts: ReleaseArtifacts,
    attributes: QueryAttributes,
    display_text: str,
    clicked_ids: frozenset[str],
    corrects_spelling: bool,
) -> Topic:
    pool, segmenter = artifacts.pool, artifacts.segmenter
    typed_tokens = split_tokens(display_text, segmenter)
    correction = attributes.correct_query(display_text) if corrects_spelling else None
    display_text = correction or display_text
    query = text.normalize_query(display_text)
    words = segmenter.split_words(query)[:_MAX_TOPIC_WORDS]
    if (entry := pool.get_entry(query)) is None and words:
        row = pool.find_variant_row(words, any_order=True)
        entry = None if row is None else pool.get_entry(pool.get_query(row))
    pool_query = pool.get_query(entry.row) if entry else ""
    # The pool spells `xbox360` as most users do, and so as most other queries do.
    if entry and pool.find_variant_row(words, any_order=False) is not None:
        display_text, words = entry.display_text, entry.words
    # One click is weak evidence, so it counts only where the words say nothing.
    if any(map(artifacts.term_statistics.get_user_count, words)):
        clicked_ids = frozenset()
    if artifacts.products and not (entry or clicked_ids):  # its results stand in for its clicks
        clicked_ids = artifacts.products.sample_matching_ids(words)
    return Topic(
        display_text=display_text,
        is_corrected=correction is not None,
        words=words,
        tokens=split_tokens(display_text, segmenter)[:_MAX_TOPIC_WORDS],
        typed_tokens=typed_tokens,
        terms=TopicTerms(attributes.get_terms(words, ABSENT)),
        pool_query=pool_query,
        click_overlaps=artifacts.click_graph.find_neighbors(pool_query, clicked_ids),
        associations=_find_associations(pool, pool_query) if entry else {},
        artifacts=artifacts,
        attributes=attributes,
    )


def _find_associations(pool: Pool, query: str) -> dict[int, float]:
    """Map the rows that users searched for next to `query` to their `association`."""
    row, lifts = pool.query_index[query], dict[int, float]()
    users, follow_users = pool.counts["users"], pool.counts["follow_users"]
    for is_next, transitions in ((True, pool.next_queries), (False, pool.previous_queries)):
        for other_query, user_count in transitions[query].items():
            if (other_row := pool.query_index.get(other_query, ABSENT)) == ABSENT:
                continue
            first, second = (row, other_row) if is_next else (other_row, row)
            fraction = user_count / users.item(first)
            lift = fraction * pool.totals["users"] / max(follow_users.item(second), user_count)
            is_common = user_count >= _MIN_COMMON_FRACTION * users.item(row)
            lifts.setdefault(other_row, lift / (_MIN_COMMON_LIFT if is_common else _MIN_LIFT))
    return lifts
