"""Writes the reference pages, and the built-in block list's pinyin: python -m scripts.reference"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fmn.safety.builtin_blocklist import PINYIN_FILE, list_builtin_pinyin
from fmn.settings import PRESETS, Settings
from fmn.suggest.features import FEATURE_GROUPS
from fmn.suggest.features.declaration import RANKER_NAMES
from fmn_schemas.candidates import CANDIDATE_TABLES, OPTIONAL_TABLES, VOCAB
from fmn_schemas.catalogue import CATALOGUE_TABLES, STOCK
from fmn_schemas.export import BATCH, EXPORT
from fmn_schemas.rejected import REJECTED
from fmn_schemas.sessions import SESSIONS
from fmn_schemas.triples import TRIPLES
from scripts.api_reference import generate_api_lines

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
GENERATED_MARKER = "<!-- scripts/reference.py writes the rest of this page. -->\n"


def generate_settings_lines() -> Iterator[str]:
    """Yield the Markdown lines that describe every setting and the classic preset."""
    schema = Settings.model_json_schema()
    top_level_fields = {
        name: field for name, field in schema["properties"].items() if "$ref" not in field
    }
    yield from _generate_section_lines("General", "", top_level_fields)
    for name, field in schema["properties"].items():
        if "$ref" in field:
            fields = schema["$defs"][field["$ref"].rpartition("/")[2]]["properties"]
            yield from _generate_section_lines(name, f"{name}.", fields)
    yield from ("", "## The classic preset", "", "| Key | Value |", "|---|---|")
    for section, values in PRESETS["classic"].items():
        yield from (
            f"| `{section}.{key}` | `{json.dumps(value)}` |" for key, value in values.items()
        )


def generate_table_lines() -> Iterator[str]:
    """Yield the Markdown lines that describe each table's columns and checks."""
    for table in (
        TRIPLES,
        SESSIONS,
        REJECTED,
        VOCAB,
        *CANDIDATE_TABLES,
        *OPTIONAL_TABLES,
        *CATALOGUE_TABLES,
        STOCK,
        EXPORT,
        BATCH,
    ):
        yield from ("", f"## {table.name}", "", "| Column | Type | Meaning |", "|---|---|---|")
        for column in table.columns:
            type_name = str(column.type).replace("item: ", "")
            null_note = " May be null." if column.nullable else ""
            yield f"| `{column.name}` | `{type_name}` | {column.description}{null_note} |"
        rules = [f"({', '.join(table.unique)}) is unique"] if table.unique else []
        if rules := rules + [rule.name for rule in table.rules]:
            yield from ("", f"Checked: {'; '.join(rules)}.")


def generate_feature_lines() -> Iterator[str]:
    """Yield the Markdown lines that describe each ranker feature."""
    for group in FEATURE_GROUPS:
        yield from ("", f"## {group.title}", "")
        if len(group.rankers) < len(RANKER_NAMES):
            yield from (f"Rankers: {', '.join(f'`{name}`' for name in group.rankers)}.", "")
        yield from ("| Feature | Description |", "|---|---|")
        yield from (f"| `{feature.name}` | {feature.description} |" for feature in group.features)


def render_pages() -> Iterator[tuple[Path, str]]:
    """Yield each reference page's path and content, preserving the text before the marker."""
    for name, lines in (
        ("settings.md", generate_settings_lines()),
        ("tables.md", generate_table_lines()),
        ("features.md", generate_feature_lines()),
        ("python.md", generate_api_lines()),
    ):
        preamble = (
            (DOCS_DIRECTORY / name).read_text(encoding="utf-8").partition(GENERATED_MARKER)[0]
        )
        yield DOCS_DIRECTORY / name, preamble + GENERATED_MARKER + "\n".join(lines) + "\n"


def _generate_section_lines(title: str, prefix: str, fields: dict[str, Any]) -> Iterator[str]:
    yield from ("", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|")
    for name, field in fields.items():
        default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
        allowed_values = next(
            (option["enum"] for option in (field, *field.get("anyOf", ())) if "enum" in option), ()
        )
        choices = (
            f" One of {', '.join(f'`{value}`' for value in allowed_values)}."
            if allowed_values
            else ""
        )
        description = " ".join(field["description"].split())
        yield f"| `{prefix}{name}` | {default} | {description}{choices} |"


if __name__ == "__main__":
    pinyin_path = DOCS_DIRECTORY.parent / "fmn" / "safety" / PINYIN_FILE
    pinyin_path.write_text("\n".join([*list_builtin_pinyin(), ""]), encoding="utf-8")
    for path, content in list(render_pages()):
        path.write_text(content, encoding="utf-8")
