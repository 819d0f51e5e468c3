"""The feature of the words in the titles that the user just clicked or skipped."""

from collections import defaultdict
from collections.abc import Mapping
from math import tanh
from typing import NamedTuple

from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.candidates import Candidate
from fmn.suggest.features.declaration import CandidateGroup, Feature, FeatureInputs
from fmn.suggest.request import Task


class _Signals(NamedTuple):
    signals_by_word: Mapping[str, float]
    query_words: tuple[str, ...]


def _sum_click_signals(inputs: FeatureInputs) -> _Signals | None:
    artifacts, request, _ = inputs
    signals: dict[str, float] = defaultdict(float)
    for item in request.network.result_feedback:
        for word in artifacts.segmenter.split_words(item.action):
            signals[word] += item.signal
    return _Signals(signals, request.query_words) if signals else None


def _average_click_signal(signals: _Signals, candidate: Candidate) -> float:
    added_words = set(candidate.words).difference(signals.query_words)
    values = [tanh(signals.signals_by_word.get(word, 0)) for word in added_words]
    return sum(values) / max(len(values), 1)


GROUP = CandidateGroup[_Signals](
    "Words of results",
    _sum_click_signals,
    [
        Feature(
            "new_liked",
            "Mean click signal of the words that it adds, from the current search's result titles.",
            _average_click_signal,
        ),
    ],
    rankers=(Task.RELATED, DISCOVERY, Task.EMPTY_PREFIX),
)
