"""Tests that the links and the settings that the docs name exist."""

import re
from pathlib import Path

import pytest

from fmn.settings import Settings, flatten_settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the anchor that GitHub gives each heading of `page`."""
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_relative_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []


@each_page
def test_assigned_settings_exist(page):
    pattern = rf"(?:--set '?|`)((?:{'|'.join(Settings.model_fields)})\.\w+)="
    keys = set(re.findall(pattern, page.read_text(encoding="utf-8")))
    assert keys - flatten_settings(dict(Settings())).keys() == set()
