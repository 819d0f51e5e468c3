"""The service's event log: JSON lines with the fields of `Event`."""

import codecs
import re

from pyspark.sql import Column

from fmn.events.event import Event
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.cell_source import CellSource
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.role_detection import TableMapping
from fmn_pipelines.readers.tabular_parser import ID_COLUMN_BY_ROLE, JsonParser
from fmn_pipelines.readers.timestamps import TimestampParser

_ID_FIELDS = ("user", "anonymous_id", "session_id")


class EventParser(JsonParser):
    """Parses the events that the service writes."""

    def parse_fields(self, cells: dict[str, Column]) -> dict[str, Column]:
        """Convert `cells` to fields, copying the ids verbatim."""
        # Ids are not stripped, since they must stay identical to the ids in the history store.
        return super().parse_fields(cells) | {
            column: cells[role] for role, column in ID_COLUMN_BY_ROLE.items()
        }


def matches(sample: FileSample) -> bool:
    """Test whether most records of `sample` have only `Event` fields, with an id and ISO time."""
    if not sample.records:
        # A writer that was killed during its first event leaves one truncated line.
        return len(sample.lines) == 1 and sample.lines[0].startswith("{")
    events = [
        record
        for record in sample.records
        if {"time", "query"} <= record.keys() <= Event.model_fields.keys()
        and any(isinstance(record.get(name), str) for name in _ID_FIELDS)
        and re.match(r"\d{4}-\d\d-\d\dT.*(Z|[+-]\d\d:\d\d)$", str(record["time"]))
    ]
    return 2 * len(events) > len(sample.records)


def reading(sample: FileSample, settings: InputSettings) -> EventParser:
    """Create the parser for `sample`. `settings` are ignored: they describe the site's logs."""
    return EventParser(
        timestamp_parser=TimestampParser(),
        encoding="utf-8" if _is_utf8(sample.raw_bytes) else None,
        mapping=TableMapping(
            tuple(
                ("session" if name == "session_id" else name, CellSource(name, name))
                for name in Event.model_fields
            )
        ),
    )


def _is_utf8(raw_bytes: bytes) -> bool:
    """Decode `raw_bytes` strictly, since a client can post U+FFFD in a valid UTF-8 event."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(raw_bytes)
    except UnicodeDecodeError:
        return False
    return bool(raw_bytes) and b"\0" not in raw_bytes
