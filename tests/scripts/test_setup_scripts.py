"""Runs the setup scripts with a minimal PATH, on which the installers are stubs."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

SCRIPTS = Path(__file__).parents[2] / "scripts"
JAVA = """echo 'openjdk version "{}" 2025-04-15' >&2"""
# `-m venv` copies this interpreter into .venv, and `-m pip` records its last argument.
FAKE_PYTHON = """
for last; do :; done
case $2 in
import\\ sys*) echo VERSION ;;
venv) rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python; echo venv >>calls ;;
pip) echo "pip $last" >>calls; [ ! -f offline ] ;;
esac
"""
PYTHON, NEWER_PYTHON = (FAKE_PYTHON.replace("VERSION", version) for version in ("3.14", "3.15"))


class FakeMachine:
    """A checkout and a directory of stub executables, both under `root`."""

    def __init__(self, root):
        self.bin, self.checkout = root / "bin", root / "我的 项目"
        self.bin.mkdir()
        (self.checkout / ".venv/bin").mkdir(parents=True)
        shutil.copytree(SCRIPTS, self.checkout / "scripts")
        shutil.copy(SCRIPTS.with_name(".python-version"), self.checkout)
        for name in ("pyproject.toml", "constraints.txt", "calls"):
            (self.checkout / name).touch()
        for name in (
            "sh",
            "sed",
            "ln",
            "mkdir",
            "cp",
            "rm",
            "cat",
            "cksum",
            "chmod",
            "env",
            "tail",
        ):
            (self.bin / name).symlink_to(shutil.which(name))
        self.install_stub("id", "echo 1000")

    def install_stub(self, name, body):
        path = self.bin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def run_script(self, script, *arguments, **environment):
        return subprocess.run(
            ["sh", SCRIPTS / script, *arguments],
            cwd=self.checkout,
            env={"PATH": str(self.bin), **environment},
            capture_output=True,
            text=True,
        )

    @property
    def calls(self):
        return (self.checkout / "calls").read_text().splitlines()

    @property
    def linked_java(self):
        return (self.checkout / ".venv/bin/java").resolve()


@pytest.fixture
def machine(tmp_path):
    return FakeMachine(tmp_path)


@pytest.mark.parametrize("version", ["17.0.15", "21", "25-ea"])
def test_programs_keeps_supported_java(machine, version):
    machine.install_stub("java", JAVA.format(version))
    result = machine.run_script("programs.sh", "java")
    assert (result.returncode, result.stderr) == (0, "")
    assert not machine.linked_java.exists()


@pytest.mark.parametrize("java", [JAVA.format("1.8.0_402"), JAVA.format("11.0.2"), "exit 1"])
def test_programs_without_installer_prints_one_line_instruction(machine, java):
    machine.install_stub("java", java)
    machine.install_stub("apt-get", "echo apt-get >>calls")
    machine.install_stub("sudo", "exit 1")
    result = machine.run_script("programs.sh", "java")
    assert result.returncode == 1
    assert result.stderr.startswith("Install Java 17 or newer")
    assert result.stderr.count("\n") == 1
    assert machine.calls == []


def test_programs_prefers_java_on_path_to_outdated_java_home(machine):
    machine.install_stub("old/bin/java", JAVA.format("11.0.2"))
    supported_java = machine.install_stub("java", JAVA.format("17.0.15"))
    assert (
        machine.run_script("programs.sh", "java", JAVA_HOME=str(machine.bin / "old")).returncode
        == 0
    )
    assert machine.linked_java == supported_java


def test_programs_installs_java_from_conda_forge_once(machine):
    java = machine.install_stub("packaged/java", JAVA.format("21"))
    machine.install_stub("conda", f'echo "$*" >>calls; mkdir -p "$4/bin"; cp "{java}" "$4/bin"')
    for _ in range(2):
        (machine.checkout / ".venv/bin/java").unlink(missing_ok=True)
        assert machine.run_script("programs.sh", "java").returncode == 0
        assert machine.linked_java == machine.checkout / ".tools/java/bin/java"
    (call,) = machine.calls
    assert "--override-channels --channel conda-forge openjdk" in call


def test_programs_falls_back_to_apt_when_conda_fails(machine):
    java = machine.install_stub("packaged/java", JAVA.format("17"))
    machine.install_stub("conda", "exit 1")
    machine.install_stub("sudo", '[ "$1" = -n ] && shift && exec "$@"')
    machine.install_stub(
        "apt-get",
        f'case "$*" in *-21-*) exit 100 ;; *--yes*-17-*) cp "{java}" "{machine.bin}" ;; esac',
    )
    assert machine.run_script("programs.sh", "java").returncode == 0
    assert (machine.bin / "java").exists()


def test_programs_uses_chrome_as_chromium(machine):
    machine.install_stub("google-chrome", 'echo "chrome $*"')
    assert machine.run_script("programs.sh", "chromium").returncode == 0
    launcher = machine.checkout / ".venv/bin/chromium"
    assert subprocess.check_output([launcher, "a"], env={"PATH": machine.bin}) == b"chrome a\n"


def test_venv_installs_packages_only_when_missing_or_stale(machine):
    machine.install_stub("python3", PYTHON)
    for extra in ("all", "all", "dev", "all", "dev"):
        machine.run_script("venv.sh", extra)
    (machine.checkout / "constraints.txt").write_text("numpy==2.0.0")
    machine.run_script("venv.sh", "all")
    assert machine.calls == ["venv", "pip .[all]", "pip .[dev]", "pip .[all]"]


def test_venv_retries_failed_install(machine):
    machine.install_stub("python3", PYTHON)
    (machine.checkout / "offline").touch()
    assert machine.run_script("venv.sh", "dev").returncode == 1
    (machine.checkout / "offline").unlink()
    assert machine.run_script("venv.sh", "dev").returncode == 0
    assert machine.calls == ["venv", "pip .[dev]", "pip .[dev]"]


def test_venv_is_rebuilt_after_checkout_moves(machine):
    machine.install_stub("python3", PYTHON)
    machine.run_script("venv.sh", "dev")
    machine.checkout = machine.checkout.rename(machine.checkout.with_name("elsewhere"))
    machine.run_script("venv.sh", "dev")
    assert machine.calls == ["venv", "pip .[dev]"] * 2


def test_venv_without_required_python_names_it_in_one_line(machine):
    machine.install_stub("python3", NEWER_PYTHON)
    result = machine.run_script("venv.sh", "dev")
    assert (result.returncode, result.stderr.count("\n"), machine.calls) == (1, 1, [])
    assert result.stderr.startswith("Install Python 3.14 ")


@pytest.mark.parametrize("provider", ["python3.14", "uv", "conda"])
def test_venv_uses_required_python_when_default_is_newer(machine, provider):
    machine.install_stub("python3", NEWER_PYTHON)
    python = machine.install_stub("packaged/python", PYTHON)
    programs = {
        "python3.14": PYTHON,
        "uv": f'case $2 in install) : >fetched ;; find) [ -f fetched ] && echo "{python}" ;; esac',
        "conda": f'mkdir -p "$4/bin"; cp "{python}" "$4/bin"',
    }
    machine.install_stub(provider, programs[provider])
    assert machine.run_script("venv.sh", "dev").returncode == 0
    assert "echo 3.14" in (machine.checkout / ".venv/bin/python").read_text()


def test_venv_of_another_python_version_is_rebuilt(machine):
    shutil.copy(
        machine.install_stub("python3", NEWER_PYTHON), machine.checkout / ".venv/bin/python"
    )
    machine.install_stub("python3.14", PYTHON)
    machine.run_script("venv.sh", "dev")
    assert machine.calls == ["venv", "pip .[dev]"]


def test_project_metadata_accepts_only_the_required_python():
    project = tomllib.loads(SCRIPTS.with_name("pyproject.toml").read_text())["project"]
    accepted = SpecifierSet(project["requires-python"]).filter(["3.13", "3.14", "3.15"])
    assert list(accepted) == SCRIPTS.with_name(".python-version").read_text().split()
