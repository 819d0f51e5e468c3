"""The `fmn evaluate` command."""

from fmn.cli.options import AsJson, Assignments, Config, OutputDirectoryArgument


def evaluate_active_release(
    output_directory: OutputDirectoryArgument,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Replay the held-out searches, and measure the active release's MRR and list quality."""
    from fmn.evaluation.console_report import print_evaluation
    from fmn.evaluation.harness import evaluate_release
    from fmn.release.loader import open_release
    from fmn.settings import load_settings
    from fmn.storage.output_layout import OutputLayout

    release = open_release(OutputLayout.from_location(output_directory))
    settings = load_settings(config, assignments or (), base=release.manifest.settings)
    evaluation = evaluate_release(release, settings)
    if as_json:
        print(evaluation.model_dump_json(indent=2))
    else:
        print_evaluation(evaluation)
