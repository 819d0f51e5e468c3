"""The `fmn experiment` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from fmn.cli.options import AsJson
from fmn.errors import UserError

if TYPE_CHECKING:
    from fmn.experiment.analysis import Analysis, ArmSummary

_METRIC_FORMATS = {
    "click_through": ".2%",
    "dwell_s": ".1f",
    "conversion": ".2%",
    "latency_ms": ".1f",
}


def report_experiment(
    directories: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Each replica's output directory.")
    ],
    name: Annotated[str | None, typer.Option(help="[default: the latest experiment]")] = None,
    control: Annotated[str | None, typer.Option(help="The arm to compare the others with.")] = None,
    lift: Annotated[float, typer.Option(min=0.001, help="The relative change to detect.")] = 0.05,
    as_json: AsJson = False,
) -> None:
    """Compare the arms of an A/B test, from the service's logs."""
    from fmn.experiment.analysis import analyze_experiment
    from fmn.experiment.attribution import attribute_outcomes, read_exposures
    from fmn.storage.output_layout import OutputLayout

    layouts = list(
        dict.fromkeys(
            OutputLayout(OutputLayout.from_location(directory).local_directory.resolve())
            for directory in directories
        )
    )
    if missing := [str(layout.root) for layout in layouts if not layout.exposures.is_dir()]:
        raise UserError(f"No experiment has run in {', '.join(missing)}. Set experiment.arms.")
    if name is None:
        latest_exposure = max(
            read_exposures(layouts), key=lambda exposure: exposure.time, default=None
        )
        name = latest_exposure.experiment if latest_exposure else ""
    analysis = analyze_experiment(name, attribute_outcomes(layouts, name), control, lift)
    if as_json:
        print(analysis.model_dump_json(indent=2))
    else:
        _print_analysis(analysis)


def _print_analysis(analysis: Analysis) -> None:
    from fmn.console import print_table
    from fmn.experiment.analysis import ALL_USERS

    arm_sizes = (
        f"{arm} {user_count:,} ({analysis.shares[arm]:.0%})"
        for arm, user_count in analysis.users.items()
    )
    print(f"Experiment {analysis.experiment}. Users (and share allotted): {', '.join(arm_sizes)}.")
    print(f"The split's p-value is {analysis.split_p_value:.3f}.")
    print(*(f"Warning: {warning}\n" for warning in analysis.warnings), sep="")
    for task in dict.fromkeys(comparison.task for comparison in analysis.comparisons):
        overall, *segments = (
            comparison for comparison in analysis.comparisons if comparison.task == task
        )
        rows = [
            [comparison.segment, name, f"{arm.users:,}", f"{arm.lists:,}", *_format_cells(arm)]
            for comparison in (overall, *segments)
            for name, arm in comparison.arms.items()
        ]
        print_table(task, ["segment", "arm", "users", "lists", *_METRIC_FORMATS], rows)
        assert overall.segment == ALL_USERS
        required_user_count = overall.users_still_needed
        requirement = (
            "too few clicks to say"
            if required_user_count is None
            else f"{required_user_count:,} more users in all"
        )
        print(f"To detect a change of {analysis.lift:.0%} in click-through: {requirement}.\n")
    print(
        f"± is a 95% interval. Below it is the difference from {analysis.control}; "
        "* is significant."
    )


def _format_cells(arm: ArmSummary) -> list[str]:
    cells = []
    for metric, format_spec in _METRIC_FORMATS.items():
        cell = ""
        if rate := arm.rates[metric]:
            margin = f" ± {rate.interval[1] - rate.value:{format_spec}}" if rate.interval else ""
            cell = f"{rate.value:{format_spec}}{margin}"
        if difference := arm.differences.get(metric):
            half_width = difference.interval[1] - difference.value
            cell += f"\n{difference.value:+{format_spec}} ± {half_width:{format_spec}}"
            cell += " *" * difference.significant
        cells.append(cell)
    return cells
