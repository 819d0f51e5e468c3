"""`fmn serve` as a process."""

import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from fmn.errors import UserError
from tests.support.http_client import (
    API_KEY,
    build_bearer_header,
    get_history_queries,
    is_healthy,
    post_event,
    read_logged_events,
    read_server_log,
    republish_release,
    run_server,
)
from tests.support.redis_server import find_free_port, wait_until

pytestmark = pytest.mark.integration
NEW_CONNECTION = {"Connection": "close"}


def test_acknowledged_events_survive_kill_9_of_every_worker(output_directory):
    acknowledged, indices = [], count()

    def post_events(client):
        with suppress(httpx.TransportError):
            while (index := next(indices)) < 900:
                post_event(
                    client, f"query {index}", f"user{index}", headers=NEW_CONNECTION
                ).raise_for_status()
                acknowledged.append(index)

    with (
        run_server(output_directory, "--workers", "2") as (process, client),
        ThreadPoolExecutor(4) as pool,
    ):
        writers = [pool.submit(post_events, client) for _ in range(4)]
        wait_until(lambda: len(acknowledged) > 50)
        os.killpg(process.pid, signal.SIGKILL)
        for writer in writers:
            writer.result()
    with run_server(output_directory) as (_, client):
        for index in acknowledged:
            assert get_history_queries(client, f"user{index}") == [f"query {index}"]
    assert {f"query {index}" for index in acknowledged} <= {
        line["query"] for line in read_logged_events(output_directory)
    }


def test_workers_reload_release_aggregate_metrics_and_exit_with_parent(output_directory):
    with run_server(output_directory, "--workers", "2") as (process, client):
        client.headers.update(NEW_CONNECTION)
        # Each worker has its own log file, so two files prove that both have responded.
        wait_until(
            lambda: post_event(client, "pear") and len([*output_directory.events.iterdir()]) >= 2
        )
        expected_metric = (
            f'fmn_events_total{{outcome="stored"}} {len(read_logged_events(output_directory))}.0'
        )
        assert expected_metric in client.get("/metrics").text

        new_release = republish_release(output_directory)

        def have_both_workers_reloaded():
            assert client.get("/v1/suggest?q=apple&user=ann").json()["suggestions"]
            return (
                f'{{outcome="loaded",release="{new_release}"}} 2.0' in client.get("/metrics").text
            )

        wait_until(have_both_workers_reloaded)
        process.kill()
        wait_until(lambda: not is_healthy(client))


def test_metrics_recover_after_their_directory_is_deleted(output_directory, tmp_path, monkeypatch):
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    with run_server(output_directory, "--workers", "2", api_key=None) as (_, client):
        client.headers.update(
            NEW_CONNECTION
            | build_bearer_header((output_directory.root / "api_key").read_text().strip())
        )
        # Both workers log an event, so both accept the generated key.
        wait_until(
            lambda: (
                post_event(client, "pear").raise_for_status()
                and len([*output_directory.events.iterdir()]) >= 2
            )
        )
        [metrics_directory] = temporary_directory.glob("fmn-metrics-*")
        shutil.rmtree(metrics_directory)
        assert client.get("/metrics").status_code == 200
        wait_until(lambda: len([*metrics_directory.glob("histogram_*.db")]) == 2)
        for _ in range(10):
            post_event(client, "apple")
        assert 'fmn_events_total{outcome="stored"} 10.0' in client.get("/metrics").text


def test_playground_link_on_a_terminal_holds_the_generated_key(output_directory):
    command = [
        sys.executable,
        "-m",
        "fmn",
        "serve",
        output_directory.root,
        "--port",
        str(find_free_port()),
    ]
    controller, terminal = pty.openpty()
    with subprocess.Popen(command, stderr=terminal) as process, os.fdopen(controller) as output:
        os.close(terminal)
        try:
            link = next(line for line in output if "http://" in line)
        finally:
            process.terminate()
    assert f"/#credential={(output_directory.root / 'api_key').read_text().strip()}" in link


def test_server_needs_no_training_library_and_logs_no_user_data(output_directory):
    blocked = ["torch", "onnx", "pyspark", "great_expectations", "altair", "jinja2"]
    code = f"import sys, fmn.cli; sys.modules.update(dict.fromkeys({blocked})); fmn.cli.main()"
    options = ["--set", "serve.access_log=true"]
    with run_server(output_directory, *options, launcher=("-c", code)) as (_, client):
        assert post_event(client, "zanzibar", "annabel").is_success
        assert client.get("/v1/suggest?q=zanzibar&user=annabel").is_success
        client.get("/v1/suggest?q=zanzibar&k=annabel")
        client.get("/annabel", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
        assert client.delete("/v1/users/annabel").headers["Cache-Control"] == "no-store"
    assert "DELETE /v1/users/{user} 204" in read_server_log(output_directory)
    assert not [
        secret
        for secret in ("zanzibar", "annabel", API_KEY)
        if secret in read_server_log(output_directory)
    ]


def test_user_errors_are_reported_without_traceback(output_directory):
    def run_failing_server(*arguments):
        command = [sys.executable, "-m", "fmn", "serve", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == UserError.exit_code
        assert "Traceback" not in result.stderr
        return result.stderr

    empty_directory = output_directory.root / "nowhere"
    assert "no directory" in run_failing_server(empty_directory)
    empty_directory.mkdir()
    assert "no release" in run_failing_server(empty_directory)
    with socket.create_server(("127.0.0.1", 0)) as bound_socket:
        port = str(bound_socket.getsockname()[1])
        assert "already in use" in run_failing_server(
            output_directory.root, "--port", port, "--workers", "2"
        )
        assert "32 or more" in run_failing_server(
            output_directory.root, "--port", port, "--set", "serve.api_key=short"
        )


def test_schemathesis_finds_no_server_error_or_schema_violation(output_directory):
    with run_server(output_directory) as (_, client):
        command = [sys.executable, "-m", "schemathesis.cli", "run"]
        command += [str(client.base_url.join("/openapi.json")), "--generation-deterministic"]
        command += ["--checks", "not_a_server_error,response_schema_conformance"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "25"]
        command += [
            "--header",
            f"Authorization: Bearer {API_KEY}",
            "--suppress-health-check",
            "all",
        ]
        result = subprocess.run(
            command, capture_output=True, text=True, cwd=output_directory.root.parent, check=False
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert read_logged_events(output_directory), "No generated event was valid."
    assert "Traceback" not in read_server_log(output_directory)
