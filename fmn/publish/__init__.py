"""The last stage: builds a release, and activates it if it passes the gate."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from fmn.errors import GateRefusedError, UserError
from fmn.explain.regression_case import RegressionCase, read_regression_cases
from fmn.history.backfill import backfill_histories
from fmn.logging import log_stage
from fmn.publish.build import build_release, compute_input_fingerprint
from fmn.publish.gate import find_gate_failures
from fmn.publish.report import write_report
from fmn.release import registry
from fmn.release.loader import open_release, read_manifest
from fmn.release.local_cache import fetch_rules
from fmn.release.manifest import Manifest
from fmn.runner import stage_cache
from fmn.runner.lock import lock_output_directory
from fmn.runner.schedule import describe_gaps, find_gaps
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester
from fmn_schemas.sessions import LogSummary

logger = logging.getLogger(__name__)

_DEFAULT_MIN_USERS = 3


def publish_release(output_directory: OutputLayout, settings: Settings) -> Manifest:
    """Build a release in `output_directory` with `settings`, activate it, and return its manifest.

    The latest release is reused if its inputs are unchanged. If the gate refuses the release,
    `GateRefusedError` is raised, and no release or history is deleted.
    """
    has_log = output_directory.sessions.exists() or not output_directory.has_catalogue
    log_tables = [output_directory.sessions, output_directory.candidates] if has_log else []
    for table in (*log_tables, output_directory.model):
        stage_cache.require_table(table, table.name)
    cases = read_regression_cases(output_directory)
    log = LogSummary.read(output_directory.sessions) if has_log else _describe_empty_log(settings)
    session_settings = settings.sessions.model_copy(update={"gap_minutes": log.gap_minutes})
    settings = settings.model_copy(update={"sessions": session_settings})
    with lock_output_directory(output_directory):
        for stage in stage_cache.STAGES:
            stage.require_up_to_date(output_directory)
        fetch_rules(output_directory)
        name = _find_reusable_release(output_directory, settings) or build_release(
            output_directory, settings, log
        )
        with log_stage("Publishing"):
            if gaps := find_gaps(log.days):
                logger.warning("%s", describe_gaps(gaps))
            suggester = Suggester.open(output_directory, name=name)
            if registry.read_status(output_directory, name) in (
                registry.ACTIVATED,
                registry.ROLLED_BACK,
            ):
                logger.info("nothing has changed since release %s", name)
            else:
                if name != registry.read_active_name(output_directory):
                    _enforce_gate(suggester, cases, settings)
                registry.activate_release(output_directory, name)
            logger.info(
                "release %s is live in %s",
                registry.read_active_name(output_directory),
                output_directory.root,
            )
            if name == registry.read_active_name(output_directory):
                logger.info("report: %s", write_report(output_directory, suggester))
            arms = settings.experiment.arms.values()
            if pruned_names := registry.prune_releases(
                output_directory, settings.retention.release_days, arms
            ):
                logger.info("removed old releases: %s", ", ".join(pruned_names))
            if settings.memory.load_log and has_log:
                logger.info(
                    "loaded the history of %s users",
                    f"{backfill_histories(output_directory, settings):,}",
                )
    return suggester.release.manifest


def _describe_empty_log(settings: Settings) -> LogSummary:
    """Return the summary of a log with no rows, which ends now."""
    now = datetime.now(UTC)
    return LogSummary.model_validate(
        dict.fromkeys(["rows", "users", "searches", "sessions"], 0)
        | dict.fromkeys(["first_time", "last_time", "validation_from", "test_from"], now)
        | {"inputs": [], "rejected": {}, "gap_minutes": settings.sessions.gap_minutes}
        | {"min_users": settings.privacy.min_users or _DEFAULT_MIN_USERS}
    )


def _enforce_gate(
    suggester: Suggester, cases: Mapping[str, RegressionCase], settings: Settings
) -> None:
    output_directory, name = suggester.release.output_directory, suggester.release.name
    if failures := find_gate_failures(suggester, cases, settings):
        registry.write_status(output_directory, name, f"{registry.REFUSED}: {'; '.join(failures)}")
        raise GateRefusedError(
            f"Release {name} did not go live."
            + "".join(f"\n  {failure}." for failure in failures)
            + f"\nIts report: {write_report(output_directory, suggester, failures)}"
            + f"\nTo overrule the gate: fmn releases {output_directory.root} --promote {name}",
            name,
        )


def _find_reusable_release(output_directory: OutputLayout, settings: Settings) -> str | None:
    for name in registry.list_releases(output_directory)[:1]:
        with suppress(UserError):
            if read_manifest(output_directory, name).inputs == compute_input_fingerprint(
                output_directory, settings
            ):
                return open_release(output_directory, name).name  # a corrupt release is rebuilt
    return None
