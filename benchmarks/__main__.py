"""Runs the benchmarks, and prints each figure beside a reference measured in the same run."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import (
    completion_lookup,
    end_to_end,
    heavy_user,
    index,
    scopes,
    sizes,
    tables,
    training,
)
from benchmarks.figures import Figure


def main(
    log: Annotated[Path, typer.Argument(help="A real log: TSV with user_id, time and query.")],
    big_log: Annotated[Path, typer.Argument(help="About 10 million rows in the AOL layout.")],
    scratch: Annotated[
        Path, typer.Option(help="Working directory. Later parts reuse the output of earlier ones.")
    ],
    only: Annotated[list[str] | None, typer.Option(help="A part's name. May be repeated.")] = None,
) -> None:
    """Run all parts, or those named by --only, on LOG and BIG_LOG."""
    os.environ.pop("FMN_MEMORY_URL", None)  # it may name a production Redis
    scratch.mkdir(parents=True, exist_ok=True)
    output_directory = scratch / "out"
    benchmarks_by_name: dict[str, Callable[[], Iterable[Figure]]] = {
        "run": lambda: end_to_end.measure_figures(log, output_directory, scratch / "sasrec"),
        "tables": lambda: tables.measure_figures(big_log, scratch),
        "chinese": lambda: tables.measure_chinese_figures(scratch),
        "training": lambda: training.measure_figures(output_directory, scratch),
        "index": lambda: index.measure_figures(output_directory, big_log, scratch),
        "completion": lambda: completion_lookup.measure_figures(scratch),
        "scopes": lambda: scopes.measure_figures(output_directory, scratch),
        "sizes": lambda: sizes.measure_figures(output_directory, scratch),
        "heavy_user": lambda: heavy_user.measure_figures(output_directory),
        "commands": lambda: end_to_end.measure_command_figures(log, output_directory, scratch),
    }
    if unknown_names := set(only or ()) - set(benchmarks_by_name):
        raise typer.BadParameter(
            f"--only {min(unknown_names)} is not one of: {', '.join(benchmarks_by_name)}."
        )
    for name in only or benchmarks_by_name:
        for figure in benchmarks_by_name[name]():
            print(figure, flush=True)


if __name__ == "__main__":
    typer.run(main)
