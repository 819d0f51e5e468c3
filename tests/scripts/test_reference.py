"""Tests that the generated reference pages are up to date."""

from scripts.reference import render_pages


def test_reference_pages_match_declarations():
    stale_pages = [
        path.name for path, content in render_pages() if path.read_text(encoding="utf-8") != content
    ]
    assert not stale_pages, "Run: python -m scripts.reference"
