"""The `fmn rules` command."""

import json
import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fmn.cli.options import (
    AsJson,
    Assignments,
    Complete,
    Config,
    OutputDirectoryArgument,
    Scope,
    SuggestionCount,
    User,
    parse_time,
)
from fmn.console import print_table

if TYPE_CHECKING:
    from fmn.explain.rule_preview import RankChange, RuleSummary

logger = logging.getLogger(__name__)


def check_rules(
    directory: OutputDirectoryArgument,
    query: Annotated[str | None, typer.Argument(metavar="[QUERY]")] = None,
    file: Annotated[
        Path | None, typer.Option(help="A draft to check. [default: the site's rules file]")
    ] = None,
    user: User = None,
    at: Annotated[
        datetime | None,
        typer.Option(parser=parse_time, metavar="TIME", help="The time to check. [default: now]"),
    ] = None,
    k: SuggestionCount = 10,
    complete: Complete = False,
    scope: Scope = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Check every rule file and list the rules, or preview their effect on QUERY."""
    from fmn.api.site import Site
    from fmn.explain import rule_preview
    from fmn.safety.policy import RULES, validate_rule_files
    from fmn.safety.rule_file import read_rule_file
    from fmn.safety.rules import RuleIndex
    from fmn.storage.output_layout import OutputLayout

    site = Site(directory, config, assignments or ())
    local_directory = OutputLayout.from_location(directory).local_directory
    safety = site.suggester.settings.safety
    file = file or safety.rules
    # The site falls back on the last valid rules, so the files are read again for their errors.
    paths = validate_rule_files(local_directory, safety.model_copy(update={"rules": file}))
    if file is None and local_directory / RULES in paths:
        file = local_directory / RULES
    index, now = read_rule_file(file, RuleIndex) if file else RuleIndex(), at or datetime.now(UTC)
    warnings = list(rule_preview.list_rule_warnings(site.suggester, index, now))
    for warning in warnings:
        logger.warning("%s", warning)
    summaries, changes = list(rule_preview.summarize_rules(index, now)), []
    if query is not None:
        changes = site.preview_rules(
            query, file, complete=complete, user=user, k=k, at=at, scope=scope
        )
    if as_json:
        result = {
            "rules": [summary.model_dump(mode="json") for summary in summaries],
            "warnings": warnings,
            "suggestions": [change.model_dump() for change in changes],
        }
        print(json.dumps(result, indent=2, ensure_ascii=False))
    elif query is None:
        print(f"Valid: {', '.join(map(str, paths))}." if paths else "There is no rule file.")
        if file:
            _print_rules(file, summaries)
    else:
        _print_changes(query, changes)


def _print_rules(file: Path, summaries: list[RuleSummary]) -> None:
    rows = [
        [rule.name, rule.effect, ", ".join(rule.scopes), rule.status]
        + [f"{time:%F %R %z}" if time else "" for time in (rule.start, rule.end)]
        for rule in summaries
    ]
    print_table(str(file), ["rule", "effect", "scope", "status", "start", "end"], rows)


def _print_changes(query: str, changes: list[RankChange]) -> None:
    rows = [
        [str(change.after or "-"), str(change.before or "-"), change.text, ", ".join(change.rules)]
        for change in changes
    ]
    print_table(f"Suggestions for '{query}'", ["rank", "before", "suggestion", "rules"], rows)
