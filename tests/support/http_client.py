"""Starts and calls the HTTP service in tests."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from fmn.release.registry import activate_release, read_active_name
from tests.support.redis_server import find_free_port, wait_until

API_KEY = "a-key-for-tests-that-is-long-enough"


def build_bearer_header(credential):
    """Return the Authorization header for `credential`, or no header if it is empty."""
    return {"Authorization": f"Bearer {credential}"} if credential else {}


def post_event(client, query, user="ann", headers=None, **fields):
    """Post one search by `user` for `query` with extra `fields`, and return the response."""
    event = {"user": user, "query": query, **fields}
    return client.post("/v1/events", json={"events": [event]}, headers=headers)


def get_history_queries(client, user="ann"):
    """Return the queries in the stored history of `user`."""
    return [event["query"] for event in client.get(f"/v1/users/{user}").json()["events"]]


def get_completions(client, prefix, user="ann", **parameters):
    """Return the texts of the completions of `prefix` for `user`."""
    response = client.get("/v1/complete", params={"prefix": prefix, "user": user, **parameters})
    return [suggestion["text"] for suggestion in response.raise_for_status().json()["suggestions"]]


def read_logged_events(output_directory):
    """Return the JSON records in the event log of `output_directory`."""
    files = sorted(output_directory.events.glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


@contextmanager
def run_server(output_directory, *options, launcher=("-m", "fmn"), api_key=API_KEY):
    """Run `fmn serve` in its own process group. Yield it and a client that sends `api_key`."""
    port = find_free_port()
    command = [
        sys.executable,
        *launcher,
        "serve",
        str(output_directory.root),
        "--port",
        str(port),
        *options,
    ]
    output_directory.local_directory.parent.mkdir(parents=True, exist_ok=True)
    with (
        (output_directory.local_directory.parent / "serve.log").open("ab") as log_file,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client,
    ):
        client.headers.update(build_bearer_header(api_key))
        environment = os.environ | {"FMN_API_KEY": api_key or ""}
        process = subprocess.Popen(
            command, stdout=log_file, stderr=log_file, env=environment, start_new_session=True
        )
        try:
            wait_until(lambda: process.poll() is not None or is_healthy(client))
            assert process.poll() is None, read_server_log(output_directory)
            yield process, client
        finally:
            process.terminate()
            process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_healthy(client):
    """Return whether the server of `client` passes its health check."""
    try:
        return client.get("/healthz").is_success
    except httpx.TransportError:
        return False


def read_server_log(output_directory):
    """Return the output of the servers that `run_server` started on `output_directory`."""
    return (output_directory.local_directory.parent / "serve.log").read_text()


def republish_release(output_directory, damaged=False):
    """Activate a copy of the active release under a later name, and return that name.

    If `damaged`, the copy's largest file is corrupted.
    """
    active_name = read_active_name(output_directory)
    path = shutil.copytree(
        output_directory.releases / active_name, output_directory.releases / f"{active_name}x"
    )
    if damaged:
        max(path.iterdir(), key=lambda file: file.is_file() * file.stat().st_size).write_bytes(b"?")
    activate_release(output_directory, path.name)
    return path.name
