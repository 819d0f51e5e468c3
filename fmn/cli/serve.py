"""The `fmn serve` command."""

from typing import Annotated

import typer

from fmn.cli.options import Assignments, Config, OutputDirectoryArgument


def serve_suggestions(
    output_directory: OutputDirectoryArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8080,
    workers: Annotated[int, typer.Option(min=1, help="Worker processes. Use one per core.")] = 1,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Serve suggestions, completions and the playground over HTTP."""
    from fmn.serve.worker import limit_libraries

    limit_libraries()
    from fmn.serve.server import ServerArguments, run_server

    arguments = ServerArguments(
        output_directory=output_directory, config=config, assignments=assignments or [], host=host
    )
    run_server(arguments, port, workers)
