"""Selects the list from the ranked candidates."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.settings.publishing import SuggestSettings
from fmn.suggest.candidates import HISTORY, PINNED, Candidate, Presentation, Suggestion
from fmn.suggest.coincidence import is_coincidence
from fmn.suggest.diversity import DiversityTracker
from fmn.suggest.exploration import Explorer
from fmn.suggest.highlighting import find_highlights, find_shared_word_highlights
from fmn.suggest.merchandising import apply_boosts
from fmn.suggest.near_duplicates import compute_signatures
from fmn.suggest.ordering import order_candidates
from fmn.suggest.rejection import Rejection
from fmn.suggest.request import Request, Task
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.site_rules import SiteRules
from fmn.suggest.trending.scoring import apply_trends

# A related search without strong evidence may take only the first few positions, if those are free.
_MAX_WEAK_RANK = 3
_MIN_COMPOSED_COMPLETION_SCORE = 0.003
# A guess is a composed query with a word sequence that nobody has typed. Its floor is this at the
# first rank, and rises with the square root of the rank. A list of completions has at most one.
_MIN_GUESS_SCORES = {Task.RELATED: 0.003, Task.COMPLETION: 0.04}
# A related search that the user keeps ignoring is listed only below this rank.
_TOP_RANKS = 3
# The floor for the related searches after those. Below it are mostly stray clicks and typos.
_MIN_LATE_SCORE = 0.0002


type Decision = tuple[Candidate, float, Rejection | None]
"""A ranked candidate, its final score, and why it is not listed, if so."""


class CandidateFilter:
    """Selects a list from ranked candidates, under `site_rules` and `settings`."""

    def __init__(
        self, artifacts: ReleaseArtifacts, site_rules: SiteRules, settings: SuggestSettings
    ) -> None:
        self._site_rules, self._segmenter = site_rules, artifacts.segmenter
        self._language_model, self._pool = artifacts.language_model, artifacts.pool
        self._get_category = artifacts.categories.get_category
        self._history_share = settings.history_share
        self._min_score, self._is_calibrated = settings.min_score, settings.ranking == "learned"
        self._explorer = Explorer(artifacts.click_through, settings.exploration)
        self._artifacts, self._products = artifacts, artifacts.products
        self._min_evidence = Evidence[settings.min_evidence.upper()]

    def select_suggestions(
        self, request: Request, candidates: Sequence[Candidate], scores: Sequence[float]
    ) -> list[Suggestion]:
        """Return the list for `request`: its pins, a broader query, and the best `candidates`."""
        leading = self._list_leading_suggestions(request)
        suggestions = leading[: request.k]
        if not candidates:
            return suggestions
        decisions = self._decide_candidates(request, candidates, scores, leading)
        accepted = ((candidate, score) for candidate, score, reason in decisions if reason is None)
        ranked = list(islice(accepted, request.k - len(suggestions)))
        if len(ranked) > 1 and (explored := self._explorer.choose_candidate(request, accepted)):
            ranked[-1] = explored
        for candidate, score in ranked:
            if (shown := candidate.presentation) is None:
                display_text = text.normalize_display_text(candidate.display_text)
                shown = candidate.presentation = self._present_query(
                    request, display_text, candidate.normalized_query, candidate.words
                )
            suggestions.append(shown.build_suggestion(score, candidate.source))
        return suggestions

    def adjust_scores(
        self, request: Request, candidates: Sequence[Candidate], scores: Sequence[float]
    ) -> Sequence[float]:
        """Return the ranker's `scores` of `candidates`, with the trends and boosts of `request`."""
        if self._is_calibrated:
            scores = apply_trends(self._pool, request, candidates, scores)
        return apply_boosts(request, candidates, scores, self._is_calibrated)

    def filter_ranked(
        self, request: Request, candidates: Sequence[Candidate], scores: Sequence[float]
    ) -> Iterator[Decision]:
        """Lazily yield a decision on each of the eligible `candidates`, the best first.

        The learned ranker's `scores` are log probabilities.
        """
        leading = self._list_leading_suggestions(request)
        return self._decide_candidates(request, candidates, scores, leading)

    def _list_leading_suggestions(self, request: Request) -> list[Suggestion]:
        """Return the pins of `request`, and then any query that is offered for a dead end."""
        site_rules = self._site_rules
        sources = dict.fromkeys(site_rules.get_pins(request), PINNED)
        if broader_text := site_rules.find_broader_query(request):
            source = site_rules.get_broader_source(request, broader_text)
            sources[text.normalize_display_text(broader_text)] = source
        return [
            self._present_query(
                request, item, text.normalize_query(item), self._split_words(item)
            ).build_suggestion(1.0, source)
            for item, source in sources.items()
        ]

    def _decide_candidates(
        self,
        request: Request,
        candidates: Sequence[Candidate],
        scores: Sequence[float],
        leading: Sequence[Suggestion],
    ) -> Iterator[Decision]:
        scores = self.adjust_scores(request, candidates, scores)
        is_related, topic = request.task is Task.RELATED, request.topic
        seen_signatures: set[str] = set()
        for suggestion in leading:
            words = self._split_words(suggestion.text)
            seen_signatures.update(compute_signatures(words), _list_synonym_keys(request, words))
        if is_related and not topic.is_corrected:
            seen_signatures |= compute_signatures(topic.words)
        listed_count = attested_count = len(leading)
        diversity = DiversityTracker(topic, self._language_model) if is_related else None
        history_quota = self._get_history_quota(request)
        has_guess_slot = is_related or all(map(attrgetter("is_composed"), candidates))
        ranked = order_candidates(
            request, candidates, scores, self._artifacts if self._is_calibrated else None
        )
        for candidate, raw_score, evidence, is_ignored in ranked:
            score = math.exp(min(raw_score, 0)) if self._is_calibrated else raw_score
            is_in_history = candidate.source == HISTORY
            is_guess = candidate.fluency.unattested_count > 0
            signatures = candidate.signatures + _list_synonym_keys(request, candidate.words)
            reason: Rejection | None
            if self._is_calibrated and score < self._get_min_score(
                request, candidate, listed_count + 1
            ):
                reason = Rejection.LOW_SCORE
            elif is_ignored and listed_count < _TOP_RANKS:
                reason = Rejection.IGNORED
            elif is_related and (
                evidence < self._min_evidence
                or (evidence < Evidence.STRONG and attested_count >= _MAX_WEAK_RANK)
                or (self._products and is_coincidence(self._products, request, candidate))
            ):
                reason = Rejection.WEAK_EVIDENCE
            elif is_guess and not has_guess_slot:
                reason = Rejection.UNATTESTED
            elif is_in_history and not history_quota:
                reason = Rejection.HISTORY_QUOTA
            elif not seen_signatures.isdisjoint(signatures):
                reason = Rejection.NEAR_DUPLICATE
            elif diversity and diversity.is_redundant(candidate):
                reason = Rejection.REDUNDANT
            elif (reason := self._site_rules.check_candidate(request, candidate)) is None:
                listed_count += 1
                attested_count += not is_guess
                seen_signatures.update(signatures)
                history_quota -= is_in_history
                has_guess_slot &= is_related or not is_guess
                if diversity:
                    diversity.add_candidate(candidate)
            yield candidate, score, reason

    def _get_history_quota(self, request: Request) -> int:
        if not self._history_share:
            return 0
        share = 1 if request.task is Task.EMPTY_PREFIX else self._history_share
        return max(int(request.k * share), 1)

    def _get_min_score(self, request: Request, candidate: Candidate, rank: int) -> float:
        if candidate.fluency.unattested_count:
            return max(self._min_score, _MIN_GUESS_SCORES[request.task] * math.sqrt(rank))
        if request.task is Task.RELATED:
            return max(self._min_score, _MIN_LATE_SCORE * (rank > _TOP_RANKS))
        return max(self._min_score, _MIN_COMPOSED_COMPLETION_SCORE) * candidate.is_composed

    def _present_query(
        self, request: Request, display_text: str, query: str, words: Sequence[str]
    ) -> Presentation:
        """`query` and `words` are the normalized form of `display_text`."""
        if request.task is Task.RELATED:
            highlights = find_shared_word_highlights(request.query_words, display_text, words)
        else:
            highlights = find_highlights(request.prefix, display_text, words)
        return Presentation(display_text, highlights, self._get_category(query, request.scope))

    def _split_words(self, display_text: str) -> tuple[str, ...]:
        return self._segmenter.split_words(text.normalize_query(display_text))


def _list_synonym_keys(request: Request, words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a further signature of `words` that ignores synonyms, if the rules have any."""
    if not request.rules.index.tables.synonym:
        return ()
    return (f"={request.rules.canonicalize_query(text.join_words(words))}",)
