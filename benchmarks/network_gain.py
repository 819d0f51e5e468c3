"""Compares the active release with itself refitted without the network, on the test slice.

    python -m benchmarks.network_gain DIR

DIR is the output of `fmn run`, and is not modified. The other system has no decoder, and a network
that gives every query the score 0. Its rankers are fitted on the same validation slice.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from fmn.console import console
from fmn.evaluation.harness import create_test_runner
from fmn.evaluation.metrics import RankOutcome, estimate_gain_interval, summarize_outcomes
from fmn.evaluation.scoring import score_release
from fmn.publish.build import fit_rankers
from fmn.release.artifacts import write_artifacts
from fmn.release.loader import Release, open_release
from fmn.runner.subprocess_runner import run_in_subprocess
from fmn.settings import Settings, load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.ranking.learned import write_default_rankers
from fmn_schemas.candidates import HELD_OUT, LATEST
from fmn_schemas.evaluation import DISCOVERY, NEXT, SYSTEM_NAME

MAX_SEARCHES = 100_000


def write_without_network(release: Release, settings: Settings, root: Path) -> Path:
    """Write the artifacts of `release`, with no network, under `root`. Return their directory."""
    layout, path = OutputLayout(root), root / "artifacts"
    shutil.copytree(release.output_directory.local_directory / "candidates", root / "candidates")
    run_in_subprocess("fmn.train.untrained:write_untrained_network", layout, settings)
    shutil.copytree(root / "model" / LATEST, root / "model" / HELD_OUT)
    for snapshot, directory in ((LATEST, path), (HELD_OUT, path / HELD_OUT)):
        write_artifacts(layout, snapshot, settings.index, directory)
        write_default_rankers(directory)
    fit_rankers(release.output_directory, settings, release.manifest.log, path)
    return path


def collect_outcomes(
    release: Release, settings: Settings, path: Path
) -> dict[str, list[RankOutcome]]:
    """Return the outcomes of the artifacts in `path` on the test slice of `release`, by task."""
    start = release.manifest.log.test_from
    runner = create_test_runner(release.output_directory, settings, path, start)
    outcomes: dict[str, list[RankOutcome]] = {NEXT: [], DISCOVERY: []}
    for record in runner.map_shards(score_release):
        if record.task in outcomes:
            outcomes[record.task].append(record.compute_outcome(record.systems[SYSTEM_NAME]))
    return outcomes


def main(output_directory: Path) -> None:
    """Print the MRR@10 of the release in OUTPUT_DIRECTORY with and without its network."""
    console.quiet = True
    release = open_release(OutputLayout(output_directory))
    assignments = [f"replay.test_searches={MAX_SEARCHES}"]
    settings = load_settings(None, assignments, base=release.manifest.settings)
    with TemporaryDirectory() as temporary_directory:
        path = write_without_network(release, settings, Path(temporary_directory))
        ablated = collect_outcomes(release, settings, path / HELD_OUT)
    for task, outcomes in collect_outcomes(release, settings, release.fetch_held_out()).items():
        low, high = estimate_gain_interval(outcomes, ablated[task])
        print(
            f"{task}: {summarize_outcomes(outcomes).mrr:.4f} with the network, "
            f"{summarize_outcomes(ablated[task]).mrr:.4f} without; "
            f"95% interval of the gain {low:.4f} to {high:.4f} ({len(outcomes):,} examples)"
        )


if __name__ == "__main__":
    typer.run(main)
