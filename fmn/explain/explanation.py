"""Runs one request through the Suggester step by step, and reports the result of each step."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import BaseModel

from fmn import text
from fmn.events.event import Event
from fmn.explain.regression_case import RegressionCase
from fmn.explain.rule_preview import list_matching_rules
from fmn.safety.query_validation import get_rejection_reason
from fmn.suggest.candidates import CATALOGUE, Candidate, Suggestion
from fmn.suggest.features import FEATURE_NAMES
from fmn.suggest.rejection import Rejection
from fmn.suggest.request import Request
from fmn.suggest.suggester import Suggester

_MAIN_FEATURES = ("network", "followers", "users", "own_weeks", "query_coverage", "click_overlap")


class ExplainedSlot(BaseModel):
    """One memory slot, with the attention `weight` that the network gave it."""

    weight: float
    kind: str
    signal: float
    query: str
    action: str


class ExplainedSuggestion(BaseModel):
    """One entry of the list, with the retrievers that found it and its features."""

    text: str
    score: float
    source: str
    category: str | None = None
    scope_users: int | None = None
    """In a scoped list, the distinct users who typed it in that scope."""
    found_by: list[str] = []
    rules: list[str] = []
    """The names of the operator's rules that apply to it."""
    recent_users: int = 0
    """How many people's recent searches make it a live trend."""
    in_stock_by: str | None = None
    """With a catalogue, whether its `words`, its `clicks` or a `synonym` lead to stock."""
    features: dict[str, float] = {}

    @property
    def main_features(self) -> dict[str, float | None]:
        return {name: self.features.get(name) for name in _MAIN_FEATURES}


class Explanation(BaseModel):
    """What `fmn explain` prints."""

    release: str
    ranking: str
    at: datetime
    scope: str | None = None
    is_dead_end: bool = False
    """With a catalogue, whether the query finds nothing in stock."""
    broader_query: str | None = None
    """What is offered in place of a dead end."""
    memory: list[ExplainedSlot]
    suggestions: list[ExplainedSuggestion]
    verdicts: dict[str, str]
    """The outcome of each traced, expected or forbidden query."""
    failures: list[str]
    """The expectations that were not met."""


def explain_request(
    suggester: Suggester,
    case: RegressionCase,
    history: Sequence[Event] = (),
    request_time: datetime | None = None,
    traced_queries: Sequence[str] = (),
) -> Explanation:
    """Explain the request of `case`, whose searches are added to a real user's `history`.

    `suggester` answers it at `request_time`. All `traced_queries` get a verdict, listed or not.
    """
    builder = suggester.request_builder
    resolved_time = builder.resolve_time(request_time, history)
    events = sorted([*history, *case.build_history(resolved_time)], key=lambda event: event.time)
    if case.prefix is not None:
        request = builder.build_completion(case.prefix, events, request_time, case.k, case.scope)
    else:
        query = case.searches[-1].query if case.query is None else case.query
        request = builder.build_related(query, events, request_time, case.k, case.novel, case.scope)
    candidates = suggester.retrieve_candidates(request)
    suggestions = suggester.answer_request(request)
    ranks = {
        text.normalize_query(suggestion.text): rank
        for rank, suggestion in enumerate(suggestions, 1)
    }
    verdicts = {
        query: f"it is shown at rank {rank}"
        if (rank := ranks.get(text.normalize_query(query)))
        else _explain_absence(suggester, request, candidates, text.normalize_query(query))
        for query in (*traced_queries, *case.expect, *case.forbid)
    }
    for query in verdicts:
        if rule_names := list_matching_rules(suggester, request, query):
            verdicts[query] += f" (rules: {', '.join(rule_names)})"
        if user_count := _count_recent_users(request, query):
            verdicts[query] += f" (trending with {user_count:,} users)"
    missing_queries = [query for query in case.expect if text.normalize_query(query) not in ranks]
    forbidden_queries = [query for query in case.forbid if text.normalize_query(query) in ranks]
    return Explanation(
        release=suggester.release.name,
        ranking=suggester.settings.suggest.ranking,
        at=resolved_time,
        scope=request.scope,
        is_dead_end=suggester.site_rules.is_dead_end(request),
        broader_query=suggester.site_rules.find_broader_query(request),
        memory=[
            ExplainedSlot(**item._asdict() | {"kind": item.kind.name.lower()}, weight=weight)
            for item, weight in zip(
                request.network.memory, request.network.encoding.attention, strict=True
            )
        ],
        suggestions=_add_features(suggester, request, candidates, suggestions),
        verdicts=verdicts,
        failures=[f"'{query}' is expected, but {verdicts[query]}" for query in missing_queries]
        + [f"'{query}' is forbidden, but {verdicts[query]}" for query in forbidden_queries],
    )


def check_regression_cases(suggester: Suggester, cases: Mapping[str, RegressionCase]) -> list[str]:
    """Return a message for each expectation of the named `cases` that `suggester` fails."""
    return [
        f"{name}: {failure}"
        for name, case in cases.items()
        for failure in explain_request(suggester, case).failures
    ]


def _add_features(
    suggester: Suggester,
    request: Request,
    candidates: Sequence[Candidate],
    suggestions: Sequence[Suggestion],
) -> list[ExplainedSuggestion]:
    details_by_query, scope = dict[str, dict[str, object]](), request.scope_pool
    if candidates:
        rows = suggester.ranker.compute_features(request, candidates).tolist()
        for candidate, row in zip(candidates, rows, strict=True):
            details_by_query[candidate.normalized_query] = {
                "found_by": candidate.retriever_names,
                "features": dict(zip(FEATURE_NAMES, row, strict=True)),
            }
            if scope and candidate.source != CATALOGUE:
                query = candidate.normalized_query
                details_by_query[query]["scope_users"] = scope.get_user_count(query)
    return [
        ExplainedSuggestion.model_validate(
            vars(suggestion)
            | {"recent_users": _count_recent_users(request, suggestion.text)}
            | {"in_stock_by": _find_stock_evidence(suggester, request, suggestion.text)}
            | {"rules": list_matching_rules(suggester, request, suggestion.text)}
            | details_by_query.get(text.normalize_query(suggestion.text), {})
        )
        for suggestion in suggestions
    ]


def _find_stock_evidence(suggester: Suggester, request: Request, display_text: str) -> str | None:
    query = text.normalize_query(display_text)
    return suggester.site_rules.find_stock_evidence(
        query, request.rules, request.get_clicked_ids(query)
    )


def _count_recent_users(request: Request, display_text: str) -> int:
    trend = request.trends and request.trends.get_trend(text.normalize_query(display_text))
    return len(trend.count.voters) if trend else 0


def _explain_absence(
    suggester: Suggester, request: Request, candidates: Sequence[Candidate], normalized_query: str
) -> str:
    traced_candidate = suggester.generator.build_candidate(request, normalized_query)
    is_retrieved = any(candidate.normalized_query == normalized_query for candidate in candidates)
    is_dead_end = not _find_stock_evidence(suggester, request, normalized_query)
    if is_dead_end and suggester.artifacts.products:
        return Rejection.NOT_IN_STOCK.value
    if not is_retrieved:
        if reason := suggester.eligibility.check_candidate(request, traced_candidate):
            return describe_rejection(suggester, request, traced_candidate, reason)
        if traced_candidate.is_composed:
            return "too few users typed it, this user did not, and it was not composed"
        candidates = [*candidates, traced_candidate]
    scores, rank = suggester.ranker.score_candidates(request, candidates), 1
    for candidate, score, reason in suggester.filter.filter_ranked(request, candidates, scores):
        if candidate.normalized_query != normalized_query:
            rank += reason is None
        elif reason:
            return describe_rejection(suggester, request, candidate, reason)
        else:
            verdict = f"its score of {score:.3g} puts it at rank {rank}"
            return verdict if is_retrieved else f"no source proposed it; {verdict}"
    raise AssertionError("filter_ranked yields a decision on every candidate.")


def describe_rejection(
    suggester: Suggester, request: Request, candidate: Candidate, reason: Rejection
) -> str:
    """Return the `reason` for which `suggester` rejects `candidate` for `request`, in words."""
    return reason.value.format(
        correction=suggester.attributes.correct_query(candidate.display_text),
        blocklist=suggester.site_rules.policy.find_blocklist(candidate.display_text, request.rules),
        scope=request.scope,
        reason=get_rejection_reason(candidate.display_text),
    )
