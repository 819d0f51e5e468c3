"""The checks that a new release must pass to be activated. Each yields its failures."""

import logging
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from statistics import median_low

from fmn.errors import UserError
from fmn.evaluation.diagnostics import FailureMode
from fmn.evaluation.harness import compare_releases
from fmn.evaluation.verdicts import is_comparable
from fmn.explain.explanation import check_regression_cases
from fmn.explain.regression_case import RegressionCase
from fmn.release.loader import Release
from fmn.release.manifest import Manifest
from fmn.release.promotion import find_baseline_manifest
from fmn.settings import Settings
from fmn.settings.publishing import GateSettings
from fmn.suggest.suggester import Suggester
from fmn_schemas.evaluation import Comparison, ListQualityComparison
from fmn_schemas.sessions import LogSummary

logger = logging.getLogger(__name__)

_DAYS_PER_WEEK = 7
_ERASED_REASON = "erased user"  # the key in `LogSummary.rejected`
# Large sites have erasures every day, and those must not disable the comparison.
_MIN_ERASED_FRACTION = 0.02


def find_gate_failures(
    suggester: Suggester, cases: Mapping[str, RegressionCase], settings: Settings
) -> list[str]:
    """Return why the release of `suggester` must not be activated, or an empty list if it may.

    `cases` are the operator's regression cases, and `settings` give the gate's limits.
    """
    new = suggester.release
    failures = [*check_artifacts(new.manifest, settings), *check_regression_cases(suggester, cases)]
    if (active_manifest := find_baseline_manifest(new.output_directory)) is None:
        return failures
    failures += check_against_active(new.manifest, active_manifest, settings)
    if failures or not (new.manifest.is_trained and active_manifest.is_trained):
        return failures
    active = Release(new.output_directory, active_manifest)
    regressions = list(check_replay(new, active, settings))
    if new.manifest.evaluation.version > active_manifest.evaluation.version:
        return _waive_failures(regressions, "this version changes by design what the lists hold")
    if new.manifest.catalogue and not active_manifest.catalogue:
        return _waive_failures(regressions, "a first catalogue removes the queries without stock")
    return _apply_privacy_waiver(regressions, new.manifest.log, active_manifest.log)


def check_artifacts(new: Manifest, settings: Settings) -> Iterator[str]:
    """Check the model and index of `new`. Its tables passed their checks when they were written."""
    if any(
        diagnosis.is_detected and diagnosis.failure == FailureMode.TIME_LEAKAGE
        for diagnosis in new.diagnoses
    ):
        yield "Its network was trained on searches from the validation slice or later"
    if (recall := new.index.recall) < (min_recall := settings.index.min_recall):
        yield f"Its index has a recall of {recall:.3f}, below {min_recall} (index.min_recall)"


def check_against_active(new: Manifest, active: Manifest, settings: Settings) -> Iterator[str]:
    """Check that `new` has about as much data as `active`, and that its data is not older."""

    def check_drop(label: str, count: int, baseline_count: int) -> list[str]:
        if count >= (1 - settings.gate.max_fall) * baseline_count:
            return []
        return [f"{label} fell from {baseline_count:,} to {count:,} (gate.max_fall)"]

    if active.catalogue:
        product_count = new.catalogue.products if new.catalogue else 0
        yield from check_drop("The catalogue's products", product_count, active.catalogue.products)
    if not active.log.rows:
        return
    # Adding the first day enables the retention window, which may truncate a long history.
    if active.log.days or not new.log.days:
        drops = check_drop("The log's searches", new.log.searches, active.log.searches)
        drops += check_drop("The pool's queries", new.index.size, active.index.size)
        # Privacy rules reject rows but never remove them, so missing input still shows there.
        yield from _apply_privacy_waiver(drops, new.log, active.log) or check_drop(
            "The log's rows", new.log.rows, active.log.rows
        )
        yield from check_drop(
            "The searches with a scope", new.log.scoped_searches, active.log.scoped_searches
        )
    if (day := max(new.log.days, default=None)) and day not in active.log.days:
        row_counts = active.log.days
        # Format versions count a day's rows differently.
        if new.log.format_version != active.log.format_version:
            row_counts = {
                other_day: count
                for other_day, count in new.log.days.items()
                if other_day in row_counts
            }
        row_count = new.log.days[day] + _count_newly_erased_rows(new.log, active.log)
        yield from check_drop(f"The rows of {day}", row_count, _get_expected_rows(day, row_counts))
    if new.log.last_time < active.log.test_from:
        yield f"Its log ends at {new.log.last_time:%F %T}, before what the live release has learned"


def check_replay(new: Release, active: Release, settings: Settings) -> Iterator[str]:
    """Replay the same requests to `new` and `active`, both under the safety rules of `settings`."""
    try:
        active.fetch_held_out()
    except UserError as error:
        logger.warning("Quality is not compared with the live release's. %s", error)
        return
    for task, comparison in compare_releases(new, active, settings).items():
        yield from check_mrr(task, comparison, settings.gate)
        if comparison.list_quality:
            yield from check_list_quality(task, comparison.list_quality, settings.gate)


def check_mrr(task: str, comparison: Comparison, limits: GateSettings) -> Iterator[str]:
    """Check the MRR of `task` in `comparison` against `limits`, if its sample suffices."""
    new, active = comparison.candidate, comparison.baseline
    if not is_comparable(new, active):
        return
    summary = f"MRR@10 {new.mrr:.4f} against the live release's {active.mrr:.4f}"
    logger.info("%s: %s", task, summary)
    if comparison.gain_interval[1] < 0 and new.mrr < (1 - limits.max_mrr_loss) * active.mrr:
        yield f"It is significantly worse on {task}: {summary}, in {new.cases:,} cases"


def check_list_quality(
    task: str, comparison: ListQualityComparison, limits: GateSettings
) -> Iterator[str]:
    """Check the lists of `task` in `comparison` against `limits`, if their sample suffices."""
    new, active = comparison.candidate, comparison.baseline
    if not new.is_sufficient:
        return
    has_more_defects = (
        comparison.defect_rate_interval[0] > 0
        and new.defect_rate - active.defect_rate > limits.max_defect_rise
    )
    has_less_coverage = (
        comparison.coverage_interval[1] < 0
        and active.coverage - new.coverage > limits.max_coverage_loss
    )
    for metric, value, active_value, is_worse in (
        ("defect rate", new.defect_rate, active.defect_rate, has_more_defects),
        ("coverage", new.coverage, active.coverage, has_less_coverage),
    ):
        summary = f"{metric} {value:.1%} against the live release's {active_value:.1%}"
        logger.info("%s: %s", task, summary)
        if is_worse:
            yield f"Its {task} lists are significantly worse: {summary}, in {new.cases:,} lists"


def _apply_privacy_waiver(failures: list[str], new: LogSummary, active: LogSummary) -> list[str]:
    """Return `failures`, unless refusing for them would keep a less private release active."""
    if new.min_users > active.min_users:
        reason = f"privacy.min_users rose from {active.min_users} to {new.min_users}"
    elif active.format_version == 1 < new.format_version:
        reason = "this version counts people more strictly than the live release's did"
    elif (
        erased_rows := _count_newly_erased_rows(new, active)
    ) > _MIN_ERASED_FRACTION * active.searches:
        reason = f"{erased_rows:,} rows have been erased since the live release"
    else:
        return failures
    return _waive_failures(failures, reason)


def _waive_failures(failures: list[str], reason: str) -> list[str]:
    for failure in failures:
        logger.warning("%s. This is accepted, because %s", failure, reason)
    return []


def _count_newly_erased_rows(new: LogSummary, active: LogSummary) -> int:
    return max(new.rejected.get(_ERASED_REASON, 0) - active.rejected.get(_ERASED_REASON, 0), 0)


def _get_expected_rows(day: date, row_counts: Mapping[date, int]) -> int:
    """Return the median of the latest week's `row_counts`, or the same weekday's count if lower."""
    if len(row_counts) < 2:  # the first day often brings a site's whole history
        return 0
    median = median_low(row_counts[other_day] for other_day in sorted(row_counts)[-_DAYS_PER_WEEK:])
    return min(median, row_counts.get(day - timedelta(days=_DAYS_PER_WEEK), median))
