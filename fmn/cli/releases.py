"""The `fmn releases` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from fmn.cli.options import AsJson, Assignments, Config, OutputDirectoryArgument
from fmn.console import print_table
from fmn.errors import UserError

if TYPE_CHECKING:
    from fmn.storage.output_layout import OutputLayout


def manage_releases(
    directory: OutputDirectoryArgument,
    compare: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="NAME NAME", help="Compare two releases on the same later searches."),
    ] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Activate the previous release.")
    ] = False,
    promote: Annotated[
        str | None, typer.Option(metavar="NAME", help="Activate a release, overriding the gate.")
    ] = None,
    unprotect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Allow pruning of a former experiment arm.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """List the releases, compare two, or change which is active."""
    from fmn.release import promotion, registry
    from fmn.storage.output_layout import OutputLayout

    output_directory = OutputLayout.from_location(directory)
    if sum(map(bool, (compare, rollback, promote, unprotect))) > 1:
        raise UserError("Give only one of --compare, --rollback, --promote and --unprotect.")
    if compare:
        _print_comparison(output_directory, compare, as_json, config, assignments)
        return
    if rollback:
        promotion.roll_back_release(output_directory)
    if promote:
        promotion.promote_release(output_directory, promote)
    if unprotect:
        registry.unprotect_release(output_directory, unprotect)
    _print_releases(output_directory, as_json)


def _print_releases(output_directory: OutputLayout, as_json: bool) -> None:
    from pydantic_core import to_json

    from fmn.release.promotion import list_release_summaries
    from fmn_schemas.evaluation import TASKS

    summaries = list_release_summaries(output_directory)
    if as_json:
        print(to_json(summaries, indent=2).decode())
        return
    rows = [
        [summary.name, summary.state + (", protected" if summary.protected else "")]
        + [f"{summary.log_end:%F %R}" if summary.log_end else ""]
        + [f"{summary.searches:,}", f"{summary.queries:,}"]
        + [f"{summary.mrr[task]:.4f}" if task in summary.mrr else "" for task in TASKS]
        for summary in summaries
    ]
    columns = ["release", "state", "log ends (UTC)", "searches", "queries", *TASKS]
    print_table("Releases, each with MRR@10 on its own test slice", columns, rows)


def _print_comparison(
    output_directory: OutputLayout,
    names: tuple[str, str],
    as_json: bool,
    config: Config,
    assignments: Assignments,
) -> None:
    from pydantic_core import to_json

    from fmn.evaluation.harness import compare_releases
    from fmn.release.loader import open_release
    from fmn.settings import load_settings

    candidate, baseline = (open_release(output_directory, name) for name in names)
    comparisons = compare_releases(
        candidate,
        baseline,
        load_settings(config, assignments or (), base=candidate.manifest.settings),
    )
    if not comparisons:
        raise UserError(
            f"{output_directory.sessions} has no search that is later than the data of both."
        )
    if as_json:
        print(to_json(comparisons, indent=2).decode())
        return
    rows = [
        [
            task,
            f"{comparison.candidate.cases:,}",
            f"{comparison.candidate.mrr:.4f}",
            f"{comparison.baseline.mrr:.4f}",
            "{:+.4f} to {:+.4f}".format(*comparison.gain_interval),
        ]
        for task, comparison in comparisons.items()
    ]
    print_table("MRR@10 on the same searches", ["task", "cases", *names, "difference"], rows)
    rows = [
        [
            f"{task}: {metric.replace('_', ' ')}",
            f"{quality.candidate.cases:,}",
            f"{getattr(quality.candidate, metric):.1%}",
            f"{getattr(quality.baseline, metric):.1%}",
            "{:+.1%} to {:+.1%}".format(*getattr(quality, f"{metric}_interval")),
        ]
        for task, comparison in comparisons.items()
        if (quality := comparison.list_quality)
        for metric in ("defect_rate", "coverage")
    ]
    print_table("List quality on the same searches", ["", "lists", *names, "difference"], rows)
