"""The `fmn scopes` command."""

import json

from fmn.cli.options import AsJson, Assignments, Config, OutputDirectoryArgument
from fmn.console import print_table


def print_scopes(
    output_directory: OutputDirectoryArgument,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """List the scopes that a request may name, with the size of each one's pool."""
    from fmn.api.site import Site

    query_counts = Site(output_directory, config, assignments or ()).list_scopes()
    if as_json:
        print(json.dumps(query_counts, ensure_ascii=False))
    elif query_counts:
        rows = ([scope, f"{count:,}"] for scope, count in query_counts.items())
        print_table("Scopes", ["scope", "queries"], rows)
    else:
        print("The active release has no scopes. Name the log's column with input.scope.")
