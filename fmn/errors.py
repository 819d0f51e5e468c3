"""The errors that commands report without a traceback, and their exit codes.

Exit code 1 means that a retry may succeed. Python and spark-submit use it for their own failures.
"""


class FmnError(Exception):
    """Base class of the errors whose message is meant for the operator."""

    exit_code = 1


class UserError(FmnError):
    """Invalid input or settings. The message names the cause, and any known fix."""

    exit_code = 2  # the same as for a command-line usage error


class EmptyLogError(UserError):
    """The log's files have no rows, as on a site's first day."""


class UnknownScopeError(UserError):
    """A request named a scope that the release does not have."""


class GateRefusedError(FmnError):
    """The release `release_name` was built but failed the gate's checks, listed in `message`."""

    exit_code = 3

    def __init__(self, message: str, release_name: str | None = None) -> None:
        super().__init__(message)
        self.release_name = release_name


class JobCrashError(FmnError):
    """A child process ended without a result, by an unexpected exception or a signal."""


class ResourceUnavailableError(FmnError):
    """A lock, a lease, disk space or a server is unavailable, so a later retry may succeed."""
