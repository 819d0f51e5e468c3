"""Translates typed text into index lookups, whose rows include the matches of each kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from fmn import text
from fmn.index.key_index import (
    Condition,
    KeyIndex,
    KeySelection,
    count_keys,
    intersect_conditions,
    merge_rows,
    read_row_set,
)
from fmn.release.completion_index import CompletionIndex
from fmn.suggest import matching
from fmn.suggest.matching.analysis import TypedText, is_letter
from fmn.suggest.matching.any_order import list_typo_offsets
from fmn.suggest.matching.edits import EditSearch, EditSelector
from fmn.suggest.matching.phonetic import MIN_INITIALS_LENGTH, MIN_INNER_INITIALS_LENGTH
from fmn.text import pinyin
from fmn.typing import IntArray

_MAX_TYPO_WORD_COUNT = 4
_MAX_CHARACTER_COUNT = 8
_MAX_SPLIT_COUNT = 3
# In a larger index, nearly every anchor selects more keys than that.
_MAX_ANCHOR_KEYS, _MAX_ANCHORED_INDEX_SIZE = 24, 50_000


class Lookup(NamedTuple):
    """`find_rows` returns candidates for the scores from `max_score` down to `min_score`."""

    max_score: float
    min_score: float
    find_rows: Callable[[], IntArray]


class IndexLookups:
    """The lookups in `index` for `typed`. Each returns rows in descending popularity."""

    def __init__(
        self, index: CompletionIndex, typed: TypedText, edit_selector: EditSelector
    ) -> None:
        self._index, self._typed, self._edit_selector = index, typed, edit_selector

    def find_exact_rows(self) -> tuple[IntArray, bool]:
        """Return the candidates for an exact match, and whether all are known to be one."""
        key = f"{self._typed.joined} " if self._typed.is_complete else self._typed.joined
        by_start = self._index.by_start
        if len(key.encode()) <= by_start.key_size:
            return by_start.find_rows(key), True
        return intersect_conditions([by_start.select_keys([key])], *self._term_conditions), False

    def find_anchor_rows(self) -> list[int] | None:
        """Return the candidates for every kind of match, if the first letters leave only a few.

        Each later keystroke then reuses that selection, and needs no other lookup.
        """
        by_word, anchor = self._index.by_word, self._typed.anchor
        if not anchor or len(self._index.by_pinyin) or len(by_word) > _MAX_ANCHORED_INDEX_SIZE:
            return None
        condition = [self._select_edits(by_word, anchor, range(len(anchor)))]
        if count_keys(condition) > _MAX_ANCHOR_KEYS:
            return None
        return sorted(read_row_set(condition))

    def list_loose_lookups(self) -> Iterator[Lookup]:
        """Lazily yield the other lookups that apply, in descending `max_score`."""
        typed, index, length = self._typed, self._index, len(self._typed.joined)
        has_pinyin = bool(len(index.by_pinyin) and typed.pinyin)
        has_initials = has_pinyin and length >= MIN_INITIALS_LENGTH - 1
        find_by_initials = partial(self._find_by_initials, index.by_initials)
        direct, approximate = matching.MIN_DIRECT_SCORE, matching.MIN_APPROXIMATE_SCORE

        if has_pinyin:
            min_score = matching.UNFINISHED_PINYIN_MATCH
            yield Lookup(matching.PINYIN_MATCH, min_score, self._find_by_pinyin)
        if has_initials and not typed.is_full_pinyin:
            yield Lookup(matching.INITIALS_MATCH, approximate, find_by_initials)
        if length > 1 or not typed.joined.isascii():
            yield Lookup(matching.INNER_WORD_MATCH, matching.INFIX_MATCH, self._find_by_phrase)
        if has_pinyin and length > 1:
            yield Lookup(matching.INNER_PINYIN_MATCH, approximate, self._find_by_sound)
        if typed.allows_any_order:
            yield Lookup(matching.ANY_ORDER_MATCH, direct, self._find_by_terms)
        if has_initials and typed.is_full_pinyin:
            yield Lookup(matching.AMBIGUOUS_MATCH, approximate, find_by_initials)
        if has_initials and length >= MIN_INNER_INITIALS_LENGTH - 1:
            max_score = approximate if typed.is_full_pinyin else matching.INNER_INITIALS_MATCH
            find_rows = partial(self._find_by_initials, index.by_inner_initials)
            yield Lookup(max_score, approximate, find_rows)
        if len(index.by_sound) and typed.has_chinese:
            yield Lookup(matching.SIMILAR_SOUND_MATCH, approximate, self._find_homophones)
        yield Lookup(matching.TYPO_MATCH, matching.MIN_TYPO_SCORE, self._find_phrase_typos)
        if has_pinyin and typed.allows_pinyin_typo:
            yield Lookup(matching.TYPO_MATCH, matching.MIN_TYPO_SCORE, self._find_pinyin_typos)
        if typed.allows_any_order and typed.typo_offsets:
            yield Lookup(matching.INNER_TYPO_MATCH, matching.MIN_TYPO_SCORE, self._find_term_typos)

    def _find_by_phrase(self) -> IntArray:
        by_word, joined = self._index.by_word, self._typed.joined
        if len(joined.encode()) <= by_word.key_size or not by_word.read_next_bytes(joined):
            return by_word.find_rows(joined)
        return intersect_conditions([by_word.select_keys([joined])], *self._term_conditions)

    def _find_by_terms(self) -> IntArray:
        return intersect_conditions(*self._term_conditions)

    def _find_by_pinyin(self) -> IntArray:
        keys = {spelling.replace("v", "u") for spelling in self._spellings}
        return intersect_conditions(
            [self._index.by_pinyin.select_keys(keys)], *self._chinese_conditions
        )

    def _find_by_sound(self) -> IntArray:
        return intersect_conditions(
            [self._select_sounds(self._spellings)], *self._chinese_conditions
        )

    def _find_homophones(self) -> IntArray:
        spellings = map(text.remove_spaces, self._typed.homophone_spellings)
        return intersect_conditions([self._select_sounds(spellings)])

    def _find_by_initials(self, by_initials: KeyIndex) -> IntArray:
        """Look up the likeliest splits into characters whose initials some query has."""
        row_arrays = []
        for parts in self._abbreviation_splits:
            initials = (pinyin.get_readings(part[0])[0].initials for part in parts)
            selection = by_initials.select_keys(pinyin.join_alternatives(initials))
            if len(parts) < 2 or not selection.spans:
                continue
            conditions = [[selection], *self._chinese_conditions]
            # The full syllables at the start, and the letter after them, narrow the rows further.
            if syllables := [*takewhile(pinyin.is_unabbreviated, parts[:-1])]:
                head = "".join(syllables) + parts[len(syllables)][0]
                conditions.append([self._select_sounds(self._spell(head))])
            row_arrays.append(intersect_conditions(*conditions))
            if len(row_arrays) == _MAX_SPLIT_COUNT:
                break
        return merge_rows(row_arrays)

    def _find_phrase_typos(self) -> IntArray:
        typed, index, offsets = self._typed, self._index, self._typed.typo_offsets
        if offsets and len(typed.terms) > 1 and self._unknown_words:
            word = self._unknown_words[0]
            start = len("".join(typed.terms[: typed.terms.index(word)]))
            # A transposition or a missing letter may involve the character before or after it.
            offsets = [offset for offset in offsets if start - 1 <= offset <= start + len(word)]
        # Long text is more selective in `by_start`, whose keys are longer.
        is_long = len(typed.joined.encode()) > index.by_word.key_size
        key_indexes = [index.by_start, index.by_word] if is_long else [index.by_word]
        return intersect_conditions(
            [self._select_edits(key_index, typed.joined, offsets) for key_index in key_indexes]
        )

    def _find_pinyin_typos(self) -> IntArray:
        spelling = self._spellings[0]
        offsets = [offset for offset, character in enumerate(spelling) if is_letter(character)]
        selection = self._select_edits(self._index.by_sound, spelling, offsets, pinyin.fold_pinyin)
        return intersect_conditions([selection], *self._chinese_conditions)

    def _find_term_typos(self) -> IntArray:
        conditions = dict(self._conditions_by_word)
        if len(self._unknown_words) <= 1:
            for word in self._unknown_words or sorted(conditions, key=len)[-_MAX_TYPO_WORD_COUNT:]:
                edits = self._select_edits(self._index.by_word, word, list_typo_offsets(word))
                conditions[word] = [*conditions[word], edits]
        return intersect_conditions(*conditions.values(), *self._character_conditions)

    @cached_property
    def _spellings(self) -> list[str]:
        """The typed text as pinyin without spaces, in each common reading of its characters."""
        return self._spell(text.remove_spaces(self._typed.pinyin))

    @cached_property
    def _abbreviation_splits(self) -> list[pinyin.Syllables]:
        return pinyin.split_abbreviation(self._typed.pinyin, self._index.by_initials.key_size)

    @cached_property
    def _chinese_conditions(self) -> list[Condition]:
        """A match by pinyin contains each run of typed characters as it is."""
        if not self._typed.has_chinese:
            return []
        runs = filter(text.has_chinese, self._typed.terms[:_MAX_CHARACTER_COUNT])
        return [[self._index.by_word.select_keys([run])] for run in runs]

    @cached_property
    def _term_conditions(self) -> list[Condition]:
        """The conditions for a match of the terms in any order."""
        return [*self._conditions_by_word.values(), *self._character_conditions]

    @cached_property
    def _conditions_by_word(self) -> dict[str, Condition]:
        """Each required word starts a word, as text or as pinyin, or continues an earlier term."""
        typed, conditions = self._typed, dict[str, Condition]()
        for index, term in enumerate(typed.terms):
            if term in typed.required_terms and not text.has_chinese(term):
                starts = range(max(index - 3, 0), index + 1)
                heads = ("".join(typed.terms[start:index]) for start in starts)
                keys = [head + term for head in heads if len(head) < self._index.by_word.key_size]
                selections = [self._index.by_word.select_keys(keys), self._select_sounds(keys)]
                conditions.setdefault(term, selections)
        return conditions

    @cached_property
    def _unknown_words(self) -> list[str]:
        """The typed words that no query has. If there is one, a typo can only be in it."""
        conditions = self._conditions_by_word
        return [word for word, condition in conditions.items() if not count_keys(condition)]

    @cached_property
    def _character_conditions(self) -> list[Condition]:
        """Each Chinese character occurs with a typed neighbor or as a word, unless it is last."""
        select_keys, terms = self._index.by_word.select_keys, self._typed.terms
        conditions: list[Condition] = []
        for term_index, term in enumerate(terms):
            if not text.has_chinese(term):
                continue
            if len(term) <= 2:
                conditions.append([select_keys([term])])
                continue
            run = term[: _MAX_CHARACTER_COUNT + 1]
            bigrams = [select_keys([first + second]) for first, second in pairwise(run)]
            for index, character in enumerate(run[:_MAX_CHARACTER_COUNT]):
                is_last = term_index == len(terms) - 1 and index == len(term) - 1
                alone = select_keys([character if is_last else f" {character}"])
                conditions.append([*bigrams[max(index - 1, 0) : index + 1], alone])
        return conditions

    def _spell(self, typed: str) -> list[str]:
        if typed.isascii():
            return [typed]
        syllables = (pinyin.get_readings(character)[0].common for character in typed)
        return pinyin.join_alternatives(syllables, self._index.by_pinyin.key_size)

    def _select_sounds(self, spellings: Iterable[str]) -> KeySelection:
        by_sound = self._index.by_sound
        return by_sound.select_keys({*map(pinyin.fold_pinyin, spellings)} if len(by_sound) else ())

    def _select_edits(
        self,
        key_index: KeyIndex,
        typed: str,
        offsets: Sequence[int],
        fold: Callable[[str], str] = str,
    ) -> KeySelection:
        """Select the keys that start with `fold` of `typed`, after one edit at any of `offsets`."""
        search = EditSearch(key_index, typed, tuple(offsets), fold)
        return self._edit_selector.select_keys(search, self._index.alphabet)
