"""Corrects a query that matches no product to one that does, which needs no log."""

from bisect import bisect_left
from functools import cache, partial
from math import inf

from rapidfuzz import process
from rapidfuzz.distance import OSA

from fmn import text
from fmn.release.completion_index import CompletionIndex
from fmn.release.pool import Pool
from fmn.release.product_index import ProductIndex
from fmn.text.spelling import count_typos, get_word_frequency, is_correctable, is_homophone

_MIN_WORD_LENGTH, _MIN_TWO_EDIT_LENGTH = 4, 8
_MAX_CORRECTED_WORDS, _MAX_ALTERNATIVES, _MAX_HOMOPHONE_ROWS = 2, 10, 50
# A real word is a typo only if it is as rare as `earing` is: a shop may just not sell sweaters.
_MAX_TYPO_FREQUENCY, _MIN_FREQUENCY_RATIO = 100, 10


class ProductSpeller:
    """Corrects words to those of `products`, and Chinese to the homophones in `pool`."""

    def __init__(
        self, products: ProductIndex, pool: Pool, completion_index: CompletionIndex
    ) -> None:
        self._products, self._pool, self._completion_index = products, pool, completion_index
        self._list_words = cache(partial(_list_words_by_initial, products))

    def correct_words(self, words: tuple[str, ...]) -> dict[str, str]:
        """Return the correction of each misspelled one of `words`, which are normalized."""
        count_rows = self._products.term_index.count_rows
        unknown_words = [
            word
            for word in words
            if len(word) >= _MIN_WORD_LENGTH and is_correctable(word) and not count_rows(word)
        ]
        if len(unknown_words) > _MAX_CORRECTED_WORDS:
            return {}
        known_words = [word for word in words if count_rows(word)]
        return {
            word: correction
            for word in unknown_words
            if (correction := self._find_nearest_word(word, known_words))
        }

    def find_homophone(self, query: str, words: tuple[str, ...]) -> str | None:
        """Return a homophone of the Chinese `query` in the pool, if its `words` find nothing."""
        if not text.has_chinese(query) or self._products.has_match(words):
            return None
        from pypinyin import lazy_pinyin  # slow to load, and English sites never need it

        pinyin = text.remove_spaces("".join(lazy_pinyin(query))).replace("v", "u")
        rows = self._completion_index.by_pinyin.find_rows(pinyin)[:_MAX_HOMOPHONE_ROWS]
        for other in map(self._pool.get_query, rows.tolist()):
            if not set(query).isdisjoint(other) and is_homophone(query, other):
                return other
        return None

    def _find_nearest_word(self, word: str, context_words: list[str]) -> str | None:
        if (frequency := get_word_frequency(word)) > _MAX_TYPO_FREQUENCY:
            return None
        words = self._list_words(word[0])
        index = bisect_left(words, word)
        is_unfinished = index < len(words) and words[index].startswith(word)
        max_edits = 1 + (len(word) >= _MIN_TWO_EDIT_LENGTH)
        # The index has one form of each stem, and the user may have meant the other.
        singular = word.removesuffix("s")
        matches = process.extract(
            singular,
            words,
            scorer=OSA.distance,
            score_cutoff=max_edits + 1,
            limit=_MAX_ALTERNATIVES,
        )
        alternatives = [
            form
            for match, *_ in matches
            for form in (match, match.removesuffix("s"), f"{match}s")
            if (count_typos(word, form) or inf) <= max_edits
            and (form.startswith(word) or not is_unfinished)
            and (form == match or get_word_frequency(form))
            and get_word_frequency(form) >= _MIN_FREQUENCY_RATIO * frequency
            and self._products.has_match([*context_words, form])
        ]
        count_rows = self._products.term_index.count_rows
        return min(
            alternatives,
            key=lambda form: (OSA.distance(word, form), -count_rows(form)),
            default=None,
        )


def _list_words_by_initial(products: ProductIndex, initial: str) -> list[str]:
    """Typos rarely change the first letter, and the words are in the order of their stems."""
    start, end = (bisect_left(products.words, chr(ord(initial) + offset)) for offset in (0, 1))
    return sorted(filter(is_correctable, map(products.words.__getitem__, range(start, end))))
