"""Prints an evaluation as tables, or logs its summary."""

import logging
from collections.abc import Mapping

from fmn.console import print_table
from fmn.evaluation.list_quality import LIST_METRIC_DEFINITIONS, format_list_quality
from fmn.evaluation.metrics import METRIC_DEFINITIONS
from fmn.evaluation.verdicts import Verdict, classify_result
from fmn_schemas.evaluation import (
    RERANKED_QUERY_COUNT,
    SYSTEM_NAME,
    Evaluation,
    ListQuality,
    Scores,
)

logger = logging.getLogger(__name__)

_COLUMNS = ("cases", "MRR@10", "95% interval", "Hit@1", "Hit@5", "Hit@10", "Non-empty")


def log_evaluation(evaluation: Evaluation) -> None:
    """Log a line for each task of `evaluation`, with figures only where its sample suffices."""
    for task, result in evaluation.tasks.items():
        scores, verdict = result.systems[SYSTEM_NAME], classify_result(result)
        if verdict is Verdict.INSUFFICIENT:
            logger.info(f"{task}: {verdict.value} ({scores.cases:,} cases)")
        else:
            logger.info(
                f"{task}: MRR@10 {scores.mrr:.4f} on {scores.cases:,} cases, {verdict.value} "
                f"({result.best_baseline}: {result.systems[result.best_baseline].mrr:.4f})"
            )
    for task, quality in evaluation.list_quality.items():
        if quality.is_sufficient:
            logger.info(
                f"{task}: defect rate {quality.defect_rate:.1%} and "
                f"coverage {quality.coverage:.1%}, in {quality.cases:,} lists"
            )


def print_evaluation(evaluation: Evaluation) -> None:
    """Print a table for each task of `evaluation`, its list quality, and the definitions."""
    print(f"Replayed {evaluation.searches:,} searches of {evaluation.users:,} users.\n")
    for task, result in evaluation.tasks.items():
        segments = {
            f"{segment}, {system}": scores
            for segment, systems in result.segments.items()
            for system, scores in systems.items()
        }
        title = f"{task} ({result.candidate_recall:.1%} of the targets were retrieved)"
        _print_scores(title, result.systems, result.ablations, segments)
        low, high = result.gain_interval
        print(
            f"MRR@10 minus that of {result.best_baseline}: {low:+.4f} to {high:+.4f} (95%): "
            f"{classify_result(result).value}.\n"
        )
    if evaluation.reranking:
        _print_scores(
            f"re-ranking the {RERANKED_QUERY_COUNT} most frequent next queries",
            evaluation.reranking,
        )
    else:
        print(f"No case had its target among {RERANKED_QUERY_COUNT} next queries to re-rank.")
    print()
    if evaluation.list_quality:
        _print_list_quality(evaluation.list_quality)
    for metric, definition in (METRIC_DEFINITIONS | LIST_METRIC_DEFINITIONS).items():
        print(f"{metric}: {definition}")


def _print_list_quality(qualities: Mapping[str, ListQuality]) -> None:
    columns = {task: format_list_quality(quality) for task, quality in qualities.items()}
    labels = next(iter(columns.values()))
    rows = [[label, *(cells[label] for cells in columns.values())] for label in labels]
    print_table("list quality", ["", *columns], rows)


def _print_scores(title: str, *sections: Mapping[str, Scores]) -> None:
    rows = [
        [
            name,
            f"{scores.cases:,}",
            f"{scores.mrr:.4f}",
            "{:.3f}-{:.3f}".format(*scores.mrr_interval),
        ]
        + [f"{rate:.3f}" for rate in (scores.p_at_1, scores.p_at_5, scores.recall, scores.coverage)]
        for section in sections
        for name, scores in section.items()
    ]
    print_table(title, ["", *_COLUMNS], rows)
