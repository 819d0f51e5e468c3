"""Selects the phrases of a catalogue from the counts of their mentions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fmn import text
from fmn.safety.query_validation import get_rejection_reason
from fmn.text.spelling import get_word_frequency
from fmn_pipelines.transforms.catalogue import lexicon
from fmn_pipelines.transforms.catalogue.mentions import (
    CLEAR_TYPE,
    MODIFIER,
    TYPE,
    Mention,
    get_phrase_key,
)
from fmn_pipelines.transforms.catalogue.titles import get_stem
from fmn_schemas.catalogue import BRAND, BRAND_TYPE, CATEGORY, DEPARTMENT, NAME, NOUN_PHRASE

MAX_PHRASES = 200_000
_KIND_ORDER = (CATEGORY, BRAND, BRAND_TYPE, NOUN_PHRASE, CLEAR_TYPE, NAME, DEPARTMENT)
# Nobody types a shop's own brand to narrow a search within that shop.
_MAX_BRAND_FRACTION = 0.6
# A word that is more frequent than this in everyday English, such as `light`, has many meanings.
# So has a short one, such as `rail`, unless it is rare in English or frequent in the catalogue.
_MAX_FREQUENCY, _MAX_SHORT_WORD_FREQUENCY, _MIN_LONG_WORD_LENGTH = 25_000, 1000, 6
# A larger catalogue has enough titles to confirm each type, and more titles that mislead.
_MAX_SMALL_CATALOGUE_TITLES = 500
# A word that is in no dictionary may be a typo or a code, unless this many titles have it.
_MIN_UNKNOWN_WORD_TITLES = 5


class Phrase(NamedTuple):
    """A row of the table `PRODUCT_PHRASES`."""

    key: str
    text: str
    kind: str
    products: int


def get_min_titles(title_count: int) -> int:
    """Return how many titles must have a noun phrase: more where coincidences are likelier."""
    return max(2, round(math.log10(title_count)) - 1)


def select_phrases(mention_counts: Iterable[tuple[Mention, int]], title_count: int) -> list[Phrase]:
    """Return at most MAX_PHRASES phrases, the most frequent first.

    `mention_counts` has the number of distinct titles with each mention, out of `title_count`.
    """
    selector = _PhraseSelector(mention_counts, title_count)
    phrases = filter(None, map(selector.build_phrase, selector.variants_by_key))
    return sorted(phrases, key=lambda phrase: (-phrase.products, phrase.key))[:MAX_PHRASES]


class _PhraseSelector:
    def __init__(self, mention_counts: Iterable[tuple[Mention, int]], title_count: int) -> None:
        self._title_count, self._min_titles = title_count, get_min_titles(title_count)
        self._word_uses: Mapping[str, Counter[str]] = {TYPE: Counter(), MODIFIER: Counter()}
        self._counts, self._category_nouns = Counter[str](), set[str]()
        self.variants_by_key: dict[str, list[Mention]] = defaultdict(list)
        for mention, count in sorted(mention_counts, key=lambda item: (-item[1], item[0])):
            if mention.kind in self._word_uses:
                self._word_uses[mention.kind][mention.key] += count
                continue
            self.variants_by_key[mention.key].append(mention)
            self._counts[mention.key] += count
            if mention.kind == CATEGORY:
                self._category_nouns.add(mention.noun)

    def build_phrase(self, key: str) -> Phrase | None:
        """Return the phrase with `key` in its most reliable variant, if it may be suggested."""
        variants = self.variants_by_key.get(key, ())
        for mention in sorted(variants, key=lambda mention: _KIND_ORDER.index(mention.kind)):
            if self._is_supported(mention) and not get_rejection_reason(mention.text):
                kind = NOUN_PHRASE if mention.kind == CLEAR_TYPE else mention.kind
                kind = DEPARTMENT if kind == BRAND and self._is_own_brand(key) else kind
                return Phrase(key, mention.text, kind, self._counts[key])
        return None

    def _is_supported(self, mention: Mention) -> bool:
        if mention.kind == BRAND_TYPE:
            return not self._is_own_brand(mention.brand_key) and (
                not mention.type_key or self._is_confirmed_type(mention.type_key)
            )
        if mention.kind not in (CLEAR_TYPE, NOUN_PHRASE):
            return True
        words = mention.text.split()
        if not all(map(self._is_known_word, words)):
            return False
        if len(words) == 1 and not self._is_specific(mention):
            return False
        if mention.kind == CLEAR_TYPE and self._needs_one_title(mention):
            return True
        min_titles = self._min_titles + (len(words) > 2)
        return (
            self._counts[mention.key] >= min_titles
            and self._is_type(mention.noun)
            and not self._is_keyword_list(words, self._counts[mention.key])
        )

    def _needs_one_title(self, mention: Mention) -> bool:
        """In a larger catalogue, only a long and rare noun does, such as `humidifier`."""
        is_rare = 0 < get_word_frequency(mention.text) <= _MAX_SHORT_WORD_FREQUENCY
        return self._title_count <= _MAX_SMALL_CATALOGUE_TITLES or (
            is_rare and len(mention.noun) > _MIN_LONG_WORD_LENGTH
        )

    def _is_confirmed_type(self, key: str) -> bool:
        is_small = self._title_count <= _MAX_SMALL_CATALOGUE_TITLES
        return (is_small or self._counts[key] >= self._min_titles) and bool(self.build_phrase(key))

    def _is_own_brand(self, key: str) -> bool:
        return self._counts[key] > _MAX_BRAND_FRACTION * self._title_count

    def _is_known_word(self, word: str) -> bool:
        stem = get_stem(word)
        return (
            not word.isascii()
            or stem in self._category_nouns
            or stem in lexicon.AUDIENCES
            or all(map(get_word_frequency, text.normalize_query(word).split()))
            or sum(uses[stem] for uses in self._word_uses.values()) >= _MIN_UNKNOWN_WORD_TITLES
        )

    def _is_specific(self, mention: Mention) -> bool:
        is_distinctive = (
            len(mention.noun) >= _MIN_LONG_WORD_LENGTH
            or self._counts[mention.key] >= 3 * self._min_titles
            or self._title_count <= _MAX_SMALL_CATALOGUE_TITLES
        )
        max_frequency = _MAX_FREQUENCY if is_distinctive else _MAX_SHORT_WORD_FREQUENCY
        is_attribute = mention.noun in lexicon.ATTRIBUTES
        return not is_attribute and get_word_frequency(mention.text) <= max_frequency

    def _is_type(self, noun: str) -> bool:
        """Return whether `noun` names products, and does not mostly describe others."""
        type_count, modifier_count = (self._word_uses[kind][noun] for kind in (TYPE, MODIFIER))
        return noun in self._category_nouns or type_count >= max(2, modifier_count / 2)

    def _is_keyword_list(self, words: Sequence[str], count: int) -> bool:
        """Return whether `words` run two types together, as `shoulder tote bag` does."""
        if len(words) < 3 or get_stem(words[0]) in lexicon.ATTRIBUTES:
            return False
        return self._counts[get_phrase_key(f"{words[0]} {words[2]}")] > count
