"""Runs OpenSearch's completion suggester on loopback, as the reference for serving."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

SEARCH_PATH = "/pool/_search?filter_path=suggest.*.options.text"
JSON_HEADERS = {"Content-Type": "application/json"}
_STARTUP_TIMEOUT_SECONDS = 300


@contextmanager
def run_opensearch(prefix: Path) -> Iterator[tuple[int, int]]:
    """Run the OpenSearch of the conda environment at `prefix`. Yield its port and process id."""
    with TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        listener.close()
        home = Path(shutil.copytree(prefix / "libexec" / "opensearch", Path(directory, "home")))
        for name in ("plugins", "extensions"):
            (home / name).mkdir(exist_ok=True)
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        for path in (Path(directory), home, *home.rglob("*")) if user else ():
            shutil.chown(path, user)
        settings = {"network.host": "127.0.0.1", "http.port": port, "discovery.type": "single-node"}
        settings["cluster.routing.allocation.disk.threshold_enabled"] = "false"
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms2g -Xmx2g",
        }
        command = [home / "bin" / "opensearch", *(f"-E{k}={v}" for k, v in settings.items())]
        with subprocess.Popen(
            command, cwd=home, env=environment, user=user, stdout=subprocess.DEVNULL
        ) as process:
            try:
                _wait_until_ready(port, process)
                yield port, process.pid
            finally:
                process.kill()


def load_queries(port: int, weighted_inputs: Iterable[tuple[list[str], int]]) -> None:
    """Index `weighted_inputs` at `port`: each query's inputs, and its weight."""
    mapping = {"properties": {"suggest": {"type": "completion", "analyzer": "standard"}}}
    settings = {"number_of_shards": 1, "number_of_replicas": 0}
    _send_request(port, "PUT", "/pool", json.dumps({"settings": settings, "mappings": mapping}))
    for batch in batched(weighted_inputs, 20_000, strict=False):
        documents = (json.dumps({"suggest": {"input": i, "weight": weight}}) for i, weight in batch)
        lines = "".join(f'{{"index": {{}}}}\n{document}\n' for document in documents)
        if _send_request(port, "POST", "/pool/_bulk", lines)["errors"]:
            raise RuntimeError("OpenSearch refused some of the pool's queries.")
    _send_request(port, "POST", "/pool/_forcemerge?max_num_segments=1")
    _send_request(port, "POST", "/pool/_refresh")


def build_search_body(prefix: str) -> bytes:
    """Return the request for ten completions of `prefix`, with one typo allowed."""
    completion = {"field": "suggest", "size": 10, "fuzzy": {"fuzziness": 1, "unicode_aware": True}}
    body = {"_source": False, "suggest": {"list": {"prefix": prefix, "completion": completion}}}
    return json.dumps(body).encode()


def _wait_until_ready(port: int, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            _send_request(port, "GET", "/_cluster/health?wait_for_status=green")
        except OSError, RuntimeError:
            time.sleep(1)
        else:
            return
    raise RuntimeError(f"OpenSearch did not start on port {port}.")


def _send_request(port: int, method: str, path: str, body: str | None = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request(method, path, body and body.encode(), JSON_HEADERS)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path} returned status {response.status}: {response.read()!r}")
        return json.load(response)
