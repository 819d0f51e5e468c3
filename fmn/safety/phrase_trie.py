"""Finds phrases in a query, ignoring spaces, in a time that is independent of their number."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from fmn.safety.spelling_variants import get_sound


class PhraseTrie[Value]:
    """Maps phrases to values. It is a trie, stored as a dictionary of all prefixes."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Value, ...]] = {}

    def add_phrase(self, symbols: Sequence[str], value: Value) -> None:
        """Add `value` to the phrase of `symbols`: characters other than spaces, or sounds."""
        for prefix in accumulate(symbols):
            self._values.setdefault(prefix, ())
        if value not in self._values[key := "".join(symbols)]:
            self._values[key] += (value,)

    def find_phrases(self, query: str) -> Iterator[tuple[int, int, Value]]:
        """Yield the start and end offsets in `query`, and each value, of every phrase in it."""
        values, has_sounds = self._values, not query.isascii()
        pending = [
            (start, start, "")
            for start, character in enumerate(query)
            if character in values or (has_sounds and get_sound(character) in values)
        ]
        while pending:
            start, offset, prefix = pending.pop()
            for end, character in enumerate(query[offset:], offset + 1):
                if character == " ":
                    continue
                if has_sounds and (sound := get_sound(character)) and prefix + sound in values:
                    pending.append((start, end, prefix + sound))
                    yield from ((start, end, value) for value in values[prefix + sound])
                if (prefix := prefix + character) not in values:
                    break
                for value in values[prefix]:
                    yield start, end, value
