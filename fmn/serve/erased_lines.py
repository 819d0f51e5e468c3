"""Decides which lines of the event log and the exposure log an erasure covers."""

import math
import re
import time
from collections.abc import Collection, Mapping

from pydantic import BaseModel
from pydantic_core import to_json

from fmn.events.event import AwareDatetime
from fmn.events.identity import SPACE_SEPARATOR, resolve_user_key
from fmn.history.linking import get_login_device
from fmn.history.store import hash_user_key
from fmn.storage.jsonl import parse_json_line


class _LoggedIds(BaseModel):
    user: str = ""
    anonymous_id: str | None = None
    session_id: str | None = None
    time: AwareDatetime


class ErasedLines:
    """Matches lines against `erasures`, which maps digests to epoch seconds.

    If the `user_keys` behind all the digests are given, only the lines that contain one of those
    ids are parsed.
    """

    def __init__(self, erasures: Mapping[str, float], user_keys: Collection[str] = ()) -> None:
        self._erasures = erasures
        ids = (to_json(key.rpartition(SPACE_SEPARATOR)[2])[1:-1] for key in user_keys)
        self._id_pattern = re.compile(rb'(?:%b)(?:\.0)?"' % b"|".join(map(re.escape, ids)))
        self._has_user_keys = bool(user_keys)

    def is_erased(self, line: bytes) -> bool:
        """Return whether `line` belongs to an erased id, and does not follow the erasure."""
        if not self._id_pattern.search(line):
            return False
        if (ids := parse_json_line(line, _LoggedIds)) is None:
            return self._has_user_keys or not line.endswith(b"\n")  # Truncated by a crash.
        erased_at = self._get_erasure_time(ids)
        # A line that is dated in the future may have been logged before the erasure.
        return erased_at > -math.inf and not erased_at < ids.time.timestamp() <= time.time()

    def find_login(self, line: bytes) -> tuple[str, float] | None:
        """If `line` is an erased account's login, return the device's key and the erasure time."""
        if not self._id_pattern.search(line) or (ids := parse_json_line(line, _LoggedIds)) is None:
            return None
        device_key = get_login_device(ids.user, ids.anonymous_id, ids.session_id)
        if device_key and (erased_at := self._get_erasure_time(ids)) > -math.inf:
            return device_key, erased_at
        return None

    def _get_erasure_time(self, ids: _LoggedIds) -> float:
        """Use only the strongest id, so other accounts on a shared device keep their lines."""
        user_key = resolve_user_key(ids.user, ids.anonymous_id, ids.session_id) or ids.user
        return self._erasures.get(hash_user_key(user_key), -math.inf)
