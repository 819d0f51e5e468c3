"""The commands that write suggestions to a file: `fmn export` and `fmn batch`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from fmn.cli.options import (
    Assignments,
    Config,
    OutputDirectoryArgument,
    Scope,
    SuggestionCount,
    parse_time,
)
from fmn.errors import UserError

_RuleTime = Annotated[
    datetime | None,
    typer.Option(parser=parse_time, metavar="TIME", help="For the rules' dates. [default: now]"),
]


def export_suggestions(
    output_directory: OutputDirectoryArgument,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Ends in .parquet, .csv, .jsonl, or .ndjson for OpenSearch."
        ),
    ],
    file_format: Annotated[
        Literal["parquet", "csv", "jsonl", "opensearch"] | None,
        typer.Option("--format", help="[default: from the suffix of FILE]"),
    ] = None,
    scope: Annotated[
        str | None,
        typer.Option(help="Only this scope; '' for only the whole site. [default: all of them]"),
    ] = None,
    index: Annotated[str, typer.Option(help="The name of the OpenSearch index.")] = "suggestions",
    at: _RuleTime = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write every suggestion that may be shown to any user, with every rule applied."""
    from fmn.api.site import Site

    site = Site(output_directory, config, assignments or ())
    site.export_suggestions(path, file_format, scope=scope, at=at, index=index)


def suggest_batch(
    output_directory: OutputDirectoryArgument,
    queries_path: Annotated[
        Path,
        typer.Argument(
            metavar="QUERIES",
            help="One query per line, or a .csv, .tsv or .parquet with `query` and any `scope`.",
        ),
    ],
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .parquet, .csv or .jsonl.")],
    file_format: Annotated[
        Literal["parquet", "csv", "jsonl"] | None,
        typer.Option("--format", help="[default: from the suffix of FILE]"),
    ] = None,
    k: SuggestionCount = 10,
    complete: Annotated[
        bool, typer.Option("--complete", help="Complete them as prefixes.")
    ] = False,
    scope: Scope = None,
    encoding: Annotated[str, typer.Option(help="The encoding of QUERIES.")] = "utf-8",
    at: _RuleTime = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write the related searches, or the completions, of each query in a file."""
    from fmn.api.site import Site
    from fmn.export.batch import read_batch_inputs

    inputs = read_batch_inputs(queries_path, encoding)
    if path.exists() and path.samefile(queries_path):
        raise UserError(f"FILE would replace QUERIES, which is {queries_path}.")
    site = Site(output_directory, config, assignments or ())
    site.suggest_batch(inputs, path, file_format, k=k, complete=complete, scope=scope, at=at)
