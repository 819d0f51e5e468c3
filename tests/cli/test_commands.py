"""Tests of the commands and jobs as processes, and of their agreement with the Python API."""

import json
import re
import runpy
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pyarrow.dataset as ds
import pytest

from fmn import Site, text
from fmn.release.loader import open_release
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.evaluation import AUDITED_TASKS, TASKS, Evaluation

JOBS_DIRECTORY = Path(__file__).parents[2] / "jobs"


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def run_fmn(*arguments):
    return run_python("-m", "fmn", *arguments)


def test_help_imports_no_heavy_library():
    process = run_python("-X", "importtime", "-m", "fmn", "--help")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "suggest" in process.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pyarrow", "torch", "pyspark", "faiss", "fastapi"}


def test_run_logs_only_its_own_records_with_times_and_levels(pipeline_output):
    lines = (pipeline_output.parent / "output.txt").read_text().splitlines()
    records = [re.fullmatch(r"\d{4}-\S+ (?:INFO|WARNING) (.*)", line) for line in lines]
    assert all(records), lines
    assert [record[1] for record in records if record[1][0].isupper()] == [
        "Reading the log",
        "Building the vocabulary",
        "Counting candidates",
        "Building triples",
        "Training the network",
        "Building the index",
        "Fitting the ranker",
        "Measuring quality",
        "Precomputing for requests",
        "Publishing",
    ]


def test_suggest_command_and_site_agree_on_personalized_suggestions(pipeline_output):
    last_row = ds.dataset(pipeline_output / "sessions").to_table().sort_by("time").to_pylist()[-1]
    response = json.loads(
        run_fmn("suggest", pipeline_output, "apple", "--user", last_row["user"], "--json").stdout
    )
    site = Site(pipeline_output)
    personalized_texts = [
        suggestion.text for suggestion in site.suggest("apple", user=last_row["user"])
    ]
    assert [suggestion["text"] for suggestion in response["suggestions"]] == personalized_texts
    assert personalized_texts != [suggestion.text for suggestion in site.suggest("apple")]
    assert response["release"] == OutputLayout(pipeline_output).current.read_text().strip()


def test_evaluate_reproduces_manifest_metrics_that_exceed_baselines(pipeline_output):
    evaluation = Evaluation.model_validate_json(
        run_fmn("evaluate", pipeline_output, "--json").stdout
    )
    assert evaluation == open_release(OutputLayout(pipeline_output)).manifest.evaluation
    assert tuple(evaluation.tasks) == TASKS
    assert tuple(evaluation.list_quality) == AUDITED_TASKS
    for task in ("next", "related", "discovery", "completion"):
        result = evaluation.tasks[task]
        assert result.systems["fmn"].mrr > result.systems[result.best_baseline].mrr
        assert result.systems["fmn"].mrr > result.ablations["without memory"].mrr


@pytest.mark.integration
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "There is no file or"),
        ("", [], "The log is empty"),
        ("user,time\nann,2026-03-01\n", [], "there is no query column"),
        ("", ["--set", "train.epoch=1"], "Unknown setting 'train.epoch'"),
        ("user,time,query\nann,2026-03-01,pie\n", [], "Too little data to learn from"),
    ],
)
def test_run_reports_invalid_input_and_preserves_existing_output(
    tmp_path, content, options, message
):
    log, existing_file = tmp_path / "log.csv", tmp_path / "out" / "sessions" / "_checks.json"
    existing_file.parent.mkdir(parents=True)
    existing_file.write_text("earlier")
    if content is not None:
        log.write_text(content)
    process = run_fmn("run", log, "--out", tmp_path / "out", *options)
    assert process.returncode == 2
    assert message in process.stderr
    assert "Traceback" not in process.stderr
    assert list(existing_file.parent.iterdir()) == [existing_file]
    assert existing_file.read_text() == "earlier"


@pytest.mark.integration
def test_cli_prints_version_and_expected_day_format(tmp_path):
    assert run_fmn("--version").stdout == f"{version('fmn-suggest')}\n"
    assert "YYYY-MM-DD, not" in run_fmn("run", "log", "--out", tmp_path, "--day", "1/2/2026").stderr


@pytest.mark.integration
def test_separate_jobs_with_classic_preset_rank_by_dot_product(
    spark, simulated_log, tmp_path, monkeypatch
):
    options = ["--preset", "classic", "--set=train.min_steps=50", "--set=replay.test_searches=50"]
    # Only the first job is given the options: the others take them from the directory.
    for job, *arguments in [
        ("sessionize", str(simulated_log), *options),
        ("build_vocab",),
        ("build_candidates",),
        ("build_triples",),
    ]:
        # In this process, so that they share its Spark session.
        monkeypatch.setattr(sys, "argv", [job, *arguments, "--out", str(tmp_path)])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(JOBS_DIRECTORY / f"{job}.py"), run_name="__main__")
    run_python("-m", "fmn.train", "--parquet", tmp_path / "triples").check_returncode()
    run_python(JOBS_DIRECTORY / "publish_index.py", "--out", tmp_path).check_returncode()

    suggester = Site(tmp_path).suggester
    suggestions = suggester.suggest("apple")
    pool, context = (
        suggester.artifacts.pool,
        suggester.artifacts.model.encode_context("apple", (), 0),
    )
    dot_products = [
        pool.vectors[pool.query_index[text.normalize_query(suggestion.text)]] @ context.vector
        for suggestion in suggestions
    ]
    assert [suggestion.source for suggestion in suggestions] == ["network"] * 10
    assert [suggestion.score for suggestion in suggestions] == pytest.approx(
        sorted(dot_products)[::-1], abs=1e-5
    )


@pytest.mark.integration
def test_great_expectations_loads_under_python_dash_c():
    process = run_python(
        "-c", "import fmn_pipelines.spark.validation as v; v.import_great_expectations(); print(1)"
    )
    assert process.stdout == "1\n"
