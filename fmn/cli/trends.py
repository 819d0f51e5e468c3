"""The `fmn trends` command."""

import json
from datetime import datetime
from typing import Annotated

import typer

from fmn.cli.options import (
    AsJson,
    Assignments,
    Config,
    OutputDirectoryArgument,
    Scope,
    SuggestionCount,
    parse_time,
)
from fmn.console import print_table


def print_trends(
    output_directory: OutputDirectoryArgument,
    k: SuggestionCount = 20,
    at: Annotated[
        datetime | None,
        typer.Option(parser=parse_time, metavar="TIME", help="[default: that of the last search]"),
    ] = None,
    scope: Scope = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Show the queries that enough users have recently searched for, from the posted events."""
    from fmn.api.site import Site

    trends = Site(output_directory, config, assignments or ()).list_trends(k, at, scope=scope)
    if as_json:
        print(json.dumps([trend.model_dump(mode="json") for trend in trends], ensure_ascii=False))
        return
    rows = [
        [
            trend.text,
            f"{trend.user_count:,}",
            f"{trend.since:%F %R}",
            "yes" if trend.is_new else "",
            trend.hidden_because or "",
        ]
        for trend in trends
    ]
    print_table("Live trends", ["query", "users", "since (UTC)", "new", "hidden because"], rows)
