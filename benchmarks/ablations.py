"""Trains the network with one setting changed at a time, and evaluates it without the ranker.

    python -m benchmarks.ablations DIR [VARIANT...] [--set section.key=value]

DIR is the output of `fmn run`, and is not modified. Each line gives MRR@10 for the next query on
the validation and test slices, with no ranker and no cap on history: for all requests, for each
user's first, and for all with the history and the profile withheld.
"""

import shutil
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fmn import text
from fmn.cli.options import Assignments
from fmn.console import console
from fmn.evaluation.examples import sample_examples
from fmn.evaluation.metrics import compute_outcome
from fmn.model.metadata import Training
from fmn.release.artifacts import write_artifacts
from fmn.runner.subprocess_runner import run_in_subprocess
from fmn.safety.policy import Policy
from fmn.settings import Settings, load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.ranking.learned import write_default_rankers
from fmn.suggest.suggester import Suggester
from fmn_pipelines.spark.session import get_spark_session
from fmn_pipelines.stages.build_triples import build_triples
from fmn_schemas.candidates import HELD_OUT
from fmn_schemas.sessions import LogSummary

NETWORK_ONLY_SETTINGS = [
    "suggest.ranking=network",
    "suggest.history_share=1",
    "safety.builtin_blocklist=false",
]
MAX_SEARCHES = 20_000


def build_feedback_ablation(kind: str) -> list[str]:
    """Return the setting that removes the feedback type `kind` from the triples."""
    return [f"triples.feedback={[other for other in Settings().triples.feedback if other != kind]}"]


VARIANTS = {
    "default": [],
    "hinge": ["train.loss=hinge"],
    "no-pointer": ["model.pointer=false"],
    "no-ngrams": ["model.ngram_buckets=0"],
    "scalar": ["model.feedback=scalar"],
    "layer-norm": ["model.attention_norm=true"],
    "half-life-7": ["model.half_life_days=7"],
    "dimension-32": ["model.dimension=32"],
    "dimension-128": ["model.dimension=128"],
    "pretrained": ["model.pretrained=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"],
    **{f"no-{kind}": build_feedback_ablation(kind) for kind in Settings().triples.feedback},
    **{f"alike-{limit}": [f"triples.most_alike={limit}"] for limit in (1, 3)},
    "slots-16-alike-3": ["triples.memory_slots=16", "triples.most_alike=3"],
    **{f"slots-{slots}": [f"triples.memory_slots={slots}"] for slots in (16, 128)},
    "no-memory": ["triples.memory_slots=0", "triples.feedback=[]"],
}


def evaluate_variant(layout: OutputLayout, settings: Settings) -> str:
    """Return a line with the MRR and timings of the network in `layout`, under `settings`."""
    start = LogSummary.read(layout.sessions).validation_from
    examples = sample_examples(layout.sessions, start, None, MAX_SEARCHES, settings)
    reciprocal_ranks: dict[str, list[float]] = {"all": [], "first": [], "withheld": []}
    cpu_seconds = []
    with TemporaryDirectory() as temporary_directory:
        write_artifacts(layout, HELD_OUT, settings.index, path := Path(temporary_directory))
        write_default_rankers(path)
        suggester = Suggester(path, Policy(path, settings.safety), settings, start)
        for example in (example for example in examples if example.next_query):
            search = example.search
            for name, history in (("all", [*example.history, search]), ("withheld", [])):
                start_cpu_seconds = time.process_time()
                suggestions = suggester.suggest(search.query, history, search.time)
                cpu_seconds.append(time.process_time() - start_cpu_seconds)
                queries = (text.normalize_query(suggestion.text) for suggestion in suggestions)
                reciprocal_ranks[name].append(
                    1 / compute_outcome("", queries, example.next_query.__eq__).rank
                )
            if not example.history:
                reciprocal_ranks["first"].append(reciprocal_ranks["all"][-1])
    figures = [
        f"{name} {fmean(values):.4f} ({len(values)})"
        for name, values in reciprocal_ranks.items()
        if values
    ]
    training_seconds = Training.read(layout.model).seconds
    return ", ".join(
        [*figures, f"training {training_seconds:.0f} s, request {fmean(cpu_seconds) * 1e3:.1f} ms"]
    )


def main(
    output_directory: Path,
    variants: Annotated[list[str] | None, typer.Argument()] = None,
    assignments: Assignments = None,
) -> None:
    """Train and evaluate each of VARIANTS, or all variants, on the tables of OUTPUT_DIRECTORY."""
    console.quiet = True
    spark, built_triples_settings = get_spark_session(log_bytes=0), None
    with TemporaryDirectory() as temporary_directory:
        layout = OutputLayout(Path(temporary_directory))
        for table in ("sessions", "vocab", "candidates"):
            shutil.copytree(output_directory / table, layout.root / table)
        for name in variants or VARIANTS:
            settings = load_settings(
                None, [*NETWORK_ONLY_SETTINGS, *(assignments or ()), *VARIANTS[name]]
            )
            if settings.triples != built_triples_settings:
                build_triples(spark, layout, settings)
                built_triples_settings = settings.triples
            run_in_subprocess("fmn.train.job:train_network", layout.triples, settings)
            print(f"{name}: {evaluate_variant(layout, settings)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
