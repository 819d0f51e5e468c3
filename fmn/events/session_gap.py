"""The rule that splits a user's searches into sessions, for the jobs and the service alike."""

from dataclasses import dataclass
from typing import overload

from fmn.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class SessionGap:
    """A session ends when the user is idle for more than `minutes`."""

    minutes: float

    @overload
    def ends_session(self, idle_seconds: float) -> bool: ...
    @overload
    def ends_session(self, idle_seconds: FloatArray) -> BoolArray: ...
    def ends_session(self, idle_seconds: float | FloatArray) -> bool | BoolArray:
        """Return whether a pause of `idle_seconds`, or each of an array of them, ends a session."""
        return idle_seconds > self.minutes * 60
