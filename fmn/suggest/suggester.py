"""The facade over the one inference path, which serving, evaluation and fitting all call."""

from collections.abc import Iterable, Sequence
from copy import copy
from datetime import datetime
from pathlib import Path
from typing import Self

from fmn.events.search import UserEvents
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.loader import Release, open_release
from fmn.release.ranker_weights import RankerWeights
from fmn.safety.policy import Policy
from fmn.safety.query_validation import MAX_QUERY_LENGTH
from fmn.safety.rules import RuleIndex
from fmn.settings import Settings, load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.anonymous_cache import AnonymousRankingCache
from fmn.suggest.candidates import Candidate, SuggestionList
from fmn.suggest.eligibility import EligibilityRules
from fmn.suggest.features import list_unused_features
from fmn.suggest.features.declaration import RANKER_NAMES
from fmn.suggest.filtering import CandidateFilter
from fmn.suggest.matching import EXACT_MATCH
from fmn.suggest.merchandising import add_synonym_candidates
from fmn.suggest.query_attributes import QueryAttributes
from fmn.suggest.ranking import CandidateRanker
from fmn.suggest.ranking.heuristics import HEURISTIC_STRATEGIES
from fmn.suggest.ranking.learned import LearnedRanker
from fmn.suggest.request import Request, Task
from fmn.suggest.request.builder import RequestBuilder
from fmn.suggest.retrieval import CandidateGenerator, create_retrievers
from fmn.suggest.retrieval.prefix import PrefixRetriever
from fmn.suggest.scoping import ScopeRules
from fmn.suggest.site_rules import SiteRules
from fmn.suggest.stored_prefixes import Ranking, StoredPrefixes


class Suggester:
    """Answers from the artifacts in `directory`, under the operator's `policy`. Thread-safe.

    It stores no history: each call is given the user's events, oldest first. The time of a request
    defaults to `log_end`, or to the user's last event if that is later.
    """

    release: Release

    def __init__(
        self, directory: Path, policy: Policy, settings: Settings, log_end: datetime
    ) -> None:
        self.settings, self._directory = settings, directory
        self.artifacts = artifacts = ReleaseArtifacts(directory, settings.index)
        self.attributes = attributes = QueryAttributes(artifacts, directory)
        self.request_builder = RequestBuilder(artifacts, attributes, policy, settings, log_end)
        self.site_rules, self._scope_rules = SiteRules(artifacts, policy), ScopeRules(artifacts)
        self._learned_rankers = {
            name: LearnedRanker(
                RankerWeights.read(directory, name).drop_features(list_unused_features(name))
            )
            for name in RANKER_NAMES
        }
        self._select_strategy()

    @classmethod
    def open(
        cls,
        output_directory: OutputLayout,
        config: Path | None = None,
        assignments: Iterable[str] = (),
        name: str | None = None,
    ) -> Self:
        """Open the release `name` or the active one. `config` and `assignments` override it."""
        release = open_release(output_directory, name)
        settings = load_settings(config, assignments, base=release.manifest.settings)
        policy = Policy(output_directory.local_directory, settings.safety)
        suggester = cls(release.path, policy, settings, release.manifest.log.last_time)
        suggester.release = release
        return suggester

    def suggest(
        self,
        query: str,
        history: UserEvents = (),
        at: datetime | None = None,
        k: int = 10,
        novel: bool = False,
        scope: str | None = None,
    ) -> SuggestionList:
        """Return at most `k` searches related to `query`; with `novel`, none from `history`.

        With a `scope`, the list holds only what belongs to that scope. An unknown one raises
        `UnknownScopeError`.
        """
        if len(query) > MAX_QUERY_LENGTH:
            return SuggestionList()
        request = self.request_builder.build_related(query, history, at, k, novel, scope)
        return self.answer_request(request)

    def complete(
        self,
        prefix: str,
        history: UserEvents = (),
        at: datetime | None = None,
        k: int = 10,
        scope: str | None = None,
    ) -> SuggestionList:
        """Return at most `k` completions of `prefix` in `scope`, given `history` as of `at`."""
        if len(prefix) > MAX_QUERY_LENGTH:
            return SuggestionList()
        request = self.request_builder.build_completion(prefix, history, at, k, scope)
        return self.answer_request(request)

    def list_scopes(self) -> dict[str, int]:
        """Map each scope that a request may name to the number of queries in its pool."""
        scopes, extra_names = self.artifacts.scopes, self.settings.suggest.extra_scopes
        names = sorted({*scopes.names, *extra_names})
        return {name: len(scopes.get_pool(name, extra_names).rows) for name in names}

    def answer_request(self, request: Request) -> SuggestionList:
        """Retrieve, rank and filter the candidates of `request`."""
        candidates, scores = self._anonymous_cache.get_ranking(request, self.rank_candidates)
        suggestions = self.filter.select_suggestions(request, candidates, scores)
        return SuggestionList(suggestions, self._find_correction(request, candidates))

    def retrieve_candidates(self, request: Request) -> list[Candidate]:
        """Return the candidates that are eligible for `request`, or for a synonym of its input."""
        topic_analyzer = self.request_builder.topic_analyzer
        return add_synonym_candidates(request, topic_analyzer, self._retrieve_eligible)

    def with_rules(self, index: RuleIndex) -> Self:
        """Return a Suggester that shares this one's artifacts, with `index` as its rules file."""
        variant = copy(self)
        variant.request_builder = copy(self.request_builder)
        variant.request_builder.draft_rules = index
        return variant

    def with_ranking(self, ranking: str) -> Self:
        """Return a Suggester that shares this one's artifacts, with another `suggest.ranking`."""
        variant = copy(self)
        suggest_settings = self.settings.suggest.model_copy(update={"ranking": ranking})
        variant.settings = self.settings.model_copy(update={"suggest": suggest_settings})
        variant._select_strategy()
        return variant

    def rank_candidates(self, request: Request) -> Ranking:
        """Return the result of `retrieve_candidates` for `request`, with the ranker's scores."""
        candidates = self.retrieve_candidates(request)
        return candidates, self.ranker.score_candidates(request, candidates)

    def _retrieve_eligible(self, request: Request) -> list[Candidate]:
        candidates = self.generator.generate_candidates(request)
        return self.eligibility.select_candidates(request, candidates)

    def _select_strategy(self) -> None:
        artifacts, settings = self.artifacts, self.settings.suggest
        heuristic = HEURISTIC_STRATEGIES.get(settings.ranking)
        self.stored_prefixes = stored = StoredPrefixes(self._directory, settings)
        self.prefix_retriever = PrefixRetriever(artifacts, stored)
        retrievers = [
            retriever
            for retriever in create_retrievers(artifacts, settings, self.prefix_retriever)
            if heuristic is None or retriever.name in heuristic.retriever_names
        ]
        self.generator = CandidateGenerator(artifacts, retrievers)
        self._anonymous_cache = AnonymousRankingCache(retrievers, stored)
        self.eligibility = EligibilityRules(artifacts, self.attributes, settings)
        self.ranker = CandidateRanker(artifacts, self._learned_rankers, heuristic)
        self.filter = CandidateFilter(artifacts, self.site_rules, settings)

    def _find_correction(self, request: Request, candidates: Sequence[Candidate]) -> str | None:
        """Return what the input of `request` misspells, if that may be shown."""
        correction = None
        if request.task is Task.RELATED and request.topic.is_corrected:
            correction = request.topic.display_text
        # A prefix that a query starts with is only unfinished, and a synonym is no typo.
        elif (
            request.task is Task.COMPLETION
            and all(c.match_score != EXACT_MATCH for c in candidates)
            and not request.rules.list_rewrites(request.normalized_input)
        ):
            correction = self.attributes.correct_query(request.prefix.display_text)
        if correction:
            input_text = request.prefix.display_text or request.normalized_query
            correction = self._scope_rules.localize_correction(request, input_text, correction)
        is_displayable = correction and self.site_rules.is_displayable(correction, request.rules)
        return correction if is_displayable else None
