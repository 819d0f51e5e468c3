"""The `fmn check` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fmn.cli.options import AsJson, Assignments, Config, Logs, Preset

if TYPE_CHECKING:
    from fmn_pipelines.stages.check import LogCheck

_MAX_UNUSED_COLUMNS = 30


def check_logs(
    logs: Logs,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
    preset: Preset = None,
) -> None:
    """Show how a log is parsed, and whether it has enough data for training. Writes nothing."""
    from fmn.settings import load_settings
    from fmn_pipelines.stages.check import check_log

    result = check_log(logs, load_settings(config, assignments or (), preset or "default"))
    print(result.model_dump_json(indent=2) if as_json else "\n".join(_format_lines(result)))


def _format_lines(result: LogCheck) -> Iterator[str]:
    for log_format in result.layouts:
        files = (
            log_format.files[0]
            if len(log_format.files) == 1
            else f"{len(log_format.files):,} files"
        )
        yield f"Layout    {log_format.layout} ({files})"
        yield from (f"          {role}: {column}" for role, column in log_format.columns.items())
        if unused_columns := log_format.unused_columns:
            omitted_count = len(unused_columns) - _MAX_UNUSED_COLUMNS
            names = ", ".join(map(repr, unused_columns[:_MAX_UNUSED_COLUMNS]))
            yield f"Unused    {names}" + (
                f" and {omitted_count:,} more" if omitted_count > 0 else ""
            )
    if result.first_time and result.last_time:
        yield f"Time      {result.first_time:%F %T} to {result.last_time:%F %T} UTC"
    yield f"Users     {result.users:,}"
    rejected_count = result.rows - result.kept
    yield f"Rows      {result.rows:,} = {result.kept:,} kept + {rejected_count:,} rejected"
    for reason, count in result.rejected.items():
        yield f"          {reason}: {count:,}"
        yield from (f"            {example}" for example in result.examples[reason])
    yield f"Searches  {result.searches:,} in {result.sessions:,} sessions"
    if result.first_queries:
        yield f"First     {', '.join(map(repr, result.first_queries))}"
    yield from (f"Note      {note}" for note in result.notes)
    yield f"Verdict   {result.objection or 'Enough to learn from.'}"
