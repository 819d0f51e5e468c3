"""The rule that collapses search-as-you-type runs, for the jobs and the service alike.

A keystroke is a logged search that the user was still typing: it has no click, and an edit of its
query follows within seconds.
"""

from collections.abc import Collection
from enum import Enum, auto
from os.path import commonprefix
from typing import NamedTuple, Self

from fmn.events.search import Search
from fmn.text import has_chinese, remove_spaces
from fmn.text.pinyin import get_readings

MAX_KEYSTROKE_GAP_SECONDS = 5.0
"""The longest pause inside a word, or before the user selects an input method's candidate."""
MAX_LOOKAHEAD = 4
"""The number of later searches that may supersede one. It keeps the rule linear in time."""

_MAX_EDIT_GAP_SECONDS = 2.0


class TypedQuery(NamedTuple):
    """A search for the normalized `query` at `timestamp`, in epoch seconds."""

    timestamp: float
    query: str
    has_click: bool = False
    """Whether a result or a suggestion was clicked, or the search converted."""

    @classmethod
    def from_search(cls, search: Search) -> Self:
        """Return the time, query and click flag of `search`."""
        has_click = (
            search.converted
            or any(result.clicked for result in search.results)
            or any(suggestion.clicked for suggestion in search.suggestions)
        )
        return cls(search.timestamp, search.normalized_query, has_click)


class _Edit(Enum):
    TYPING = auto()
    AMBIGUOUS = auto()
    """Typing if the burst has other typing, and otherwise a deliberate refinement."""


def find_keystrokes(burst: Collection[TypedQuery], is_typing: bool = False) -> set[TypedQuery]:
    """Return the keystrokes in `burst`: one user's searches, seconds apart, in any order.

    `is_typing` says that keystrokes of this burst were already found and removed.
    """
    # A log without seconds cannot distinguish typing from a refinement.
    if all(search.timestamp % 60 == 0 for search in burst):
        return set()
    searches = sorted({TypedQuery(search.timestamp, search.query) for search in burst})
    clicked_queries = {search.query for search in burst if search.has_click}
    edits: dict[TypedQuery, _Edit] = {}
    for index, search in reversed([*enumerate(searches, 1)]):
        if search.query in clicked_queries:
            continue
        for later_search in searches[index : index + MAX_LOOKAHEAD]:
            edit = _classify_edit(search, later_search)
            # A space or a punctuation mark repeats the normalized query.
            if edit and (search.query != later_search.query or later_search in edits):
                edits[search] = edit
            if edit is _Edit.TYPING:
                break
    return set(edits) if is_typing or _Edit.TYPING in edits.values() else set()


def _classify_edit(search: TypedQuery, later_search: TypedQuery) -> _Edit | None:
    """Return how `later_search` edits `search`, or None if they are separate searches."""
    query, later_query = search.query, later_search.query
    gap_seconds = later_search.timestamp - search.timestamp
    if gap_seconds > MAX_KEYSTROKE_GAP_SECONDS:
        return None
    if _ends_inside_word(query, later_query):
        return _Edit.TYPING
    # Input methods separate pinyin syllables with spaces, or with apostrophes.
    removed, inserted = _strip_common_affixes(remove_spaces(query), remove_spaces(later_query))
    if _is_pinyin_conversion(removed, inserted):
        return _Edit.TYPING
    if gap_seconds > _MAX_EDIT_GAP_SECONDS:
        return None
    if len(removed) + len(inserted) == 1:
        return _Edit.TYPING
    # One character is the last query before the box is empty, which has no row.
    return _Edit.AMBIGUOUS if not (removed and inserted) or len(query) == 1 else None


def _ends_inside_word(query: str, later_query: str) -> bool:
    boundary = later_query[len(query) - 1 : len(query) + 1]
    is_extended = later_query.startswith(query) and later_query != query
    return is_extended and " " not in boundary and not has_chinese(boundary)


def _strip_common_affixes(first: str, second: str) -> tuple[str, str]:
    """Return `first` and `second` without their common prefix and their common suffix."""
    prefix = commonprefix([first, second])  # noqa: RUF071
    first, second = first.removeprefix(prefix), second.removeprefix(prefix)
    suffix = commonprefix([first[::-1], second[::-1]])[::-1]  # noqa: RUF071
    return first.removesuffix(suffix), second.removesuffix(suffix)


def _is_pinyin_conversion(removed: str, inserted: str) -> bool:
    """Test whether the letters `removed` start like a reading of the characters `inserted`."""
    if not (removed.isascii() and removed.isalpha() and has_chinese(inserted[:1])):
        return False
    [readings] = get_readings(inserted[0])
    return any(syllable[0] == removed[0] for syllable in readings.full + readings.similar)
