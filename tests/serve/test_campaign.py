"""Tests of a simulated campaign, from its rules and posted events to what other users see."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from fmn import Site
from fmn.simulate.campaign import (
    DECOY_QUERIES,
    LAUNCH_QUERIES,
    RULES_FILE,
    SURGE_FILE,
    write_campaign,
)
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import (
    build_bearer_header,
    get_completions,
    post_event,
    run_server,
)
from tests.support.redis_server import RedisServer, wait_until

# Each request opens a connection, so that all workers get some.
CONNECTION_COUNT = 12


@pytest.fixture
def campaign(tmp_path):
    write_campaign(tmp_path / "campaign")
    return tmp_path / "campaign"


def run_fmn(*arguments):
    command = [sys.executable, "-m", "fmn", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def sample_workers(clients, prefix):
    """Return the completions of `prefix` from several connections to each of `clients`."""
    lists = []
    for client in clients * CONNECTION_COUNT:
        options = {"base_url": client.base_url, "headers": client.headers}
        with httpx.Client(**options, trust_env=False, verify=False) as connection:
            lists.append(get_completions(connection, prefix, "newcomer"))
    return lists


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_surge_and_erasure_reach_every_worker(output_directory, campaign, tmp_path, store):
    with ExitStack() as stack:
        directories, settings = [output_directory], []
        if store == "redis":
            settings = [f"memory.url={stack.enter_context(RedisServer(tmp_path)).url}"]
            replica = shutil.copytree(output_directory.root, tmp_path / "replica")
            directories.append(OutputLayout(replica))
        options = [f"--set={setting}" for setting in settings]
        clients = [
            stack.enter_context(run_server(directory, *options, "--workers", str(worker_count)))[1]
            for directory, worker_count in zip(directories, (2, 1), strict=False)
        ]
        body = json.loads((campaign / SURGE_FILE).read_bytes())
        body["events"] += [{"user": f"u-{n}", "query": "zorblax"} for n in range(6)]
        clients[0].post("/v1/events", json=body).raise_for_status()

        wait_until(lambda: all(texts == ["zorblax"] for texts in sample_workers(clients, "zorb")))
        for query in LAUNCH_QUERIES:
            assert query in get_completions(clients[-1], "", "newcomer")
        for decoy in DECOY_QUERIES.values():
            assert decoy not in get_completions(clients[-1], decoy[:-1], "newcomer")
        assert Site(output_directory.root, settings=settings).complete("zorb")[0].text == "zorblax"
        trends = json.loads(run_fmn("trends", directories[-1].root, "--json", *options).stdout)
        assert {t["text"] for t in trends if not t["hidden_because"]} == {
            *LAUNCH_QUERIES,
            "zorblax",
        }

        clients[-1].delete("/v1/users/u-0").raise_for_status()
        wait_until(lambda: not any(sample_workers(clients, "zorb")))


def test_erasure_leaves_no_vote_in_the_sqlite_files(client, output_directory):
    post_event(client, "zorblax")
    client.app.state.service.update_trends()
    assert client.app.state.service.histories.store.read_votes(0, 1)
    client.delete("/v1/users/ann").raise_for_status()
    assert not any(b"zorblax" in file.read_bytes() for file in output_directory.memory.iterdir())


@pytest.mark.parametrize(("is_enabled", "expected"), [("true", ["zorblax"]), ("false", [])])
def test_trends_can_be_disabled(start_client, is_enabled, expected):
    client = start_client(f"trends.enabled={is_enabled}")
    for number in range(40):
        post_event(client, "zorblax", f"u-{number}")
    client.app.state.service.update_trends()
    assert get_completions(client, "zorb", "newcomer") == expected


def test_rules_apply_without_a_restart(client, output_directory, campaign):
    assert "blackberry" in get_completions(client, "black")
    shutil.copy(campaign / RULES_FILE, output_directory.root)
    assert not any("blackberry" in text for text in get_completions(client, "black"))
    assert get_completions(client, "")[0] == "Apple launch event"
    assert "apple phone" in get_completions(client, "apple handset")


def test_token_cannot_see_a_rule_before_its_start(client, output_directory):
    (output_directory.root / RULES_FILE).write_text(
        '[[pin]]\nprefix = ""\nsuggestions = "Secret sale"\nstart = 2090-01-01'
    )
    assert get_completions(client, "", at="2090-01-02T00:00:00Z")[0] == "Secret sale"
    token = client.post("/v1/tokens", json={"user": "ann"}).json()["token"]
    client.headers.update(build_bearer_header(token))
    assert "Secret sale" not in get_completions(client, "", at="2090-01-02T00:00:00Z")


def test_rules_command_previews_a_draft_and_reports_an_invalid_file(output_directory, campaign):
    root, draft = output_directory.root, campaign / RULES_FILE
    with draft.open("a") as file:
        file.write('[[pin]]\nquery = "jam"\nsuggestions = "Blackberry jam"\nscope = "atlantis"')
    result = json.loads(
        run_fmn("rules", root, "black", "--complete", "--file", draft, "--json").stdout
    )
    changes = {change.pop("text"): change for change in result["suggestions"]}
    assert changes["blackberry"] == {"before": 1, "after": None, "rules": ["block 1"]}
    assert result["warnings"] == [
        "pin 2: the release has no scope 'atlantis'",
        "pin 2: 'Blackberry jam' is hidden by block 1",
    ]
    assert Site(root).complete("black")[0].text == "blackberry"

    (root / RULES_FILE).write_text('[[boost]]\nterms = "jam"\nfactor = -1')
    process = run_fmn("rules", root)
    assert process.returncode != 0
    assert "boost 1 on line 1: factor" in process.stderr
    assert "Traceback" not in process.stderr
