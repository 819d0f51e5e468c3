"""Calls a function in a child process, which ends with its parent, even after `kill -9`.

That separates torch from FAISS, which crash together on macOS, and spreads replays over cores.

`multiprocessing` and `concurrent.futures` import the caller's script again, which would rerun a
script that calls `Site.build` without a main guard. `loky` does not, but its busy worker outlives a
killed parent, and would write to the output directory after the lock was released.
"""

import logging
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import IO, Any

from fmn.console import console
from fmn.errors import FmnError, JobCrashError
from fmn.logging import configure_logging
from fmn.storage import filesystem


@dataclass(frozen=True)
class _ParentState:
    """What a child inherits from its parent, apart from the environment."""

    leases: list[filesystem.Lease]
    log_levels: dict[str, int]
    is_quiet: bool
    logs_to_terminal: bool


class _PipeQueue:
    """The `put_nowait` of a queue, which pickles each message to `pipe`."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe

    def put_nowait(self, message: object) -> None:
        """Pickle `message`, and flush it to the pipe."""
        self._pipe.write(pickle.dumps(message))
        self._pipe.flush()


def run_in_subprocess(function: str, *arguments: object) -> Any:
    """Return `function(*arguments)`, computed in a child process.

    `function` is written `module:name`, so that this process need not import it. The child's
    writes are subject to this process's leases, and its log records reach this process's handlers.
    Errors that commands report are raised again here; any other failure raises `JobCrashError`.
    """
    with start_subprocess() as call_in_child:
        return call_in_child(function, *arguments)


@contextmanager
def start_subprocess(*modules: str) -> Iterator[Callable[..., Any]]:
    """Start a child that imports `modules` while this process goes on. It ends with the block.

    The yielded function is like `run_in_subprocess`, for one call at a time.
    """
    read_descriptor, write_descriptor = os.pipe()
    command = [sys.executable, "-P", "-m", __name__, str(write_descriptor), *modules]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[write_descriptor]) as child,
        os.fdopen(read_descriptor, "rb") as pipe,
    ):
        os.close(write_descriptor)
        try:
            yield partial(_call_in_child, child, pipe)
        finally:
            child.kill()


def _call_in_child(
    child: subprocess.Popen[bytes], pipe: IO[bytes], function: str, *arguments: object
) -> Any:
    configure_logging()
    parent_state = _ParentState(
        filesystem.held_leases,
        {
            name: logging.getLogger(name).getEffectiveLevel()
            for name in ("", "fmn", "fmn_pipelines")
        },
        console.quiet,
        logs_to_terminal=console.is_terminal and not logging.getLogger("fmn").propagate,
    )
    assert child.stdin is not None
    try:
        _PipeQueue(child.stdin).put_nowait(pickle.dumps((function, arguments, parent_state)))
        while isinstance(message := pickle.load(pipe), logging.LogRecord):
            logging.getLogger(message.name).handle(message)
    except BrokenPipeError, EOFError, pickle.UnpicklingError:
        raise _build_crash_error(function, child.wait()) from None
    if isinstance(message, Exception):
        raise message
    return message


def _build_crash_error(function: str, exit_code: int) -> JobCrashError:
    cause = f"signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
    return JobCrashError(f"The child process that ran {function} ended with {cause}.")


def _run_child(pipe: IO[bytes], modules: Sequence[str]) -> None:
    calls = SimpleQueue[bytes]()
    threading.Thread(target=_receive_calls, args=[calls], daemon=True).start()
    with suppress(KeyboardInterrupt):  # the parent reports it
        with suppress(ImportError):  # the call reports a module that it needs
            for name in modules:
                import_module(name)
        while True:
            _run_call(_PipeQueue(pipe), *pickle.loads(calls.get()))


def _run_call(
    queue: _PipeQueue, function: str, arguments: Sequence[object], parent_state: _ParentState
) -> None:
    filesystem.held_leases[:] = parent_state.leases
    console.quiet = parent_state.is_quiet
    for name, level in parent_state.log_levels.items():
        logging.getLogger(name).setLevel(level)
    # On a terminal, only the process that draws a progress bar can print above it.
    if not parent_state.logs_to_terminal:
        logging.getLogger().addHandler(QueueHandler(queue))  # type: ignore[arg-type]  # never read
    configure_logging()
    try:
        result = pkgutil.resolve_name(function)(*arguments)
    except (FmnError, OSError, ModuleNotFoundError) as error:
        result = error
    logging.getLogger().handlers.clear()  # the parent stops reading after the result
    queue.put_nowait(result)


def _receive_calls(calls: SimpleQueue[bytes]) -> None:
    """Queue the parent's pickled `calls`, and end this process when its end of the pipe closes."""
    # At exit, the interpreter would wait for the lock of `sys.stdin` that this thread holds.
    with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        try:
            while True:
                calls.put(pickle.load(pipe))
        finally:
            os._exit(1)


if __name__ == "__main__":
    _run_child(os.fdopen(int(sys.argv[1]), "wb"), sys.argv[2:])
