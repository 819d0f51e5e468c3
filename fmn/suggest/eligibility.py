"""The rules that keep a candidate out of a list at any rank: they apply before ranking."""

from fmn.index.mmap_table import ABSENT
from fmn.release.artifacts import ReleaseArtifacts
from fmn.settings.publishing import SuggestSettings
from fmn.suggest.candidates import Candidate
from fmn.suggest.fluency import Fluency, FluencyModel
from fmn.suggest.matching import NO_MATCH
from fmn.suggest.query_attributes import QueryAttributes
from fmn.suggest.rejection import Rejection
from fmn.suggest.request import Request, Task
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.scoping import ScopeRules
from fmn.suggest.topic_evidence import grade_topic_evidence
from fmn.text.phrases import split_tokens

# The lowest probability that a query starts or ends where a candidate does.
_MIN_TYPED_BOUNDARY, _MIN_COMPOSED_BOUNDARY = 0.06, 0.12
# A query that ends in a word which this few of its users end with is mostly an abbreviation.
_MIN_LAST_WORD_END_FRACTION = 0.1
# The fraction of a word's users who type it alone: the least for a related search, and for a name.
_MIN_STANDALONE_FRACTION, _NAME_STANDALONE_FRACTION = 0.12, 0.35
# Faint evidence gets at best one of the first three ranks, if none with strong evidence is left.
_SUFFICIENT_STRONG_COUNT = 10
_ASSUMED_USERS = 2  # of a query below the privacy threshold


class EligibilityRules:
    """Judges candidates with `artifacts` and `attributes`, and records the evidence in them.

    Related searches need evidence only if `settings` select the learned ranking.
    """

    def __init__(
        self, artifacts: ReleaseArtifacts, attributes: QueryAttributes, settings: SuggestSettings
    ) -> None:
        self._pool, self._get_form = artifacts.pool, attributes.get_form
        self._fluency_model = FluencyModel(artifacts)
        self._requires_topic = settings.ranking == "learned"
        self._min_evidence = Evidence[settings.min_evidence.upper()]
        self._scope_rules, self._segmenter = ScopeRules(artifacts), artifacts.segmenter
        self._get_counts = artifacts.language_model.get_counts

    def select_candidates(self, request: Request, candidates: list[Candidate]) -> list[Candidate]:
        """Return the `candidates` that pass `check_candidate`, and could reach the list."""
        on_topic = [
            candidate
            for candidate in candidates
            if not (
                self._check_request(request, candidate) or self._check_topic(request, candidate)
            )
        ]
        if request.task is Task.RELATED:
            strong_count = sum([not candidate.has_weak_evidence for candidate in on_topic])
            if strong_count >= _SUFFICIENT_STRONG_COUNT:
                on_topic = [c for c in on_topic if c.evidence > Evidence.FAINT]
        return [candidate for candidate in on_topic if not self._check_form(request, candidate)]

    def check_candidate(self, request: Request, candidate: Candidate) -> Rejection | None:
        """Return why `candidate` cannot answer `request`, if so."""
        return (
            self._check_request(request, candidate)
            or self._check_topic(request, candidate)
            or self._check_form(request, candidate)
        )

    def _check_request(self, request: Request, candidate: Candidate) -> Rejection | None:
        query, scope = candidate.normalized_query, request.scope_pool
        if request.has_zero_results(self._pool, query):
            return Rejection.ZERO_RESULTS
        if request.is_excluded(query):
            return Rejection.NOT_NOVEL
        if scope and not self._scope_rules.admits_candidate(request, candidate):
            return Rejection.OUT_OF_SCOPE
        if not candidate.words:
            return Rejection.NO_WORDS
        if query == request.normalized_query and request.task is not Task.COMPLETION:
            return Rejection.CURRENT_QUERY
        return Rejection.PREFIX_MISMATCH if candidate.match_score == NO_MATCH else None

    def _check_topic(self, request: Request, candidate: Candidate) -> Rejection | None:
        if not request.normalized_query and request.task is not Task.RELATED:
            return None
        words, pool_index, row = candidate.words, candidate.pool_index, candidate.attribute_row
        candidate.relevance = request.topic.measure_relevance(words, pool_index, row)
        for topic in request.earlier_topics:
            relevance = topic.measure_relevance(words, pool_index, row)
            candidate.session_relevance = max(candidate.session_relevance, relevance)
        if request.task is not Task.RELATED or not self._requires_topic:
            return None
        candidate.evidence = grade_topic_evidence(request, candidate)
        return None if candidate.evidence else Rejection.OFF_TOPIC

    def _check_form(self, request: Request, candidate: Candidate) -> Rejection | None:
        display_text, is_related = candidate.display_text, request.task is Task.RELATED
        grade: Evidence | None = Evidence.STRONG
        if is_related and self._requires_topic:
            if (grade := self._grade_form(request, candidate)) is not None:
                candidate.evidence = min(candidate.evidence, grade)
            if not candidate.evidence:
                return Rejection.FRAGMENT
            if (
                not request.novel
                and candidate.is_composed
                and candidate.evidence < self._min_evidence
            ):
                return Rejection.WEAK_EVIDENCE  # no score would raise its grade
        form = self._get_form(display_text, candidate.words, candidate.attribute_row)
        if candidate.is_composed:
            fluency = self._fluency_model.measure_composed(request, display_text, form)
            min_boundary, checks_start = _MIN_COMPOSED_BOUNDARY, True
        else:
            fluency = Fluency(form.start_probability, form.end_probability)
            min_boundary, checks_start = _MIN_TYPED_BOUNDARY, is_related
        candidate.fluency, candidate.signatures = fluency, form.signatures
        if grade is None and fluency.unattested_count:
            candidate.evidence = min(candidate.evidence, Evidence.WEAK)
        if form.is_campaign_code:
            return Rejection.CAMPAIGN_CODE
        if not is_related and self._is_habit(request, candidate):
            return None
        if fluency.end_probability < min_boundary or (
            fluency.start_probability < min_boundary and checks_start
        ):
            return Rejection.FRAGMENT
        # Only the user's own words may form a sequence that too few users typed. So nothing that
        # the decoder has memorized of a private query can be listed.
        if is_related and fluency.unattested_count and fluency.borrows_words:
            return Rejection.UNATTESTED
        if (correction := form.correction) is None:
            return None
        scope = request.scope_pool
        is_intended = scope and scope.is_local_spelling(display_text, correction)
        return None if is_intended else Rejection.MISSPELLED

    def _grade_form(self, request: Request, candidate: Candidate) -> Evidence | None:
        """Grade the evidence that the related search `candidate` is a whole phrase.

        None means that it depends on whether its word sequences are attested.
        """
        if candidate.history_index != ABSENT or request.topic.is_correction(candidate.words):
            return Evidence.STRONG
        if candidate.normalized_query.isdigit():  # a product's number tells a customer nothing
            return Evidence.NONE
        tokens = split_tokens(candidate.display_text, self._segmenter)
        if len(tokens) == 1 and (
            (users := self._pool.get_user_count(candidate.normalized_query))
            or candidate.is_composed
        ):
            word_users = self._get_counts(tokens).users
            # It is too general, or half of a name.
            if max(users, _ASSUMED_USERS) < _MIN_STANDALONE_FRACTION * word_users:
                return Evidence.NONE
            if users > _NAME_STANDALONE_FRACTION * word_users:
                return Evidence.STRONG
        if candidate.words in request.topic.names:
            return Evidence.STRONG
        if not (candidate.relevance.click_overlap or candidate.relevance.association):
            for topic in (request.topic, *request.earlier_topics):
                if (grade := topic.parts.get(tokens)) is not None:
                    # A part that users typed as a whole query is a phrase, if perhaps another one.
                    return Evidence(min(grade + (not candidate.is_composed), Evidence.STRONG))
        counts = self._get_counts(tokens[-1:])
        if counts.end_users < _MIN_LAST_WORD_END_FRACTION * counts.users:
            return Evidence.FAINT
        return None

    def _is_habit(self, request: Request, candidate: Candidate) -> bool:
        """A query that the user keeps returning to is what they mean, unless others correct it."""
        if candidate.history_index == ABSENT or request.history.counts[candidate.history_index] < 2:
            return False
        alias = self._pool.get_alias(candidate.normalized_query)
        return not (alias and alias.is_correction)
