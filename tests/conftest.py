"""Fixtures and options that all tests share."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These may name production credentials or servers.
for variable in ("FMN_MEMORY_URL", "FMN_API_KEY"):
    os.environ.pop(variable, None)

QUICK_RUN = ["train.min_steps=150", "replay.test_searches=300", "model.ngram_buckets=4096"]


def pytest_addoption(parser):
    description = "the output directory of an earlier session's `fmn run`, to skip running it again"
    parser.addoption("--pipeline-output", type=Path, help=description)


@pytest.fixture(scope="session")
def spark():
    from fmn_pipelines.spark.session import get_spark_session

    session = get_spark_session(log_bytes=0)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def simulated_log(tmp_path_factory):
    from fmn.simulate import write_log
    from tests.support.ambiguous_sessions import generate_pattern_sessions, generate_sessions

    path = tmp_path_factory.mktemp("log") / "simulated.jsonl"
    write_log(path, 6000)
    with path.open("a", encoding="utf-8") as log:
        log.writelines(f"{event.model_dump_json()}\n" for event in generate_sessions(900))
        log.writelines(f"{event.model_dump_json()}\n" for event in generate_pattern_sessions(400))
    return path


@pytest.fixture(scope="session")
def pipeline_output(simulated_log, tmp_path_factory, pytestconfig):
    """The output directory of a real `fmn run`. Copy it before writing to it."""
    if existing_output := pytestconfig.getoption("pipeline_output"):
        return existing_output
    output_directory = tmp_path_factory.mktemp("pipeline_output") / "输出 directory"
    command = [sys.executable, "-m", "fmn", "run", simulated_log, "--out", output_directory]
    command += [f"--set={setting}" for setting in QUICK_RUN]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    (output_directory.parent / "output.txt").write_text(process.stdout + process.stderr)
    return output_directory


@pytest.fixture(scope="session")
def small_release(tmp_path_factory):
    from tests.support.release_builder import write_release

    return write_release(tmp_path_factory.mktemp("small release"))


@pytest.fixture(scope="session")
def scoped_release(tmp_path_factory):
    from tests.support.scoped_release import write_scoped_release

    return write_scoped_release(tmp_path_factory.mktemp("scoped release"))


@pytest.fixture
def make_suggester(small_release, tmp_path):
    from tests.support.release_builder import open_suggester

    return partial(open_suggester, small_release, tmp_path)


@pytest.fixture(scope="session")
def suggester(small_release):
    from tests.support.release_builder import open_suggester

    return open_suggester(small_release, small_release)


def pytest_collection_modifyitems(items):
    """Put each test in one tier: system, integration, or the unmarked one of `make test`."""
    for item in items:
        if item.path.parent.name == "system":
            item.add_marker(pytest.mark.system)
        elif item.path.parent.name == "stages" or "pipeline_output" in item.fixturenames:
            item.add_marker(pytest.mark.integration)
