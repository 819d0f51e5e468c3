"""Identifies a site to a Redis database by ids that every copy of its `releases/` contains."""

import secrets
from contextlib import suppress

from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout

SITE_ID_FILE = ".site-id"


def list_site_ids(output_directory: OutputLayout) -> list[str]:
    """Return the release names and the site id of `output_directory`, creating the id if needed.

    Directories that have any of these in common belong to one site. The id covers the time before
    the first release, and the names cover a replica that was copied before the id existed.
    """
    site_ids = [path.name for path in filesystem.list_children(output_directory.releases)]
    site_ids = [name for name in site_ids if name[0].isdigit()]  # Names begin with a date.
    path = output_directory.releases / SITE_ID_FILE
    with suppress(OSError):  # A replica's copy may be read-only.
        if not path.exists():
            replace_text(path, secrets.token_hex(16))
        site_ids.append(path.read_bytes().decode())
    return site_ids
