"""Tests of calling a function in a child process."""

import logging
import os
import signal

import psutil
import pytest

from fmn.errors import JobCrashError, UserError
from fmn.runner.subprocess_runner import run_in_subprocess, start_subprocess
from fmn.storage.filesystem import RemotePath


def test_run_in_subprocess_returns_result_and_raises_user_error():
    assert run_in_subprocess("os:getppid") == os.getpid()
    with pytest.raises(UserError, match="odd"):
        run_in_subprocess("fmn.storage.filesystem:get_file_info", RemotePath("odd://bucket"))


def test_start_subprocess_imports_modules_before_the_call():
    with start_subprocess("wave", "no_such_module") as call_in_child:
        assert call_in_child("sys:modules.__contains__", "wave")
    assert not run_in_subprocess("sys:modules.__contains__", "wave")


def test_start_subprocess_serves_several_calls_and_survives_a_reported_error():
    with start_subprocess() as call_in_child:
        child_id = call_in_child("os:getpid")
        with pytest.raises(FileNotFoundError):
            call_in_child("os:stat", "no-such-file")
        assert call_in_child("os:getpid") == child_id != os.getpid()


def test_start_subprocess_ends_a_child_that_is_never_called():
    existing_children = set(psutil.Process().children())
    with start_subprocess():
        (child,) = set(psutil.Process().children()) - existing_children
    assert not child.is_running()


def test_run_in_subprocess_reports_crash_with_exit_code_or_signal():
    with pytest.raises(JobCrashError, match="exit code 3"):
        run_in_subprocess("os:_exit", 3)
    with pytest.raises(JobCrashError, match="signal 9"):
        run_in_subprocess("signal:raise_signal", signal.SIGKILL)


@pytest.mark.parametrize(("level", "expected"), [("INFO", ["step 1"]), ("WARNING", [])])
def test_child_logs_with_handlers_and_level_of_parent(level, expected, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fmn"), "propagate", True)
    caplog.set_level(level, "fmn")
    caplog.handler.setLevel(logging.NOTSET)
    run_in_subprocess("fmn.logging:logger.info", "step 1")
    assert caplog.messages == expected
