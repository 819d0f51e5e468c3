"""The identity model that the batch jobs and the service share.

A search may carry an account id, an anonymous id (a cookie or a device), a session id and a client
address. Each belongs to an id space of its own. A user key names one id in one space, and is what
histories, erasures and the `user` column of the tables are keyed by.
"""

import re
from enum import StrEnum

SPACE_SEPARATOR = "\x1f"
"""Separates the id space from the id in a user key. No valid id contains a control character."""

PLACEHOLDER_IDS = frozenset(
    {"", "-", "null", "(null)", "<null>", "none", "nil", "undefined", "nan", "<na>", "n/a", "#n/a"}
    | {r"\n", "(not set)", "not set", "[object object]", "{}", "[]", "true", "false", "0", "-1"}
    | {"anonymous", "anonymoususer", "anonymous_user", "anonymous user", "anon", "guest"}
    | {"unknown", "游客", "匿名", "匿名用户", "未登录"}
    | {"00000000-0000-0000-0000-000000000000", "0" * 32, "0" * 24}
)
"""Lower-case values that sites log for a visitor who has no id."""

FLOAT_FORMATTED_ID = r"^(-?[0-9]+)\.0$"
"""How pandas writes the integers of a column that has blanks. Valid in Python and in Java."""


class IdSpace(StrEnum):
    """The kinds of id, from the strongest evidence of a distinct person to the weakest."""

    ACCOUNT = "account"
    ANONYMOUS = "anonymous"
    SESSION = "session"
    ADDRESS = "address"


_ID_SPACES = tuple(IdSpace)  # iterating over an enum is slow


def normalize_id(raw_id: str | None) -> str | None:
    """Return `raw_id` with `1042.0` rewritten as `1042`, or None if it is a placeholder."""
    if not raw_id:
        return None
    normalized_id = re.sub(FLOAT_FORMATTED_ID, r"\1", raw_id) if "." in raw_id else raw_id
    return None if normalized_id.strip().lower() in PLACEHOLDER_IDS else normalized_id


def build_user_key(space: IdSpace, identifier: str) -> str:
    """Return the user key of a normalized `identifier`. An account's key is its id unchanged."""
    return identifier if space is IdSpace.ACCOUNT else f"{space}{SPACE_SEPARATOR}{identifier}"


def get_id_space(user_key: str) -> IdSpace:
    """Return the id space of a key made by `build_user_key`."""
    space, separator, _ = user_key.partition(SPACE_SEPARATOR)
    return IdSpace(space) if separator else IdSpace.ACCOUNT


def resolve_user_key(
    user: str | None, anonymous_id: str | None = None, session_id: str | None = None
) -> str | None:
    """Return the key of the strongest id that is given and is no placeholder, if there is one."""
    for space, raw_id in zip(_ID_SPACES, (user, anonymous_id, session_id), strict=False):
        if identifier := normalize_id(raw_id):
            return build_user_key(space, identifier)
    return None
