"""Hashes settings, source code and file metadata, to detect changes without reading data."""

import hashlib
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fmn.storage import filesystem
from fmn.storage.filesystem import StoragePath


def compute_fingerprint(*values: object) -> str:
    """Hash `values`. A path contributes its files' names, sizes and modification times."""
    return hashlib.sha256(
        json.dumps(values, default=_to_json_value, sort_keys=True).encode()
    ).hexdigest()


@cache
def compute_code_fingerprint() -> str:
    """Hash the installed source files, so that any upgrade invalidates cached stage outputs."""
    digest = hashlib.sha256()
    for package in ("fmn", "fmn_pipelines", "fmn_schemas"):
        spec = find_spec(package)
        assert spec
        assert spec.origin
        for source_file in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(source_file.read_bytes())
    return digest.hexdigest()


def _to_json_value(value: object) -> object:
    if not isinstance(value, StoragePath):
        return str(value)
    files = (
        filesystem.list_files(value) if value.is_dir() else {"": filesystem.get_file_info(value)}
    )
    return [(name, file_info.size, file_info.mtime_ns) for name, file_info in files.items()]
