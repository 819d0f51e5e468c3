"""An in-memory index of the few queries that change between releases."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from fmn import text
from fmn.suggest.matching import MIN_DIRECT_SCORE
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.weighted_terms import TopicTerms
from fmn.text.pinyin import get_readings
from fmn.text.terms import list_index_keys


class QueryLookup:
    """Finds the normalized queries of `words_by_query`, and keeps their order."""

    def __init__(self, words_by_query: Mapping[str, tuple[str, ...]]) -> None:
        self.queries, self._words = list(words_by_query), list(words_by_query.values())
        self._indices_by_term: dict[str, list[int]] = defaultdict(list)
        entries = []
        for index, words in enumerate(self._words):
            entries += [(key, index) for key in _list_prefix_keys(words)]
            for key in list_index_keys(words):
                self._indices_by_term[key].append(index)
        entries.sort()
        self._keys, self._indices = [key for key, _ in entries], [index for _, index in entries]

    def find_by_prefix(self, prefix: Prefix) -> Iterator[str]:
        """Lazily yield the queries that have `prefix` at the start of a word, or as pinyin."""
        key = prefix.typed.joined
        start, end = (bisect_left(self._keys, key + suffix) for suffix in ("", "\U0010ffff"))
        for index in sorted(set(self._indices[start:end])) if key else ():
            if prefix.score_match(self.queries[index], self._words[index]) >= MIN_DIRECT_SCORE:
                yield self.queries[index]

    def find_by_terms(self, terms: TopicTerms) -> Iterator[str]:
        """Yield the queries that have any of `terms`."""
        indices = chain.from_iterable(self._indices_by_term.get(key, ()) for key in terms.keys)
        return map(self.queries.__getitem__, sorted(set(indices)))


def _list_prefix_keys(words: tuple[str, ...]) -> set[str]:
    keys = {"".join(words[start:]) for start in range(len(words))}
    if text.has_chinese("".join(words)):
        syllables = [readings.common[0] for word in words for readings in get_readings(word)]
        keys |= {"".join(syllables), "".join(syllable[0] for syllable in syllables)}
    return keys
