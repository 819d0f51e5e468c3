"""Tests of which stages are rerun and which are skipped."""

import json
from types import SimpleNamespace

import pytest

from fmn.errors import UserError
from fmn.runner import fingerprint
from fmn.runner.stage_cache import STAGES
from fmn.settings import load_settings
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout


def run_stages(output_directory, *assignments, stages=STAGES, log="log", interrupted_stage=None):
    """Run `stages` with stub jobs that write their inputs, and return those not skipped."""
    settings, executed_stages = load_settings(None, assignments), []
    for stage in stages:

        def run_job(stage=stage):
            executed_stages.append(stage.output_tables[0])
            inputs = [
                (output_directory.root / name / "file").read_text() for name in stage.input_tables
            ]
            replace_text(
                output_directory.root / stage.output_tables[0] / "file",
                f"{inputs} {log} {assignments}",
            )
            if stage.output_tables[0] == interrupted_stage:
                raise KeyboardInterrupt

        stage.run_if_stale(output_directory, settings, run_job, log if stage is STAGES[0] else None)
    return executed_stages


@pytest.fixture
def output_directory(tmp_path):
    expected_stages = ["sessions", "vocab", "candidates", "triples", "model"]
    assert run_stages(OutputLayout(tmp_path)) == expected_stages
    return OutputLayout(tmp_path)


@pytest.mark.parametrize(
    ("assignment", "expected_stages"),
    [
        ("index.kind=ivf", []),
        ("train.epochs=1", ["model"]),
        ("seed=1", ["triples", "model"]),
        ("vocab.min_count=2", ["vocab", "candidates", "triples", "model"]),
        ("privacy.min_users=9", ["sessions", "vocab", "candidates", "triples", "model"]),
    ],
)
def test_changed_setting_reruns_dependent_stages(output_directory, assignment, expected_stages):
    assert run_stages(output_directory, assignment) == expected_stages
    assert run_stages(output_directory, assignment) == []


def test_edited_user_dictionary_reruns_vocab_stage(output_directory, tmp_path):
    for words in ("苹果", "苹果手机"):
        replace_text(dictionary := tmp_path / "words.txt", words)
        assert run_stages(output_directory, f"vocab.user_dictionary={dictionary}")[0] == "vocab"


def test_run_resumes_at_interrupted_stage(output_directory):
    with pytest.raises(KeyboardInterrupt):
        run_stages(output_directory, log="a new log", interrupted_stage="candidates")
    assert run_stages(output_directory, log="a new log") == ["candidates", "triples", "model"]


def test_modified_output_reruns_its_stage(output_directory):
    (output_directory.triples / "file").unlink()
    assert run_stages(output_directory)[0] == "triples"


def test_stage_rejects_outdated_upstream_table(output_directory):
    run_stages(output_directory, log="a new log", stages=STAGES[:1])
    with pytest.raises(UserError, match=r"out of date. Run jobs/build_vocab.py first"):
        run_stages(output_directory, stages=STAGES[3:])


def test_changed_source_code_reruns_every_stage(tmp_path, monkeypatch, request):
    source_file = tmp_path / "package" / "__init__.py"
    monkeypatch.setattr(fingerprint, "find_spec", lambda _: SimpleNamespace(origin=source_file))
    request.addfinalizer(fingerprint.compute_code_fingerprint.cache_clear)
    stage_counts = []
    for source_code in ("limit = 1", "limit = 1", "limit = 2"):
        replace_text(source_file, source_code)
        fingerprint.compute_code_fingerprint.cache_clear()
        stage_counts.append(len(run_stages(OutputLayout(tmp_path / "out"))))
    assert stage_counts == [5, 0, 5]


def test_stage_marker_keeps_stored_json_keys(output_directory):
    marker = json.loads((output_directory.stage_markers / "vocab.json").read_text())
    assert list(marker) == ["asked", "read", "wrote"]
