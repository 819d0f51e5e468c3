"""The indexes that find the pool's queries from the text typed so far.

They select candidates only: `fmn.suggest.request.prefix` decides which of those match.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from itertools import accumulate, chain
from pathlib import Path
from typing import Self

import pyarrow as pa

from fmn import text
from fmn.index.key_index import KeyIndex, write_key_index
from fmn.index.mmap_table import read_mmap_table, write_mmap_table
from fmn.text.pinyin import (
    Readings,
    fold_pinyin,
    get_readings,
    join_alternatives,
    list_pinyin_starts,
)

type _Words = Sequence[str]

_START, _WORD, _PINYIN, _SOUND = "by-start", "by-word-start", "by-pinyin", "by-sound"
_INITIALS, _INNER_INITIALS, _ALPHABET = "by-initials", "by-inner-initials", "alphabet"
_KEY_SIZES = {_START: 32, _WORD: 12, _PINYIN: 24, _SOUND: 12, _INITIALS: 6, _INNER_INITIALS: 6}
_MAX_ALPHABET_SIZE = 64
_BATCH_SIZE = 10_000


def write_completion_index(
    pool: pa.Table, directory: Path, name_prefix: str = "", partition_sizes: Sequence[int] = ()
) -> None:
    """Index the `words` of `pool`, whose rows are in descending popularity, in `directory`.

    File names start with `name_prefix`. `partition_sizes` are as in `write_key_index`.
    """

    def iter_words() -> Iterator[_Words]:
        batches = pool.select(["words"]).to_batches(_BATCH_SIZE)
        return chain.from_iterable(batch["words"].to_pylist() for batch in batches)

    key_functions: dict[str, Callable[[_Words], Collection[str]]] = {
        _START: _list_start_keys,
        _WORD: _list_word_keys,
        _PINYIN: _list_pinyin_keys,
        _SOUND: _list_sound_keys,
        _INITIALS: lambda words: _list_initials_keys(words, [0]),
        _INNER_INITIALS: lambda words: _list_initials_keys(words, list_pinyin_starts(words)[1:]),
    }
    for name, list_keys in key_functions.items():
        keys_by_row = map(list_keys, iter_words())
        write_key_index(
            keys_by_row, _KEY_SIZES[name], directory, name_prefix + name, partition_sizes
        )

    vocabulary = {word for words in iter_words() for word in words if not word.isascii()}
    counts = Counter("".join(sorted(word for word in vocabulary if not text.has_chinese(word))))
    letters = [letter for letter, _ in counts.most_common() if letter.isalpha() and letter > "z"]
    alphabet = pa.array(letters[:_MAX_ALPHABET_SIZE], pa.string())
    write_mmap_table(pa.table({"letter": alphabet}), directory, name_prefix + _ALPHABET)


class CompletionIndex:
    """The indexes that `write_completion_index` wrote to `directory` with `name_prefix`.

    No key has inner spaces.
    """

    def __init__(self, directory: Path, name_prefix: str = "") -> None:
        self.by_start = KeyIndex(directory, name_prefix + _START)
        """The query up to the end of each word, followed by a space."""
        self.by_word = KeyIndex(directory, name_prefix + _WORD)
        """The query from each word and each Chinese character on; and, after a space, each word
        that is one Chinese character."""
        self.by_pinyin = KeyIndex(directory, name_prefix + _PINYIN)
        """The pinyin of the query in its common readings, with u for ü."""
        self.by_sound = KeyIndex(directory, name_prefix + _SOUND)
        """The folded pinyin from each word on; from the first word, in rare readings too."""
        self.by_initials = KeyIndex(directory, name_prefix + _INITIALS)
        """The first letter of each character's pinyin."""
        self.by_inner_initials = KeyIndex(directory, name_prefix + _INNER_INITIALS)
        """The same, from each later word on."""
        letters = read_mmap_table(directory, name_prefix + _ALPHABET)["letter"]
        self.alphabet = "".join(letters.to_pylist())
        """The pool's most frequent letters that are neither ASCII nor Chinese."""

    def select_partition(self, partition: int) -> Self:
        """Return a view that finds only the rows of `partition`."""
        view = copy(self)
        for name, index in vars(self).items():
            if isinstance(index, KeyIndex):
                setattr(view, name, index.select_partition(partition))
        return view


def _list_start_keys(words: _Words) -> Collection[str]:
    keys = [f"{''.join(words)} "]
    for head in accumulate(words[:-1]):
        if len(head) < _KEY_SIZES[_START] and not text.has_chinese(head[-1]):
            keys.append(f"{head} ")
    return keys


def _list_word_keys(words: _Words) -> Collection[str]:
    joined, offset = "".join(words), 0
    starts: list[int] = []
    for word in words:
        starts += range(offset, offset + (len(word) if text.has_chinese(word) else 1))
        offset += len(word)
    keys = [joined[start : start + _KEY_SIZES[_WORD]] for start in starts]
    return keys + [f" {word}" for word in words if len(word) == 1 and text.has_chinese(word)]


def _list_readings(words: _Words) -> list[Readings]:
    """Return the readings of each character of `words`, or [] if none is Chinese."""
    if not text.has_chinese("".join(words)):
        return []
    return [readings for word in words for readings in get_readings(word)]


def _list_pinyin_keys(words: _Words) -> Collection[str]:
    if not (syllables := [readings.common for readings in _list_readings(words)]):
        return ()
    return {key.replace("v", "u") for key in join_alternatives(syllables, _KEY_SIZES[_PINYIN])}


def _list_sound_keys(words: _Words) -> Collection[str]:
    if not (all_readings := _list_readings(words)):
        return ()
    key_size = _KEY_SIZES[_SOUND]
    syllables = [readings.common for readings in all_readings]
    spellings = []
    for start in list_pinyin_starts(words):
        spellings += join_alternatives(syllables[start:], 2 * key_size)  # folding shortens them
    head = ""
    for index, readings in enumerate(all_readings):
        if len(fold_pinyin(head)) >= key_size:
            break
        if readings.rare:
            tail = "".join([options[0] for options in syllables[index + 1 : index + key_size]])
            spellings += [head + syllable + tail for syllable in readings.rare]
        head += readings.common[0]
    return {key[:key_size] for key in fold_pinyin(" ".join(spellings)).split()}


def _list_initials_keys(words: _Words, starts: Sequence[int]) -> Collection[str]:
    if not (initials := [readings.initials for readings in _list_readings(words)]):
        return ()
    key_size = _KEY_SIZES[_INITIALS]
    return {key for start in starts for key in join_alternatives(initials[start:], key_size)}
