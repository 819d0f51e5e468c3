"""One search as a history stores it: without ids, and parsed only on demand."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
from pydantic_core import to_json

from fmn import text
from fmn.events.event import Event, Result
from fmn.events.keystrokes import TypedQuery
from fmn.events.search import Search

# Limits on the clicks that a compacted entry retains.
MAX_COMPACTED_CLICKS = 20
MAX_COMPACTED_IDENTITY_LENGTH = 500

_ID_FIELDS = {"user", "anonymous_id", "session_id", "address"}
# One call for a whole history is several times as fast as one for each line.
_decode_fields = msgspec.json.Decoder(list[tuple[float, float, int, bool]], strict=False).decode
# Any whitespace separates the values that `decode_lines` reads, so it needs no splitting first.
_decode_values = msgspec.json.Decoder(float | Search).decode_lines
_VALUES_PER_LINE = 5


class Entry(msgspec.Struct, gc=False, eq=False):
    """A record's `line`: event time, storage time, action count, compaction flag and JSON.

    None is in a cycle, so the garbage collector skips them.
    """

    line: bytes
    timestamp: float
    stored_at: float
    action_count: int
    is_compact: bool
    _search: Search | None = None

    @classmethod
    def from_event(cls, event: Event, stored_at: float, is_compact: bool = False) -> Self:
        """Return the entry for `event`, which expires `memory.days` after `stored_at`."""
        event_json = event.model_dump_json(exclude=_ID_FIELDS, exclude_defaults=True).encode()
        completions = event.completions.shown if event.completions else ()
        shown_count = len(event.results) + len(event.suggestions) + len(completions)
        action_count = shown_count + len(event.profile)
        is_compact = is_compact or not shown_count
        fields = event.timestamp, stored_at, action_count, is_compact
        return cls(b"%r %r %d %d %b" % (*fields, event_json), *fields)

    @property
    def normalized_query(self) -> str:
        """The normalized query."""
        return self._parse_search().normalized_query

    @property
    def typed_query(self) -> TypedQuery:
        """The search as the keystroke rule sees it."""
        return TypedQuery.from_search(self._parse_search())

    def _parse_search(self) -> Search:
        if self._search is None:
            [self._search] = parse_searches(self.line)[0]
        return self._search

    def parse_event(self, user_key: str = "") -> Event:
        """Return the event, with `user_key` as its user."""
        json_fields = self.line.partition(b"{")[2]
        return Event.model_validate_json(b'{"user":%b,%b' % (to_json(user_key), json_fields))

    def merge_event(self, update: Event) -> Self:
        """Return this entry merged with `update`, a later report of the same search."""
        return self.from_event(self.parse_event().merge_updates(update), self.stored_at)

    def compact_event(self) -> Self:
        """Return this entry with only its clicks: ranking reads nothing else of old searches."""
        event = self.parse_event()
        results = [_compact_result(result) for result in event.results if result.clicked]
        suggestions = [suggestion for suggestion in event.suggestions if suggestion.clicked]
        clicks = {
            "results": tuple(results[:MAX_COMPACTED_CLICKS]),
            "suggestions": tuple(suggestions[:MAX_COMPACTED_CLICKS]),
            "completions": None,  # A clicked completion is the query itself.
        }
        return self.from_event(event.model_copy(update=clicks), self.stored_at, is_compact=True)


def parse_entries(lines: Sequence[bytes]) -> list[Entry]:
    """Return the entry of each of a record's `lines`."""
    rows = b"],[".join([line[: line.index(b" {")] for line in lines]).replace(b" ", b",")
    fields = _decode_fields(b"[[%b]]" % rows) if lines else []
    return [Entry(line, *row) for line, row in zip(lines, fields, strict=True)]


def parse_searches(lines: bytes, user_key: str = "") -> tuple[list[Search], list[float]]:
    """Return the searches of a record's `lines` with `user_key`, and their storage times."""
    values: list[Any] = _decode_values(lines)
    searches: list[Search] = values[_VALUES_PER_LINE - 1 :: _VALUES_PER_LINE]
    queries = {search.query for search in searches}
    normalized_queries = dict(zip(queries, map(text.normalize_query, queries), strict=True))
    for search, timestamp in zip(searches, values[::_VALUES_PER_LINE], strict=True):
        search.normalized_query = normalized_queries[search.query]
        search.timestamp, search.user = timestamp, user_key
    return searches, values[1::_VALUES_PER_LINE]


def _compact_result(result: Result) -> Result:
    identity = result.identity and result.identity[:MAX_COMPACTED_IDENTITY_LENGTH]
    id_, title = (identity, None) if result.id else (None, identity)
    return result.model_copy(update={"id": id_, "title": title})
