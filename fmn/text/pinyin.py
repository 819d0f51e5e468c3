"""The pinyin of Chinese characters, in every form that an input method accepts.

pypinyin is imported on first use: it is slow to load, and English sites never need it.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from fmn.caches import cache_text
from fmn.text import fold_character, has_chinese, remove_spaces

type Syllables = tuple[str, ...]

# A reading is common if it has this many, and this share, of its character's dictionary phrases.
_MIN_PHRASE_COUNT, _MIN_PHRASE_SHARE = 4, 0.1
_RETROFLEX_INITIALS = ("zh", "ch", "sh")
_MAX_SYLLABLE_LENGTH = 6
_MAX_SPELLING_COUNT = 12
_MAX_START_COUNT = 20  # keeps the time to match a query linear in its length
_CACHE_SIZE = 100_000


class Readings(NamedTuple):
    """The ways to type one character, with v for ü. A character without pinyin is typed as is."""

    common: Syllables
    """The likeliest first."""
    rare: Syllables
    initials: Syllables
    """The first letters of `common`."""
    full: Syllables
    """`common`, with ü as both v and u."""
    abbreviated: Syllables
    """`full` and the initials."""
    fuzzy: Syllables
    """`full`, with the sounds that `fold_pinyin` equates."""
    similar: Syllables
    """`fuzzy` and `rare`."""


@cache_text(_CACHE_SIZE)
def get_readings(word: str) -> tuple[Readings, ...]:
    """Return the readings of each character of `word`. Its reading in `word` is always common."""
    readings = tuple(map(_get_character_readings, word))
    if len(word) > 1 and any(len(options.common) > 1 or options.rare for options in readings):
        from pypinyin import lazy_pinyin

        syllables = lazy_pinyin(word, errors=list)
        return tuple(map(_get_character_readings, word, syllables, strict=True))
    return readings


def spell_query(query: str) -> str:
    """Return what is typed for the normalized `query`: its pinyin, if it is Chinese."""
    if not has_chinese(query):
        return query
    return "".join(readings.common[0] for readings in get_readings(remove_spaces(query)))


def list_pinyin_starts(words: Iterable[str]) -> list[int]:
    """Return the offsets in the concatenated `words` at which a match by pinyin may start.

    They include the parts of compounds that jieba leaves whole, such as 水壶 in 电热水壶.
    """
    starts, offset = [], 0
    for word in words:
        starts.append(offset)
        if len(word) > 2 and has_chinese(word):
            starts += range(offset + min(2, len(word) - 2), offset + len(word) - 1)
        offset += len(word)
    return starts[:_MAX_START_COUNT]


def fold_pinyin(pinyin: str) -> str:
    """Equate zh, ch, sh with z, c, s; ng with n; l with n; and v with u in `pinyin`.

    A prefix of `pinyin` gives a prefix of the result.
    """
    pinyin = pinyin.replace("zh", "z").replace("ch", "c").replace("sh", "s").replace("v", "u")
    return pinyin.replace("l", "n").replace("ngg", "n").replace("ng", "n")


def join_alternatives(
    alternatives: Iterable[Sequence[str]], min_length: float = math.inf
) -> list[str]:
    """Concatenate one string from each of `alternatives`, in each combination, up to a limit.

    It stops once every result has `min_length` characters. The first takes each first string.
    """
    spellings, shortest_length = [""], 0
    for options in alternatives:
        if len(options) > 1 and len(spellings) * len(options) <= _MAX_SPELLING_COUNT:
            spellings = [spelling + option for spelling in spellings for option in options]
            shortest_length = min(map(len, spellings))
        else:
            option = options[0]
            spellings = [spelling + option for spelling in spellings]
            shortest_length += len(option)
        if shortest_length >= min_length:
            break
    return spellings


def is_syllable(letters: str) -> bool:
    """Return whether `letters` are the full pinyin of one character."""
    return letters in _load_syllables()[0]


def is_full_pinyin(letters: str) -> bool:
    """Return whether `letters` are syllables and spaces. The last syllable may be unfinished."""
    syllables, syllable_prefixes = _load_syllables()
    starts = {0}
    for start in range(len(letters)):
        if start in starts:
            if letters[start:] in syllable_prefixes:
                return True
            ends = range(start + 1, start + _MAX_SYLLABLE_LENGTH + 2)
            starts.update(end for end in ends if letters[start:end].rstrip() in syllables)
    return len(letters) in starts


def is_unabbreviated(part: str) -> bool:
    """Return whether `part`, from `split_abbreviation`, cannot be the initial of a syllable."""
    return not part.isascii() or (len(part) > 1 and part not in _RETROFLEX_INITIALS)


def split_abbreviation(typed: str, max_length: int) -> list[Syllables]:
    """Return the likeliest ways to split `typed` into what was typed for each character.

    A part is a syllable, an initial or any single character: `luosf` gives (luo, s, f) first.
    Spaces separate parts. Splitting stops after `max_length` parts.
    """
    syllables, syllable_prefixes = _load_syllables()
    finished: list[tuple[str, Syllables]] = []
    splits: list[tuple[str, Syllables]] = [(typed.strip(), ())]
    for _ in range(max_length):
        splits = [
            (rest[length:].lstrip(), (*parts, part))
            for rest, parts in splits
            for length in range(min(len(rest), _MAX_SYLLABLE_LENGTH), 0, -1)
            if (part := rest[:length]) in syllables
            or part in _RETROFLEX_INITIALS
            or (part == rest and part in syllable_prefixes)
            # No syllable starts with i or u, so there they continue the previous part.
            or (
                length == 1
                and not (part in "iu" and parts and parts[-1] + part in syllable_prefixes)
            )
        ]
        splits.sort(key=lambda split: len(split[0]))
        finished += [split for split in splits if not split[0]]
        splits = [split for split in splits if split[0]][:_MAX_SPELLING_COUNT]
    return [parts for _, parts in finished + splits]


@cache_text(_CACHE_SIZE)
def _get_character_readings(character: str, reading_in_word: str = "") -> Readings:
    counts = _count_readings(character) if has_chinese(character) else None
    if not counts:
        return Readings((character,), (), (character,), (), (), (), ())
    min_count = max(_MIN_PHRASE_COUNT, _MIN_PHRASE_SHARE * counts.total())
    first_readings = [reading_in_word] if reading_in_word in counts else []
    frequent_readings = [reading for reading, count in counts.items() if count >= min_count]
    # Folding turns 乾隆 into 干隆, which is still typed as qianlong.
    for variant in _find_folded_variants().get(character, ""):
        frequent_readings += [*_count_readings(variant)][:1]
    common = tuple(dict.fromkeys([*first_readings, next(iter(counts)), *frequent_readings]))
    return _build_readings(common, tuple(reading for reading in counts if reading not in common))


@cache
def _build_readings(common: Syllables, rare: Syllables) -> Readings:
    def add_umlaut_forms(syllables: Iterable[str]) -> Syllables:
        # The u after j, q, x and y is an ü, which some users type as v.
        forms = (
            (
                syllable,
                syllable.replace(*("uv" if syllable[:2] in ("ju", "qu", "xu", "yu") else "vu")),
            )
            for syllable in syllables
        )
        return tuple(dict.fromkeys(form for pair in forms for form in pair))

    full = add_umlaut_forms(common)
    initials = tuple(dict.fromkeys(syllable[0] for syllable in common))
    digraphs = (syllable[:2] for syllable in common if syllable.startswith(_RETROFLEX_INITIALS))
    abbreviated = tuple(dict.fromkeys([*full, *initials, *digraphs]))
    fuzzy = add_umlaut_forms(chain.from_iterable(map(_list_fuzzy_forms, common)))
    similar = add_umlaut_forms(fuzzy + rare)
    return Readings(common, rare, initials, full, abbreviated, fuzzy, similar)


def _list_fuzzy_forms(syllable: str) -> list[str]:
    forms = [syllable]
    if syllable.startswith(_RETROFLEX_INITIALS):
        forms.append(syllable[0] + syllable[2:])
    elif syllable[0] in "zcs":
        forms.append(f"{syllable[0]}h{syllable[1:]}")
    elif syllable[0] in "ln":
        forms.append({"l": "n", "n": "l"}[syllable[0]] + syllable[1:])
    if syllable.endswith(("an", "en", "in")):
        forms += [f"{form}g" for form in forms]
    elif syllable.endswith(("ang", "eng", "ing")):
        forms += [form[:-1] for form in forms]
    return forms


def _count_readings(character: str) -> Counter[str]:
    """Return the number of phrases with each reading of `character`, its default reading first."""
    from pypinyin.constants import PINYIN_DICT

    counts = Counter[str]()
    for reading in filter(None, PINYIN_DICT.get(ord(character), "").split(",")):
        counts[_remove_tone(reading)] += _count_phrases()[character, reading]
    return counts


@cache
def _count_phrases() -> Counter[tuple[str, str]]:
    from pypinyin.constants import PHRASES_DICT

    return Counter(
        (character, readings[0])
        for phrase, phrase_readings in PHRASES_DICT.items()
        for character, readings in zip(phrase, phrase_readings, strict=False)
    )


@cache
def _find_folded_variants() -> dict[str, str]:
    """Map a folded character to the others that simplified text uses and that fold into it."""
    variants: dict[str, str] = {}
    for (character, _), count in _count_phrases().items():
        if count >= _MIN_PHRASE_COUNT and (folded := fold_character(character)) != character:
            variants[folded] = variants.get(folded, "") + character
    return variants


@cache
def _load_syllables() -> tuple[frozenset[str], frozenset[str]]:
    """Return all syllables, and all their prefixes."""
    from pypinyin.constants import PINYIN_DICT

    readings = set(",".join(PINYIN_DICT.values()).split(","))
    syllables = frozenset(
        form
        for syllable in set(map(_remove_tone, readings))
        if not set(syllable).isdisjoint("aeiouv")  # not interjections such as m and ng
        for form in _build_readings((syllable,), ()).full
    )
    return syllables, frozenset(s[:end] for s in syllables for end in range(1, len(s) + 1))


def _remove_tone(reading: str) -> str:
    letters = unicodedata.normalize("NFD", reading).replace("u\N{COMBINING DIAERESIS}", "v")
    return letters.encode("ascii", "ignore").decode()
