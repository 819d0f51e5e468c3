"""The tests run on the pins of constraints.txt, so users may install nothing older."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

CHECKOUT = Path(__file__).parents[2]


def find_version(requirement, operator):
    versions = (
        Version(item.version) for item in requirement.specifier if item.operator == operator
    )
    return next(versions, None)


def test_lower_bound_of_each_runtime_dependency_is_the_tested_version():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    constraint_lines = (CHECKOUT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pinned_versions = {
        canonicalize_name(pin.name): find_version(pin, "==")
        for pin in (Requirement(line) for line in constraint_lines if not line.startswith("#"))
    }
    requirements = [
        Requirement(line) for lines in [project["dependencies"], *extras] for line in lines
    ]
    assert [
        str(requirement)
        for requirement in requirements
        if requirement.name != project["name"]
        and find_version(requirement, ">=") != pinned_versions[canonicalize_name(requirement.name)]
    ] == []
