"""Composes related searches: broader and narrower forms of the current query."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import chain

from fmn import text
from fmn.release.language_model import LanguageModel
from fmn.suggest.request.topic import FULL_COVERAGE, Topic
from fmn.suggest.retrieval.composition.rules import is_well_formed, may_borrow
from fmn.text.phrases import Tokens, normalize_tokens

_MAX_EXTENSIONS, _MAX_PHRASES = 6, 10


def reformulate_query(topic: Topic, language_model: LanguageModel) -> Iterator[Tokens]:
    """Yield the well-formed reformulations of the query of `topic`."""

    def is_borrowable(phrase: Tokens) -> bool:
        return may_borrow([token for token in phrase if token not in topic.typed_tokens])

    reformulations = chain(
        (part for part, evidence in topic.parts.items() if evidence),
        filter(is_borrowable, _extend_query(topic.tokens, language_model)),
        filter(is_borrowable, _find_phrases(topic, language_model)),
    )
    yield from filter(is_well_formed, reformulations)


def _extend_query(tokens: Tokens, language_model: LanguageModel) -> Iterator[Tokens]:
    """Yield `tokens` continued as other users continued them."""
    prefix = normalize_tokens(tokens)
    prefix += "" if text.has_chinese(prefix[-1:]) else " "
    for phrase in language_model.find_by_prefix(prefix, _MAX_EXTENSIONS):
        if phrase[: len(tokens)] == tokens:
            yield phrase


def _find_phrases(topic: Topic, language_model: LanguageModel) -> list[Tokens]:
    """Return the standalone phrases that narrow or broaden `topic`, or continue a name in it."""
    coverages: dict[Tokens, float] = defaultdict(float)
    for term in topic.terms.terms:
        for phrase in language_model.find_by_term(term.key):
            coverages[phrase] += term.weight
    tokens = set(topic.tokens)
    return [
        phrase
        for phrase in nlargest(_MAX_PHRASES, coverages, coverages.__getitem__)
        if coverages[phrase] > FULL_COVERAGE
        or tokens.issuperset(phrase)
        or topic.starts_with_name(phrase)
    ]
