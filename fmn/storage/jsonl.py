"""Reads JSON Lines files, whose last line may be truncated."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError


def read_json_lines[Record: BaseModel](path: Path, record_type: type[Record]) -> Iterator[Record]:
    """Yield each line of `path` that is a valid `record_type`."""
    with path.open("rb") as file:
        yield from filter(None, (parse_json_line(line, record_type) for line in file))


def parse_json_line[Record: BaseModel](line: bytes, record_type: type[Record]) -> Record | None:
    """Parse `line` as `record_type`. Return None if it is invalid, as a partial write is."""
    try:
        return record_type.model_validate_json(line)
    except ValidationError:
        return None
