"""Replays each example to the full system, its ablations and the baselines."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain, islice

from fmn import text
from fmn.evaluation.audit import SuggestionList
from fmn.evaluation.baselines import Baseline, Baselines, count_suffixes, count_transitions
from fmn.evaluation.examples import EvaluationExample
from fmn.evaluation.metrics import K, RankOutcome, compute_outcome
from fmn.evaluation.replay import ReplayRunner
from fmn.evaluation.segments import list_segments
from fmn.suggest.candidates import HISTORY, Candidate, Suggestion
from fmn.suggest.near_duplicates import compute_signatures
from fmn.suggest.request import Request, Task
from fmn.suggest.suggester import Suggester
from fmn_schemas.evaluation import (
    COMPLETION,
    DISCOVERY,
    LONG_COMPLETION,
    NEXT,
    RELATED,
    RERANKED_QUERY_COUNT,
    SYSTEM_NAME,
)
from fmn_schemas.sessions import LogSummary

RERANKING = "reranking"
COMPLETION_TASKS = (COMPLETION, LONG_COMPLETION)

RankedLists = Mapping[str, Iterable[str]]
TargetMatcher = Callable[[str], bool]


class Ablation(StrEnum):
    """A variant of the system with a part removed. The values are stored in manifests."""

    NETWORK_ALONE = "network alone"
    WITHOUT_MEMORY = "without memory"


def format_retriever_ablation(retriever_name: str) -> str:
    """Return the stored label of the ablation that removes the retriever `retriever_name`.

    These labels are not members of `Ablation`, because the set of retrievers is extensible.
    """
    return f"without {retriever_name}"


@dataclass(slots=True)
class EvaluationRecord:
    """The lists for one request of `task` by `user`, by system label and by ablation label."""

    task: str
    user: str
    system_list: SuggestionList
    systems: Mapping[str, Sequence[str]]
    ablations: Mapping[str, Sequence[str]]
    """An ablation that is absent here gave the same list as the full system."""
    hits: set[str]
    """The queries that count as the target."""
    segments: Sequence[str] = ()
    is_target_retrieved: bool = False

    def compute_outcome(self, queries: Sequence[str]) -> RankOutcome:
        """Return the rank of the first hit in `queries`, which is one of this record's lists."""
        return compute_outcome(self.user, queries, self.hits.__contains__)


def score_all_systems(runner: ReplayRunner) -> Iterator[EvaluationRecord]:
    """Yield the records of the system, its ablations and the baselines on `runner`'s examples."""
    suggester, sessions = runner.create_suggester(), runner.output_directory.sessions
    log = LogSummary.read(sessions)
    baselines = Baselines(
        suggester,
        count_transitions(sessions, runner.sample.list_queries(), log.validation_from),
        count_suffixes(sessions, log.validation_from, log.min_users),
    )
    evaluator = _Evaluator(suggester, baselines)
    for example in runner.iter_examples():
        yield from evaluator.score_example(example)


def score_release(runner: ReplayRunner) -> Iterator[EvaluationRecord]:
    """Yield the records of the full system only, on the examples of `runner`."""
    suggester = runner.create_suggester()
    for example in runner.iter_examples():
        for task_request in _build_task_requests(suggester, example):
            yield task_request.score_system(suggester)


def build_completion_matcher(target: str, suggester: Suggester) -> TargetMatcher:
    """Return a predicate for `target` and its near-duplicates, as `suggester` segments them.

    A list displays only one of several near-duplicates, so any of them counts as a hit.
    """
    split_words = suggester.artifacts.segmenter.split_words
    signatures = compute_signatures(split_words(target))
    return lambda query: not signatures.isdisjoint(compute_signatures(split_words(query)))


@dataclass(frozen=True)
class _TaskRequest:
    """The `request` that `task` makes for `example`, with the query or prefix `input_text`."""

    task: str
    example: EvaluationExample
    input_text: str
    request: Request
    baseline_request: Request
    """Differs from `request` for `NEXT`, whose baselines also use the current query."""
    target: str
    is_target: TargetMatcher

    def score_system(self, suggester: Suggester) -> EvaluationRecord:
        """Record only the list of `suggester`."""
        suggestions = suggester.answer_request(self.request)
        return self.build_record({SYSTEM_NAME: _normalize_suggestions(suggestions)})

    def build_record(
        self, systems: RankedLists, ablations: RankedLists | None = None
    ) -> EvaluationRecord:
        """Record the top `K` of the lists of `systems` and `ablations`."""
        system_lists, ablation_lists = map(self._truncate_lists, (systems, ablations or {}))
        return EvaluationRecord(
            self.task,
            self.example.search.user,
            SuggestionList(
                text.normalize_query(self.input_text),
                () if self.task in COMPLETION_TASKS else self.example.context,
                system_lists[SYSTEM_NAME],
                self.target,
            ),
            system_lists,
            ablation_lists,
            set(
                filter(self.is_target, set(chain(*system_lists.values(), *ablation_lists.values())))
            ),
        )

    def _truncate_lists(self, lists: RankedLists) -> dict[str, list[str]]:
        # The empty search box may offer the current query, which is never the next one.
        skipped_query = self.example.search.normalized_query if self.task == NEXT else ""
        return {
            name: list(islice(filter(skipped_query.__ne__, queries), K))
            for name, queries in lists.items()
        }


def _build_task_requests(
    suggester: Suggester, example: EvaluationExample
) -> Iterator[_TaskRequest]:
    """`RELATED` gets every next query here, since only the audit knows which are on topic."""
    search, builder = example.search, suggester.request_builder
    if example.is_typed:
        target = search.normalized_query
        is_target = build_completion_matcher(target, suggester)
        prefixes = {COMPLETION: example.default_prefix}
        if all(event.normalized_query != target for event in example.history):
            prefixes[LONG_COMPLETION] = example.long_prefix
        for task, prefix in prefixes.items():
            if text.normalize_query(prefix):
                request = builder.build_completion(prefix, example.history, search.time)
                yield _TaskRequest(task, example, prefix, request, request, target, is_target)
    # An audit needs no target, and a shop's sessions rarely have one.
    if not (example.next_query or example.is_first_of_user):
        return
    history, target = [*example.history, search], example.next_query or ""
    request = builder.build_related(search.query, history, search.time)
    related = _TaskRequest(RELATED, example, search.query, request, request, target, target.__eq__)
    yield related
    if target:
        empty_request = builder.build_completion("", history, search.time)
        yield replace(related, task=NEXT, input_text="", request=empty_request)
        if target not in request.history.query_index:
            request = replace(request, novel=True)
            yield replace(related, task=DISCOVERY, request=request, baseline_request=request)


class _Evaluator:
    def __init__(self, suggester: Suggester, baselines: Baselines) -> None:
        self.suggester, self.baselines = suggester, baselines
        self._network_only = suggester.with_ranking("network")
        self._anonymous_lists: dict[tuple[Task, str], list[str]] = {}

    def score_example(self, example: EvaluationExample) -> Iterator[EvaluationRecord]:
        """Yield a record for each task that applies to `example`."""
        suggester = self.suggester
        is_in_pool = example.search.normalized_query in suggester.artifacts.pool.query_index
        segments = list_segments(
            example.position, len(example.history) > example.position, is_in_pool
        )
        for task_request in _build_task_requests(suggester, example):
            request = task_request.request
            if not task_request.target:
                yield task_request.score_system(suggester)
                continue
            candidates, scores = suggester.rank_candidates(request)
            queries = self._select_queries(request, candidates, scores)
            record = task_request.build_record(
                {SYSTEM_NAME: queries, **self._rank_baselines(task_request)},
                self._rank_ablations(task_request, candidates, scores, queries),
            )
            record.segments = segments
            record.is_target_retrieved = any(
                task_request.is_target(candidate.normalized_query) for candidate in candidates
            )
            yield record
            if task_request.task == RELATED:
                yield from self._score_reranking(task_request)

    def _rank_baselines(self, task_request: _TaskRequest) -> RankedLists:
        request = task_request.baseline_request
        if task_request.task in COMPLETION_TASKS:
            return self.baselines.rank_completions(request, task_request.input_text)
        return self.baselines.rank_related(request)

    def _rank_ablations(
        self,
        task_request: _TaskRequest,
        candidates: Sequence[Candidate],
        scores: Sequence[float],
        queries: list[str],
    ) -> RankedLists:
        """Return the list of each ablation, given the full system's list `queries`.

        The candidates that remain without a retriever keep their `scores`. So a list changes only
        if it loses a suggestion, and a retriever that changes no list gets no ablation.
        """
        request, lists = task_request.request, {}
        listed = [candidate for candidate in candidates if candidate.normalized_query in queries]
        for retriever in self.suggester.generator.retrievers:
            if all(_is_retrieved_without(candidate, retriever.name) for candidate in listed):
                continue
            indices = [
                index
                for index, candidate in enumerate(candidates)
                if _is_retrieved_without(candidate, retriever.name)
            ]
            lists[format_retriever_ablation(retriever.name)] = self._select_queries(
                request,
                [candidates[index] for index in indices],
                [scores[index] for index in indices],
            )
        if task_request.task != LONG_COMPLETION:  # its prefixes never repeat, so none is cached
            lists[Ablation.WITHOUT_MEMORY] = self._rank_without_history(task_request)
        if task_request.task not in COMPLETION_TASKS:
            suggestions = self._network_only.answer_request(request)
            lists[Ablation.NETWORK_ALONE] = _normalize_suggestions(suggestions)
        return lists

    def _rank_without_history(self, task_request: _TaskRequest) -> list[str]:
        key = task, input_text = task_request.request.task, task_request.input_text
        if key not in self._anonymous_lists:
            answer = self.suggester.suggest if task is Task.RELATED else self.suggester.complete
            self._anonymous_lists[key] = _normalize_suggestions(answer(input_text))
        return self._anonymous_lists[key]

    def _select_queries(
        self, request: Request, candidates: Sequence[Candidate], scores: Sequence[float]
    ) -> list[str]:
        return _normalize_suggestions(
            self.suggester.filter.select_suggestions(request, candidates, scores)
        )

    def _score_reranking(self, task_request: _TaskRequest) -> Iterator[EvaluationRecord]:
        request, is_target = task_request.request, task_request.is_target
        next_queries = self.baselines.rank_next_queries(request.normalized_query)
        next_queries = next_queries[:RERANKED_QUERY_COUNT]
        if len(next_queries) < RERANKED_QUERY_COUNT or not any(map(is_target, next_queries)):
            return
        candidates = [
            self.suggester.generator.build_candidate(request, query) for query in next_queries
        ]
        for candidate in candidates:  # this protocol keeps them all, but features need the evidence
            self.suggester.eligibility.check_candidate(request, candidate)
        lists: dict[str, list[str]] = {Baseline.COOCCURRENCE: next_queries}
        for name, suggester in (
            (SYSTEM_NAME, self.suggester),
            (Ablation.NETWORK_ALONE, self._network_only),
        ):
            scores = suggester.ranker.score_candidates(request, candidates)
            order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
            lists[name] = [candidates[index].normalized_query for index in order]
        yield replace(task_request, task=RERANKING).build_record(lists)


def _is_retrieved_without(candidate: Candidate, retriever_name: str) -> bool:
    if retriever_name == HISTORY:  # the network's pointer would retrieve the same queries
        return candidate.source != HISTORY or candidate.pool_index >= 0
    return any(name != retriever_name for name in candidate.retriever_names)


def _normalize_suggestions(suggestions: Iterable[Suggestion]) -> list[str]:
    return [text.normalize_query(suggestion.text) for suggestion in suggestions]
