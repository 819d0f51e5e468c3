"""Selects the keys of an index that start within one edit of a text."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fmn.caches import register_text_cache
from fmn.index.key_index import KeyIndex, KeySelection
from fmn.suggest.matching.analysis import ASCII_LETTERS

_CACHE_SIZE = 2000


class EditSearch(NamedTuple):
    """For the keys of `key_index` that start with `fold` of `typed`, edited at one of `offsets`."""

    key_index: KeyIndex
    typed: str
    offsets: tuple[int, ...]
    fold: Callable[[str], str] = str


class EditSelector:
    """Runs searches, and caches the results, since each keystroke extends the last one's text."""

    def __init__(self) -> None:
        self._selections: dict[EditSearch, KeySelection] = {}
        register_text_cache(self)

    def select_keys(self, search: EditSearch, alphabet: Sequence[str]) -> KeySelection:
        """Return the result of `search`. A letter outside ASCII may become any of `alphabet`."""
        key_index, typed, offsets, fold = search
        if not offsets:
            return KeySelection(key_index, ())
        if len(self._selections) > _CACHE_SIZE:
            self.cache_clear()
        selections = self._selections  # another thread may replace it meanwhile
        if (selection := selections.get(search)) is None:
            earlier_offsets = offsets[:-1] if offsets[-1] == len(typed) - 1 else offsets
            # If no key is within an edit of a text, none is within an edit of a longer one.
            selection = selections.get(EditSearch(key_index, typed[:-1], earlier_offsets, fold))
            if selection is None or selection.spans:
                selection = key_index.select_keys(_list_variants(search, alphabet))
            selections[search] = selection
        return selection

    def cache_clear(self) -> None:
        """Drop every cached selection."""
        self._selections = {}


def _list_variants(search: EditSearch, alphabet: Sequence[str]) -> set[str]:
    key_index, typed, offsets, fold = search
    variants = []
    for offset in offsets:
        head, tail = typed[:offset], typed[offset:][: 2 * key_index.key_size]
        if not (next_bytes := key_index.read_next_bytes(fold(head))):
            break  # no later edit can help
        if len(fold(head).encode()) >= key_index.key_size:
            variants.append(head)
            break
        variants += [head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]]
        if len(tail) == 1:  # the deletion selects every other edit
            continue
        letters: Iterable[str] = alphabet
        if tail[0].isascii():  # keys may lack a g or an h, which folding drops
            letters = ASCII_LETTERS.intersection(f"{next_bytes.decode('latin-1')}gh")
        variants += [head + f"{rest} {head}".join(letters) + rest for rest in (tail, tail[1:])]
    return set(fold(" ".join(variants)).split())
