"""Tests of the settings that an output directory stores between runs."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.api.directory_settings import use_directory_settings
from fmn.cli.settings import manage_settings
from fmn.errors import GateRefusedError, JobCrashError, UserError
from fmn.release import promotion, registry
from fmn.settings import Settings, load_settings
from fmn.settings.choices import Choices
from fmn.settings.migration import infer_choices
from fmn.settings.store import SETTINGS_FILE
from fmn.storage.output_layout import OutputLayout
from scripts.format_sample import SETTINGS

VERSION_1_ASSIGNMENTS = [pair for pair in SETTINGS if pair != "memory.url="]
REDIS_URL = "redis://:hunter2@127.0.0.1:1"
LATER_RELEASE = "21000101T000000Z-0000"


@pytest.fixture
def directory(tmp_path):
    return OutputLayout(tmp_path / "out")


@pytest.fixture
def version_1_directory(tmp_path):
    return OutputLayout(
        shutil.copytree(Path(__file__).parents[1] / "formats" / "v1", tmp_path / "v1")
    )


def run_job(directory, *assignments, toml=None, error=None, **options):
    """Run a job that raises `error`, if one is given, and return the settings that it received."""
    config = None
    if toml is not None:
        (config := directory.root.with_name("fmn.toml")).write_text(toml)
    with use_directory_settings(directory, config, assignments, **options) as settings:
        if error:
            raise error
        return settings


def copy_active_release(directory, name):
    shutil.copytree(
        directory.releases / registry.read_active_name(directory), directory.releases / name
    )


def test_omitted_options_change_nothing(directory):
    toml = 'memory.days = 365\ninput.user = "007"\nexperiment.arms = {a = "current", b = "old"}'
    first = run_job(directory, "privacy.min_users=7", "seed=4", toml=toml, preset="classic")
    assert (first.memory.days, first.privacy.min_users, first.train.loss) == (365, 7, "hinge")
    assert run_job(directory) == first
    assert run_job(directory, toml=toml) == first
    assert run_job(directory, "privacy.min_users=7") == first


def test_only_chosen_values_are_stored(directory):
    run_job(directory, "train.epochs=2", toml="seed = 4", preset="classic")
    assert json.loads((directory.root / SETTINGS_FILE).read_text())["choices"] == {
        "preset": "classic",
        "config": {"seed": 4},
        "assignments": {"train.epochs": "2"},
        "uses_redis": False,
    }


def test_key_deleted_from_config_returns_to_default_and_is_logged(directory, caplog):
    caplog.set_level("INFO")
    run_job(directory, toml="seed = 4\nmemory.days = 365")
    assert run_job(directory, toml="seed = 4") == Settings(seed=4)
    assert caplog.messages == ["setting memory.days changes from 365.0 to 90.0"]


def test_assignment_overrides_config_until_that_key_is_edited(directory):
    run_job(directory, "seed=2", toml="seed = 1")
    assert run_job(directory, toml="seed = 1\ntrain.epochs = 5").seed == 2
    assert run_job(directory, toml="seed = 3").seed == 3


def test_default_preset_undoes_classic(directory):
    run_job(directory, preset="classic")
    assert run_job(directory, preset="default") == Settings()


def test_assigned_table_replaces_the_stored_one(directory):
    run_job(directory, 'experiment.arms={a="current", b="old"}')
    settings = run_job(directory, "experiment.arms.a=current", "experiment.arms.c=new")
    assert settings.experiment.arms == {"a": "current", "c": "new"}


def test_relative_paths_survive_a_change_of_working_directory(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "encoder").mkdir()
    run_job(
        directory, "model.pretrained=encoder", "vocab.user_dictionary=w", toml='safety.pins="p"'
    )
    monkeypatch.chdir(directory.root)
    settings = run_job(directory)
    assert settings.model.pretrained == str(tmp_path / "encoder")
    assert (settings.vocab.user_dictionary, settings.safety.pins) == (
        tmp_path / "w",
        tmp_path / "p",
    )
    assert run_job(directory, "model.pretrained=org/name").model.pretrained == "org/name"


def test_max_fall_override_applies_to_one_run(directory):
    assert run_job(directory, "gate.max_fall=1", toml="gate.max_fall = 0.3").gate.max_fall == 1
    assert run_job(directory).gate.max_fall == 0.3


def test_secrets_are_not_stored(directory):
    settings = run_job(directory, "serve.api_key=hunter3", toml=f'memory.url = "{REDIS_URL}"')
    assert (settings.memory.redis_url, settings.serve.resolved_api_key) == (REDIS_URL, "hunter3")
    assert "hunter" not in (directory.root / SETTINGS_FILE).read_text()


def test_redis_directory_needs_its_url_until_redis_is_switched_off(directory, monkeypatch):
    monkeypatch.setenv("FMN_MEMORY_URL", REDIS_URL)
    run_job(directory)
    monkeypatch.delenv("FMN_MEMORY_URL")
    run_job(directory, "seed=1", uses_history_store=False)
    with pytest.raises(UserError, match="Set FMN_MEMORY_URL"):
        run_job(directory)
    run_job(directory, "memory.url=")
    assert run_job(directory) == Settings(seed=1)


@pytest.mark.parametrize(
    "error", [UserError(), JobCrashError(), KeyboardInterrupt(), GateRefusedError("", "name")]
)
def test_failed_job_leaves_settings_unchanged(directory, error):
    expected = run_job(directory, "input.user=uid")
    with pytest.raises(type(error)):
        run_job(directory, "input.user=iud", preset="classic", error=error)
    assert run_job(directory) == expected


@pytest.mark.parametrize("assignment", ["train.epoch=1", "train=1", "seed.x=1", "safety.pins.x=1"])
def test_invalid_setting_creates_no_directory(directory, assignment):
    with pytest.raises(UserError, match="etting '"):
        run_job(directory, assignment)
    assert not directory.root.exists()


def test_crash_after_release_activation_stores_its_settings(version_1_directory):
    def publish_and_crash():
        with use_directory_settings(version_1_directory, None, ["privacy.min_users=9"]):
            copy_active_release(version_1_directory, LATER_RELEASE)
            registry.activate_release(version_1_directory, LATER_RELEASE)
            raise JobCrashError

    with pytest.raises(JobCrashError):
        publish_and_crash()
    assert run_job(version_1_directory).privacy.min_users == 9


def test_promoting_a_refused_release_stores_its_settings(version_1_directory):
    copy_active_release(version_1_directory, LATER_RELEASE)
    with pytest.raises(GateRefusedError):
        run_job(version_1_directory, "window.days=7", error=GateRefusedError("", LATER_RELEASE))
    assert run_job(version_1_directory).window.days is None
    promotion.promote_release(version_1_directory, LATER_RELEASE)
    assert run_job(version_1_directory).window.days == 7


def test_version_1_directory_uses_settings_of_active_manifest(version_1_directory):
    expected = load_settings(None, [*VERSION_1_ASSIGNMENTS, "seed=4"])
    assert run_job(version_1_directory, toml="seed = 4") == expected
    stored = json.loads((version_1_directory.root / SETTINGS_FILE).read_text())["choices"]
    assert set(stored["assignments"]) == {pair.partition("=")[0] for pair in VERSION_1_ASSIGNMENTS}


def test_version_1_directory_reads_window_from_ingestion_manifest(version_1_directory):
    path = version_1_directory.cleaned / "_ledger.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"window_days": 365}))
    assert run_job(version_1_directory).window.days == 365


def test_unreadable_active_manifest_falls_back_to_previous_release(version_1_directory):
    (version_1_directory.releases / LATER_RELEASE).mkdir()
    registry.activate_release(version_1_directory, LATER_RELEASE)
    assert run_job(version_1_directory).memory.days == 36_500


ASSIGNMENTS = st.sampled_from(
    ["seed=1", "seed=0", "train.loss=softmax", "model.pointer=false", "triples.feedback=[]"]
)


@given(st.lists(ASSIGNMENTS), st.sampled_from(["default", "classic"]))
def test_inferred_choices_reproduce_the_manifests_settings(assignments, preset):
    expected = load_settings(None, assignments, preset)
    assert infer_choices(expected.model_dump(mode="json")).build_settings() == expected


@given(st.lists(ASSIGNMENTS, max_size=5))
def test_assignments_over_several_runs_equal_those_of_one_run(assignments):
    choices = Choices()
    for assignment in assignments:
        stored = choices.apply_options(assignments=[assignment]).prepare_for_storage()
        choices = Choices.model_validate_json(stored.model_dump_json())
    assert choices.build_settings() == load_settings(None, assignments)


def test_damaged_settings_file_is_reported(directory):
    run_job(directory)
    (directory.root / SETTINGS_FILE).write_text("{")
    with pytest.raises(UserError, match=f"{SETTINGS_FILE} is damaged"):
        run_job(directory)


def test_settings_command_shows_values_and_sources(directory, capsys):
    run_job(directory, "seed=4", f"memory.url={REDIS_URL}", toml="memory.days = 365")
    manage_settings(str(directory.root))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["seed", "4", "--set"] in rows
    assert ["memory.days", "365.0", "--config"] in rows
    manage_settings(str(directory.root), as_json=True)
    result = json.loads(output := capsys.readouterr().out)
    assert (result["values"]["train.epochs"], result["uses_redis"]) == (2, True)
    assert "hunter" not in output


def test_settings_command_unsets_keys_and_sections(directory):
    toml = f'train.epochs = 5\nmemory.url = "{REDIS_URL}"'
    run_job(directory, "seed=4", "train.margin=2", "privacy.min_users=9", toml=toml)
    manage_settings(str(directory.root), unset=["train", "privacy.min_users", "memory.url"])
    assert run_job(directory) == Settings(seed=4)
    with pytest.raises(UserError, match="Cannot unset 'sead'"):
        manage_settings(str(directory.root), unset=["sead"])
