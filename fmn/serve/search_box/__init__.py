"""Serves the search box: the JavaScript modules in this directory, as one classic script."""

import gzip
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from fastapi import Request, Response

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_HEADERS = {
    "Cache-Control": "public, max-age=3600",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Vary": "Accept-Encoding",
}


async def get_search_box_script(request: Request) -> Response:
    """Return the script, compressed if `request` accepts gzip. It needs no credential."""
    is_compressed = "gzip" in request.headers.get("accept-encoding", "")
    headers = _HEADERS | ({"Content-Encoding": "gzip"} if is_compressed else {})
    return Response(_bundle_modules(is_compressed), headers=headers, media_type="text/javascript")


@cache
def _bundle_modules(is_compressed: bool) -> bytes:
    """Concatenate the modules in import order, so that a page loads them with one request.

    They then share one scope, so top-level names must be unique and imports cannot be renamed.
    """
    paths = sorted(Path(__file__).parent.glob("*.js"))
    sources = {path.name: path.read_text(encoding="utf-8") for path in paths}
    imports = {name: _IMPORT.findall(source) for name, source in sources.items()}
    body = "\n".join(sources[name] for name in TopologicalSorter(imports).static_order())
    script = f'(() => {{\n"use strict";\n{_EXPORT.sub("", _IMPORT.sub("", body))}}})();\n'.encode()
    return gzip.compress(script) if is_compressed else script
