"""Tests of an output directory on a real S3 server, which listens on loopback."""

import os
import subprocess
import sys

import httpx
import pytest

from fmn.errors import ResourceUnavailableError, UserError
from fmn.history.erasures import read_erasures
from fmn.history.store import hash_user_key
from fmn.release import promotion
from fmn.release.registry import read_active_name
from fmn.runner import lock, stage_cache
from fmn.settings import Settings
from fmn.storage import filesystem
from fmn.storage.atomic_write import delete_staging_files, is_committed, replace_text, stage_locally
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn_pipelines.stages.runner import run_sessionize, run_table_job
from tests.conftest import QUICK_RUN
from tests.support.http_client import get_completions, post_event, run_server
from tests.support.redis_server import find_free_port, wait_until

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    port, state_home = find_free_port(), tmp_path_factory.mktemp("s3")
    endpoint = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]

    def create_bucket():
        try:
            return httpx.put(f"{endpoint}/site", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name
            for name in os.environ
            if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "XDG_STATE_HOME": str(state_home),
        }.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(create_bucket)
            yield filesystem.parse_path("s3a://site/")
        finally:
            server.kill()
            server.wait()


def run_python(*arguments):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stderr


def test_training_from_publishing_to_and_serving_from_s3(
    bucket, pipeline_output, tmp_path, monkeypatch
):
    output_directory = OutputLayout(bucket / "输出 100%")
    for table in ("sessions", "vocab", "candidates", "triples"):
        for name in filesystem.list_files(pipeline_output / table):
            filesystem.copy_file(
                pipeline_output / table / name, output_directory.root / table / name
            )
    options = [
        f"--set={assignment}" for assignment in (*QUICK_RUN, "train.min_steps=25", "train.epochs=1")
    ]
    options += ["--set=replay.test_searches=20", "--set=replay.fit_searches=20"]
    run_python("-m", "fmn.train", f"--parquet={output_directory.triples}", *options)
    run_python("jobs/publish_index.py", f"--out={output_directory.root}", *options)
    first_release = read_active_name(output_directory)
    assert b"<html" in output_directory.report.read_bytes()

    with monkeypatch.context() as server:
        server.setenv("XDG_STATE_HOME", str(tmp_path))  # another machine
        with run_server(output_directory) as (_, client):
            post_event(client, "zanzibar ferry")
            assert get_completions(client, "zanz")[0] == "zanzibar ferry"
            assert "apple" in get_completions(client, "appl")
            replace_text(output_directory.root / "blocklist.txt", "apple")
            wait_until(lambda: "apple" not in get_completions(client, "appl"))
            run_python(
                "jobs/publish_index.py", f"--out={output_directory.root}", *options, "--set=seed=1"
            )
            wait_until(lambda: client.get("/healthz").json()["release"] != first_release)
            promotion.roll_back_release(output_directory)
            wait_until(lambda: client.get("/healthz").json()["release"] == first_release)
            client.delete("/v1/users/ann").raise_for_status()
    assert list(read_erasures(output_directory, Settings().memory)) == [hash_user_key("ann")]


def test_interrupted_table_replacement_loses_nothing(bucket, monkeypatch):
    table, copy = bucket / "vocab", filesystem.copy_file

    def write_table(name, failing_prefix=None):
        def copy_or_fail(source, target):
            if failing_prefix and target.parent.name.startswith(failing_prefix):
                raise ConnectionError
            copy(source, target)

        monkeypatch.setattr(filesystem, "copy_file", copy_or_fail)
        with stage_locally(table) as staging_path:
            (staging_path / name).write_text(name)

    write_table("old")
    with pytest.raises(ConnectionError):
        write_table("new", failing_prefix=".vocab")
    assert list(filesystem.list_files(table)) == ["old"]
    with pytest.raises(ConnectionError):
        write_table("new", failing_prefix="vocab")
    with pytest.raises(UserError, match=r"Run jobs/build_vocab\.py first"):
        stage_cache.require_table(table, "vocab")
    monkeypatch.setattr(filesystem, "copy_file", copy)
    delete_staging_files(bucket)
    assert is_committed(table)
    assert list(filesystem.list_files(table)) == ["new"]


def test_uri_options_configure_client_and_are_not_part_of_key(bucket):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    directory = filesystem.parse_path(
        f"s3://site/options?endpoint_override={endpoint}&region=eu-west-1"
    )
    replace_text(directory / "current", "release")
    assert filesystem.resolve_filesystem(directory)[0].region == "eu-west-1"
    assert list(filesystem.list_files(bucket / "options")) == ["current"]


def test_lost_lease_stops_delete_on_s3(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    output_directory = OutputLayout(bucket / "leased")
    with lock.lock_output_directory(output_directory):
        replace_text(output_directory.current, "release")
        replace_text(output_directory.root / ".lock", "successor")
        with pytest.raises(ResourceUnavailableError, match="lost its lease"):
            filesystem.remove_path(output_directory.current)
    assert output_directory.current.exists()


def test_spark_writes_to_a_uri_without_renaming(
    spark, simulated_log, pipeline_output, tmp_path, monkeypatch
):
    """PySpark comes with no S3 connector, so this uses Hadoop's local file system."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    output_directory = OutputLayout(filesystem.RemotePath(f"file://{tmp_path}/out"))
    run_sessionize([f"file://{simulated_log}"], output_directory, Settings())
    run_table_job(stage_cache.BUILD_VOCAB, output_directory, Settings())
    actual, expected = (
        open_dataset(table).to_table()
        for table in (output_directory.vocab, pipeline_output / "vocab")
    )
    assert actual.sort_by("id") == expected.sort_by("id")
