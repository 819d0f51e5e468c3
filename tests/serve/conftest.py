"""Fixtures that run the service on a copy of the pipeline's output, and a browser."""

import shutil
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from fmn.serve.app import create_app
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.service import Service
from fmn.storage.output_layout import OutputLayout
from tests.support.http_client import API_KEY, build_bearer_header


@pytest.fixture
def output_directory(pipeline_output, tmp_path):
    """An output directory with a release and no histories."""
    ignore_large_tables = shutil.ignore_patterns("memory", "sessions", "triples")
    return OutputLayout(
        shutil.copytree(pipeline_output, tmp_path / "out", ignore=ignore_large_tables)
    )


@pytest.fixture
def start_client(output_directory):
    """A function that starts the application, and returns a client that sends `api_key`, if any."""
    with ExitStack() as stack:

        def create_client(*assignments, output_directory=output_directory, api_key=API_KEY):
            key_assignments = [f"serve.api_key={api_key}"] if api_key else []
            app = create_app(
                Service(ReleaseReloader(output_directory, None, [*key_assignments, *assignments]))
            )
            client = TestClient(
                app, base_url="http://127.0.0.1:8080", headers=build_bearer_header(api_key)
            )
            return stack.enter_context(client)

        yield create_client


@pytest.fixture
def client(start_client):
    return start_client()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is missing: `make test-integration` installs it."
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser, request):
    """A page in a new browser context, whose options are the fixture's parameter, if any."""
    with browser.new_context(**getattr(request, "param", {})) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def server_directory(pipeline_output, tmp_path_factory):
    """An output directory for a service that a module's tests share."""
    return OutputLayout(shutil.copytree(pipeline_output, tmp_path_factory.mktemp("server") / "out"))
