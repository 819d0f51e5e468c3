"""Features of one candidate: its length, and the evidence that eligibility collected."""

from math import log, log1p
from operator import attrgetter

from fmn.index.mmap_table import ABSENT
from fmn.suggest.candidates import Candidate
from fmn.suggest.features.declaration import CandidateGroup, Feature
from fmn.suggest.request import Request

_MAX_SUPPORT = 1000


def _compute_log_clicks(request: Request, candidate: Candidate) -> float:
    if candidate.history_index == ABSENT:
        return 0
    results = request.history.get_last_event(candidate.history_index).results
    return log1p(sum([result.clicked for result in results]))


GROUP = CandidateGroup[Request](
    "The candidate",
    attrgetter("request"),
    [
        Feature(
            "length", "Log count of its characters.", lambda _, c: log(len(c.normalized_query))
        ),
        Feature(
            "equals_prefix",
            "Whether it adds nothing to the prefix.",
            lambda request, c: len(c.normalized_query) <= len(request.prefix.normalized),
        ),
        Feature(
            "typed_share",
            "Fraction of its characters that the prefix covers.",
            lambda request, c: len(request.prefix.normalized) / (len(c.normalized_query) + 1),
        ),
        Feature(
            "own_clicks",
            "Log count of the results clicked in the user's last search for it.",
            _compute_log_clicks,
        ),
        Feature(
            "query_coverage",
            "Fraction of the query's term weight that it has.",
            lambda _, c: c.relevance.query_coverage,
        ),
        Feature(
            "candidate_coverage",
            "Fraction of its term weight that the query has.",
            lambda _, c: c.relevance.candidate_coverage,
        ),
        Feature(
            "click_overlap",
            "Fraction of its clicks and the query's that go to the same results.",
            lambda _, c: c.relevance.click_overlap,
        ),
        Feature(
            "session_candidate_coverage",
            "`candidate_coverage` for the closer of the session's two earlier queries.",
            lambda _, c: c.session_relevance.candidate_coverage,
        ),
        Feature(
            "weak_evidence",
            "Whether the evidence that it is on topic and complete is weak.",
            lambda _, c: c.has_weak_evidence,
        ),
        Feature(
            "is_correction",
            "Whether it corrects the query's spelling.",
            lambda request, c: request.topic.is_correction(c.words),
        ),
        Feature(
            "start_probability",
            "Log probability that a query starts where it does.",
            lambda _, c: log(c.fluency.start_probability),
        ),
        Feature(
            "end_probability",
            "Log probability that a query ends where it does.",
            lambda _, c: log(c.fluency.end_probability),
        ),
        Feature(
            "unattested",
            "Count of its word sequences that neither this user nor enough others typed.",
            lambda _, c: c.fluency.unattested_count,
        ),
        Feature(
            "phrase_users",
            "If it is composed, log count of the users of its rarest new word sequence.",
            lambda _, c: log1p(min(c.fluency.support, _MAX_SUPPORT)) if c.is_composed else 0,
        ),
        Feature(
            "suffix_probability",
            "For a composed completion, log probability of its last words, given those before.",
            lambda _, c: c.fluency.suffix_score,
        ),
        Feature(
            "own_phrase",
            "For a composed completion, log count of the user's queries with its last two words.",
            lambda _, c: log1p(c.fluency.own_count),
        ),
    ],
)
