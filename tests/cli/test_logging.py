"""Log output and exit codes, each in a process whose logging pytest has not configured."""

import os
import re
import subprocess
import sys

import pytest

JOB = """
import logging
from fmn import errors
from fmn.cli.options import build_app, run_app
from fmn.logging import log_stage

logger = logging.getLogger("fmn.job")

def main():
    with log_stage("Counting"):
        logger.info("5 [bold]rows, 100%")
        logging.getLogger("fmn_pipelines.stage").warning("a gap")
    raise {error}("the cause")

run_app(build_app(job=main))
"""


def run_python(code, is_terminal=False):
    environment = os.environ | {"TTY_COMPATIBLE": str(int(is_terminal))}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("error", "exit_code"),
    [
        ("errors.UserError", 2),
        ("errors.GateRefusedError", 3),
        ("errors.JobCrashError", 1),
        ("OSError", 1),
    ],
)
def test_job_logs_times_and_levels_and_exits_with_the_errors_code(error, exit_code):
    process = run_python(JOB.format(error=error))
    assert process.returncode == exit_code
    assert re.findall(
        r"(?m)^\d{4}-\d\d-\d\dT[\d:]{8}[+-]\d{4} (?!INFO done)(.*)", process.stderr
    ) == [
        "INFO Counting",
        "INFO 5 [bold]rows, 100%",
        "WARNING a gap",
        "ERROR the cause",
    ]


def test_unexpected_exception_exits_with_1_and_a_traceback():
    process = run_python(JOB.format(error="KeyError"))
    assert (process.returncode, "Traceback" in process.stderr) == (1, True)


def test_terminal_output_is_indented_and_has_no_times():
    stderr = run_python(JOB.format(error="errors.UserError"), is_terminal=True).stderr
    lines = re.sub(r"\x1b\[\d+m", "", stderr).splitlines()
    assert lines[:3] == ["Counting", "  5 [bold]rows, 100%", "  warning: a gap"]
    assert lines[4:] == ["Error: the cause"]


LOG_ONE_STAGE = "from fmn.logging import log_stage; log_stage('x').__enter__()"


def test_library_leaves_the_root_logger_alone():
    code = f"import logging; {LOG_ONE_STAGE}; print(logging.root.handlers, logging.root.level)"
    process = run_python(code)
    assert (process.stdout, process.stderr[-7:]) == ("[] 30\n", "INFO x\n")


def test_library_uses_the_applications_handlers():
    code = f"import logging; logging.basicConfig(level='INFO'); {LOG_ONE_STAGE}"
    assert run_python(code).stderr == "INFO:fmn.logging:x\n"
