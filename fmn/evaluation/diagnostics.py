"""Detects common failure modes of a run, each by a measure, a limit and a recommendation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import combinations, pairwise
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.evaluation.examples import EvaluationExample, sample_examples
from fmn.evaluation.segments import Segment
from fmn.model.metadata import Training
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn.suggest.request import Request
from fmn.suggest.suggester import Suggester
from fmn.typing import FloatArray
from fmn_schemas.evaluation import DISCOVERY, SYSTEM_NAME, Diagnosis, Evaluation
from fmn_schemas.index import IndexSummary
from fmn_schemas.sessions import LogSummary
from fmn_schemas.table import TIMESTAMP_TYPE
from fmn_schemas.triples import TRAIN

_SAMPLE_SEARCH_COUNT, _SAMPLE_LIST_COUNT = 2000, 100
_MIN_SLOT_COUNT, _MIN_WORD_COUNT, _MIN_LIST_COUNT = 4, 100, 20


class FailureMode(StrEnum):
    """What a diagnosis detects. The values are stored in manifests as `Diagnosis.failure`."""

    TIME_LEAKAGE = "Time leakage between splits"
    EMBEDDING_COLLAPSE = "Collapse on hard negatives"
    UNIFORM_ATTENTION = "Near-uniform attention"
    IDENTICAL_LISTS = "The same list for everyone"
    DOMINANT_QUERY = "One query in most related lists"
    UNSTABLE_LOSS = "Unstable loss"
    COLD_START = "New users far worse than returning ones"
    LOW_INDEX_RECALL = "Low index recall"
    VOCABULARY_DRIFT = "Drift between the training log and recent traffic"


def run_diagnostics(
    suggester: Suggester,
    output_directory: OutputLayout,
    evaluation: Evaluation,
    index: IndexSummary,
) -> list[Diagnosis]:
    """Return a diagnosis for each `FailureMode` of the run in `output_directory`.

    `suggester` must be built from the training slice only. `evaluation` and `index` describe the
    new release.
    """
    log, settings = LogSummary.read(output_directory.sessions), suggester.settings
    training_examples = list(
        sample_examples(
            output_directory.sessions,
            log.first_time,
            log.validation_from,
            _SAMPLE_SEARCH_COUNT,
            settings,
        )
    )
    test_examples = list(
        sample_examples(
            output_directory.sessions, log.test_from, None, _SAMPLE_SEARCH_COUNT, settings
        )
    )
    user_examples = list({example.search.user: example for example in test_examples}.values())[
        :_SAMPLE_LIST_COUNT
    ]
    requests = [
        suggester.request_builder.build_related(
            example.search.query, [*example.history, example.search], example.search.time
        )
        for example in user_examples
    ]
    lists = [[item.text for item in suggester.answer_request(request)] for request in requests]
    return [
        check_time_leakage(output_directory.triples, log),
        check_embedding_collapse(suggester.artifacts.pool.vectors),
        check_attention_entropy(list(map(_select_full_signal_attention, requests))),
        check_list_overlap(lists),
        check_dominant_query(
            {
                request.normalized_query: texts
                for request, texts in zip(requests, lists, strict=True)
            }
        ),
        check_loss_stability(Training.read(output_directory.model)),
        check_cold_start(evaluation),
        check_index_recall(index, settings.index.min_recall),
        check_vocabulary_drift(
            _get_word_user_counts(suggester, training_examples),
            _get_word_user_counts(suggester, test_examples),
            log.min_users,
        ),
    ]


def check_time_leakage(triples: StoragePath, log: LogSummary) -> Diagnosis:
    """Measure the fraction of training `triples` at or after `log.validation_from`."""
    leaked_fraction = None
    # User-supplied triples may have a missing or unparsable `time` column.
    with suppress(OSError, pa.ArrowException):
        dataset, time = (
            open_dataset(triples / f"split={TRAIN}"),
            pc.field("time").cast(TIMESTAMP_TYPE, safe=False),
        )
        if timestamped_count := dataset.count_rows(filter=time.is_valid()):
            leaked_fraction = (
                dataset.count_rows(filter=time >= log.validation_from) / timestamped_count
            )
    return Diagnosis(
        failure=FailureMode.TIME_LEAKAGE,
        measure="Share of training examples from the validation slice or later",
        value=leaked_fraction,
        limit=0,
        recommendation=(
            "Run jobs/build_triples.py on these sessions, or split your own triples at the same "
            "times, and train again. Until then the figures are too good."
        ),
    )


def check_embedding_collapse(vectors: FloatArray) -> Diagnosis:
    """Measure the mean pairwise cosine of a sample of `vectors`, of shape (queries, dimension)."""
    sampled_vectors = vectors[:: max(1, len(vectors) // 1000)]
    unit_vectors = sampled_vectors / np.linalg.norm(sampled_vectors, axis=1, keepdims=True).clip(
        min=1e-9
    )
    cosines = (unit_vectors @ unit_vectors.T)[np.triu_indices(len(unit_vectors), 1)]
    return Diagnosis(
        failure=FailureMode.EMBEDDING_COLLAPSE,
        measure="Mean cosine between the vectors of different queries",
        value=float(cosines.mean()) if len(cosines) else None,
        limit=0.9,
        recommendation=(
            "The network gives every query one vector, since it cannot tell positives from "
            "negatives. Lower triples.hard_negatives or train.learning_rate, or use the softmax "
            "loss."
        ),
    )


def _select_full_signal_attention(request: Request) -> FloatArray:
    """Return the attention among the slots with a signal of ±1. Weaker ones get less by design."""
    weights = request.network.encoding.attention[
        [abs(item.signal) == 1 for item in request.network.memory]
    ]
    return np.asarray(weights / weights.sum())


def check_attention_entropy(attentions: Sequence[FloatArray]) -> Diagnosis:
    """Measure the mean normalized entropy of `attentions`, each of shape (slots,)."""
    entropies = [
        float(-(weights * np.log(weights + 1e-12)).sum() / np.log(len(weights)))
        for weights in attentions
        if len(weights) >= _MIN_SLOT_COUNT
    ]
    return Diagnosis(
        failure=FailureMode.UNIFORM_ATTENTION,
        measure="Entropy of attention, where 1 is uniform",
        value=fmean(entropies) if entropies else None,
        limit=0.995,
        recommendation=(
            "The network only averages its memory. Give it more data or train.epochs, try "
            "model.attention_norm=true, or lower triples.memory_slots."
        ),
    )


def check_list_overlap(lists: Sequence[Sequence[str]]) -> Diagnosis:
    """Measure the mean overlap coefficient between pairs of the non-empty `lists`."""
    pairs = combinations(map(set, filter(None, lists)), 2)
    overlaps = [len(first & second) / min(len(first), len(second)) for first, second in pairs]
    return Diagnosis(
        failure=FailureMode.IDENTICAL_LISTS,
        measure="Share of suggestions that two users' lists have in common",
        value=fmean(overlaps) if overlaps else None,
        limit=0.6,
        recommendation=(
            "Popular queries fill the lists. Check with `fmn check` that user ids last across "
            "searches, give a longer log, and keep suggest.compose on."
        ),
    )


def check_dominant_query(lists: Mapping[str, Sequence[str]]) -> Diagnosis:
    """Measure the largest fraction of the non-empty `lists` that have one suggestion in common.

    `lists` are keyed by their query, so that a popular query's list counts only once.
    """
    non_empty_lists = list(filter(None, lists.values()))
    list_counts = Counter(text for texts in non_empty_lists for text in set(texts))
    has_enough_lists = len(non_empty_lists) >= _MIN_LIST_COUNT
    return Diagnosis(
        failure=FailureMode.DOMINANT_QUERY,
        measure="Share of different queries' lists that hold the most frequent suggestion",
        value=max(list_counts.values()) / len(non_empty_lists) if has_enough_lists else None,
        limit=0.5,
        recommendation=(
            "It is suggested whatever the topic. Find it in the report's samples, and see what "
            "ranks it with `fmn explain`. Keep suggest.ranking=learned, or block the query."
        ),
    )


def check_loss_stability(training: Training) -> Diagnosis:
    """Measure the largest increase in the loss curve of `training`, relative to its first loss."""
    losses = [point.loss for point in training.curve]
    increases = [(after - before) / losses[0] for before, after in pairwise(losses) if losses[0]]
    return Diagnosis(
        failure=FailureMode.UNSTABLE_LOSS,
        measure="Largest rise of the training loss between validations, as a share of the first",
        value=max(0, *increases) if increases else None,
        limit=0.05,
        recommendation="Lower train.learning_rate or train.clip_norm, or raise train.warmup.",
    )


def check_cold_start(evaluation: Evaluation) -> Diagnosis:
    """Measure the relative MRR gap between new and returning users in `evaluation`.

    It uses the discovery task, since a new user has no query to repeat.
    """
    segments = evaluation.tasks[DISCOVERY].segments if DISCOVERY in evaluation.tasks else {}
    new, returning = segments.get(Segment.NEW_USER), segments.get(Segment.RETURNING_USER)
    gap = None
    if new and returning and (lower_bound := returning[SYSTEM_NAME].mrr_interval[0]):
        gap = max(0, 1 - new[SYSTEM_NAME].mrr_interval[1] / lower_bound)
    return Diagnosis(
        failure=FailureMode.COLD_START,
        measure="How far their discovery MRR falls short, between the intervals' nearer ends",
        value=gap,
        limit=0.4,
        recommendation=(
            "Raise train.empty_memory_weight, and give users a profile (input.profile_columns, "
            "and `profile` in events)."
        ),
    )


def check_index_recall(index: IndexSummary, min_recall: float) -> Diagnosis:
    """Compare the miss rate of `index` with the one that `min_recall` allows."""
    return Diagnosis(
        failure=FailureMode.LOW_INDEX_RECALL,
        measure="Share of the 100 nearest queries that the index misses",
        value=1 - index.recall,
        limit=1 - min_recall,
        recommendation="Raise or unset index.nprobe and index.ef_search, or set index.kind=ivf.",
    )


def check_vocabulary_drift(
    training_counts: FloatArray, recent_counts: FloatArray, min_users: int
) -> Diagnosis:
    """Measure the drop in the fraction of words that had at least `min_users` in training.

    `training_counts` has the training slice's user count for each word sampled from that slice, and
    `recent_counts` has it for each word sampled from the test slice.
    """
    relative_drop = None
    # The count of a training word includes the sampled user, unlike that of a recent word.
    if min(len(training_counts), len(recent_counts)) >= _MIN_WORD_COUNT and (
        known_fraction := np.mean(training_counts > min_users)
    ):
        relative_drop = max(0, 1 - float(np.mean(recent_counts >= min_users) / known_fraction))
    return Diagnosis(
        failure=FailureMode.VOCABULARY_DRIFT,
        measure="Fall in the share of typed words that training knew",
        value=relative_drop,
        limit=0.25,
        recommendation=(
            "People now search for other things. Run more often, and leave out the oldest logs."
        ),
    )


def _get_word_user_counts(
    suggester: Suggester, examples: Sequence[EvaluationExample]
) -> FloatArray:
    term_statistics, segmenter = suggester.artifacts.term_statistics, suggester.artifacts.segmenter
    words = (
        word
        for example in examples
        for word in segmenter.split_words(example.search.normalized_query)
    )
    return term_statistics.user_counts[term_statistics.get_rows(words)]
