"""Denies the other users of a machine access to a directory that contains users' data."""

import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path


def is_shared_with_group(directory: Path) -> bool:
    """Return whether an operator has shared `directory`, with `chgrp`, `chmod g+s` or an ACL.

    The group bits alone are no evidence: `mkdir` grants them to the owner's primary group, which
    on some systems contains every user.
    """
    status = directory.stat()
    try:
        primary_group_id = pwd.getpwuid(status.st_uid).pw_gid
    except KeyError:  # a container's user often has no entry
        primary_group_id = os.getegid()
    if status.st_gid != primary_group_id or status.st_mode & stat.S_ISGID:
        return True
    with suppress(AttributeError, OSError):  # extended attributes exist on Linux only
        return "system.posix_acl_access" in os.listxattr(directory)
    return False


def restrict_access(directory: Path, keep_group: bool) -> bool:
    """Remove others' permissions on `directory`, and its group's unless `keep_group` is set.

    Returns whether others are now denied access. A sticky directory such as `/tmp` is meant for
    every user and is left unchanged, as is one that this process may not change.
    """
    mode = stat.S_IMODE(directory.stat().st_mode)
    denied_bits = stat.S_IRWXO if keep_group else stat.S_IRWXO | stat.S_IRWXG
    if mode & denied_bits and not mode & stat.S_ISVTX:
        with suppress(OSError):
            directory.chmod(mode & ~denied_bits)
    return not directory.stat().st_mode & stat.S_IRWXO
