"""Features of the words that a candidate keeps from the query, and of those that it adds.

The C candidates have V distinct words. Related searches are mostly the user's own, and gain nothing
from these features unless they must be new.
"""

from itertools import chain, count

import numpy as np

from fmn.index.mmap_table import ABSENT, lookup_rows
from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.features.declaration import ArrayGroup, Feature, FeatureInputs
from fmn.suggest.request import Task
from fmn.typing import FloatArray


class _Signals:
    def __init__(self, inputs: FeatureInputs) -> None:
        artifacts, request, slate = self._inputs = inputs
        word_lists = slate.words
        words = list(chain.from_iterable(word_lists))
        self._word_ids = word_ids = dict(zip(dict.fromkeys(words), count()))
        owners = np.arange(len(word_lists)).repeat(list(map(len, word_lists)))
        self._contains = contains = np.zeros((len(word_lists), len(word_ids) + 1), np.float32)
        contains[owners, lookup_rows(words, word_ids)] = 1
        is_in_query = np.zeros(len(word_ids) + 1, bool)
        is_in_query[lookup_rows(request.query_words, word_ids)] = True
        self.kept_words = (contains * is_in_query)[:, :ABSENT]  # [C, V]
        self.added_words = (contains * ~is_in_query)[:, :ABSENT]  # [C, V]
        self.statistics = artifacts.term_statistics
        self.term_rows = self.statistics.get_rows(word_ids)  # [V]
        self.own_weights = np.log1p(list(map(request.history.count_phrase, word_ids)))  # [V]

    def compute_dropped_keep_odds(self) -> FloatArray:
        """Return the mean keep odds of the query's words that each candidate lacks, as [C]."""
        words = list(dict.fromkeys(self._inputs.request.query_words))
        is_dropped = 1 - self._contains[:, lookup_rows(words, self._word_ids)]  # [C, words]
        return _average_over(is_dropped, self.statistics.keep_odds[self.statistics.get_rows(words)])


def _average_over(words: FloatArray, values: FloatArray) -> FloatArray:
    """Return the mean of `values` [V] over each row of the indicator matrix `words` [C, V]."""
    return words @ values / np.maximum(words.sum(axis=1), 1)


GROUP = ArrayGroup[_Signals](
    "Words kept and added",
    _Signals,
    [
        Feature(
            "only_drops",
            "Whether the candidate adds no word to the query.",
            lambda s: ~s.added_words.any(axis=1),
        ),
        Feature(
            "new_rarity",
            "Mean inverse user frequency of the words that it adds.",
            lambda s: _average_over(s.added_words, s.statistics.rarities[s.term_rows]),
        ),
        Feature(
            "new_add_odds",
            "Their mean log odds of being added in a reformulation.",
            lambda s: _average_over(s.added_words, s.statistics.add_odds[s.term_rows]),
        ),
        Feature(
            "new_own_queries",
            "Their mean log count of the user's queries that have them.",
            lambda s: _average_over(s.added_words, s.own_weights),
        ),
        Feature(
            "dropped_keep_odds",
            "Mean log odds of being kept in a reformulation, of the words that it drops.",
            _Signals.compute_dropped_keep_odds,
        ),
        Feature(
            "kept_own_queries",
            "The same count as in `new_own_queries`, for the words that it keeps.",
            lambda s: _average_over(s.kept_words, s.own_weights),
        ),
    ],
    rankers=(DISCOVERY, Task.EMPTY_PREFIX),
)
