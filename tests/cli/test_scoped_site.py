"""A simulated site with storefronts, from its log to commands, Python and HTTP."""

import json
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient

from fmn import Site, text
from fmn.serve.app import create_app
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.service import Service
from fmn.simulate import write_log
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import API_KEY, build_bearer_header
from tests.support.pipeline_commands import build_run_command

pytestmark = pytest.mark.integration
SCOPES = ["store-1", "store-2", "store-3"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("storefronts")
    write_log(root / "log.jsonl", 5000, scope_count=len(SCOPES))
    command = [*build_run_command(root / "log.jsonl", root / "out"), "--set=replay.fit_searches=50"]
    subprocess.run(command, check=True, capture_output=True)
    return root / "out"


def run_fmn(*arguments):
    command = [sys.executable, "-m", "fmn", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_exported_query_and_category_has_three_users_in_its_scope(directory, tmp_path):
    users = defaultdict(set)
    for line in (directory.parent / "log.jsonl").read_text(encoding="utf-8").splitlines():
        with suppress(ValueError):  # the simulator truncates a few lines
            event = json.loads(line)
            query, results = text.normalize_query(event["query"]), event.get("results", ())
            for scope in (None, event.get("scope")):
                for category in (None, *(item["category"] for item in results if item["clicked"])):
                    users[scope, query, category].add(event.get("user"))
    assert run_fmn("export", directory, tmp_path / "all.parquet").returncode == 0
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert {row["scope"] for row in rows if row["category"]} == {None, *SCOPES}
    assert min(len(users[row["scope"], row["query"], row["category"]]) for row in rows) == 3


def test_service_batch_and_python_give_the_same_scoped_list(directory, tmp_path):
    assert list(json.loads(run_fmn("scopes", directory, "--json").stdout)) == SCOPES
    (queries := tmp_path / "queries.txt").write_text("a\n")
    run_fmn(
        "batch", directory, queries, tmp_path / "lists.parquet", "--complete", "--scope=store-2"
    )
    rows = pq.read_table(tmp_path / "lists.parquet", columns=["text", "category"]).to_pylist()
    site = Site(directory)
    expected = [
        {"text": s.text, "category": s.category} for s in site.complete("a", scope="store-2")
    ]
    assert rows == expected != []
    assert [row["text"] for row in rows] != [suggestion.text for suggestion in site.complete("a")]

    reloader = ReleaseReloader(OutputLayout(directory), None, [f"serve.api_key={API_KEY}"])
    app, headers = create_app(Service(reloader)), build_bearer_header(API_KEY)
    with TestClient(app, base_url="http://127.0.0.1:8080", headers=headers) as client:
        suggestions = client.get("/v1/complete?prefix=a&scope=store-2").json()["suggestions"]
        assert [{name: item[name] for name in rows[0]} for item in suggestions] == rows
        client.post(
            "/v1/events",
            json={"events": [{"user": "ann", "query": "zebra rug", "scope": "store-2"}]},
        )
        for scope, expected_texts in (("store-2", ["zebra rug"]), ("store-1", [])):
            response = client.get(f"/v1/complete?prefix=zebra r&user=ann&scope={scope}").json()
            assert [item["text"] for item in response["suggestions"]] == expected_texts
        for path in ("/v1/suggest", "/v1/complete", "/v1/opensearch"):
            response = client.get(path, params={"q": "a", "scope": "mars"})
            assert (response.status_code, response.json()["detail"][0]["type"]) == (
                422,
                "unknown_scope",
            )


def test_command_reports_an_unknown_scope_without_a_traceback(directory):
    process = run_fmn("suggest", directory, "apple", "--scope", "Store-1")
    assert process.returncode == 2
    assert "Did you mean 'store-1'?" in process.stderr
    assert "Traceback" not in process.stderr
