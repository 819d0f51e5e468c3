"""Tests that the files in deploy/ agree with the command line, the settings and each other."""

import json
import re
from pathlib import Path

import pytest
import typer
import yaml

from fmn.cli import main
from fmn.settings import load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"


def read_instruction(image, name):
    """Return the argument of the instruction `name` in the Dockerfile of `image`."""
    dockerfile = (DEPLOY / f"{image}.Dockerfile").read_text()
    return re.search(f"^{name} (.*)", dockerfile, re.MULTILINE)[1]


def read_pod_spec(image):
    """Return the pod of the first object in the manifest of `image`."""
    spec = next(yaml.safe_load_all((DEPLOY / "kubernetes" / f"{image}.yaml").read_text()))["spec"]
    return spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]


@pytest.mark.parametrize(("image", "expected_command"), [("server", "serve"), ("jobs", "run")])
def test_container_arguments_parse_and_name_one_output_directory(
    image, expected_command, monkeypatch
):
    apps = []
    monkeypatch.setattr("fmn.cli.options.run_app", apps.append)
    main()
    command = typer.main.get_command(apps[0]).commands[expected_command]
    for name, *arguments in (
        json.loads(read_instruction(image, "CMD")),
        yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][image]["command"],
        read_pod_spec(image)["containers"][0]["args"],
    ):
        assert name == expected_command
        assert "/data/out" in command.make_context(name, arguments).params.values()


@pytest.mark.parametrize("image", ["server", "jobs"])
def test_image_and_pod_have_same_user_and_project_python(image):
    context = read_pod_spec(image)["securityContext"]
    assert read_instruction(image, "USER") == "10001:10001"
    assert (context["runAsUser"], context["runAsGroup"]) == (10001, 10001)
    python_version = (DEPLOY.parent / ".python-version").read_text().strip()
    assert read_instruction(image, "FROM").startswith(f"python:{python_version}-")


def test_settings_file_is_valid():
    assert load_settings(DEPLOY / "fmn.toml").window.days == 90
