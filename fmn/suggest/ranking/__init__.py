"""Scores candidates with the strategy that the task and `suggest.ranking` select."""

import math
from collections.abc import Mapping, Sequence
from operator import add

from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.candidates import Candidate, Slate
from fmn.suggest.features import FeatureExtractor
from fmn.suggest.ranking.heuristics import HeuristicStrategy
from fmn.suggest.ranking.learned import LearnedRanker, get_ranker_name
from fmn.suggest.request import Request
from fmn.typing import FloatArray


class CandidateRanker:
    """Scores with `heuristic` if there is one, and otherwise with one of `learned_rankers`."""

    def __init__(
        self,
        artifacts: ReleaseArtifacts,
        learned_rankers: Mapping[str, LearnedRanker],
        heuristic: HeuristicStrategy | None,
    ) -> None:
        self._artifacts, self.learned_rankers = artifacts, learned_rankers
        self._heuristic = heuristic
        self._extractors = {
            name: FeatureExtractor(artifacts, ranker.feature_names)
            for name, ranker in learned_rankers.items()
        }

    def compute_features(self, request: Request, candidates: Sequence[Candidate]) -> FloatArray:
        """Return what the learned ranker reads of one or more `candidates`: [C, FEATURE_NAMES]."""
        extractor = self._extractors[get_ranker_name(request)]
        return extractor.compute_features(request, Slate(candidates))

    def score_candidates(self, request: Request, candidates: Sequence[Candidate]) -> list[float]:
        """Return the log probability that each of `candidates` is the user's next search.

        A heuristic's scores are returned as they are, with the match scores added.
        """
        if not candidates:
            return []
        match_scores = [candidate.match_score for candidate in candidates]
        if self._heuristic:
            scores = self._heuristic.compute_scores(self._artifacts, request, Slate(candidates))
            return list(map(add, scores.tolist(), match_scores, strict=True))
        ranker = self.learned_rankers[get_ranker_name(request)]
        logits = ranker.predict_scores(self.compute_features(request, candidates))
        logits = list(map(add, logits, match_scores, strict=True))
        top = max(*logits, ranker.null_score)
        total = sum([math.exp(logit - top) for logit in (*logits, ranker.null_score)])
        log_total = top + math.log(total)
        return [logit - log_total for logit in logits]
