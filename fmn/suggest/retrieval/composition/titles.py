"""Composes related searches from the titles of the results that this user just clicked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product

from fmn.suggest.request import Request
from fmn.suggest.request.topic import Topic
from fmn.suggest.retrieval.composition.rules import is_well_formed
from fmn.text.phrases import Tokens, normalize_tokens
from fmn.text.stop_words import STOP_WORDS
from fmn.text.terms import extract_terms

_MAX_NEW_WORDS, _MAX_PHRASES, _MAX_EXTENSIONS = 2, 40, 4


def compose_from_titles(request: Request) -> Iterator[Tokens]:
    """Yield the clicked titles' phrases about the query, and the query with a word of one added."""
    topic, new_words = request.topic, Counter[str]()
    phrases = chain.from_iterable(_find_phrases(clause, topic) for clause in request.title_clauses)
    for phrase, added in islice(phrases, _MAX_PHRASES):
        new_words.update(added if len(added) == 1 else ())
        yield phrase
    for word, _ in new_words.most_common(_MAX_EXTENSIONS):
        if is_well_formed(extended := (*topic.tokens, word)):
            yield extended


def _find_phrases(clause: Tokens, topic: Topic) -> Iterator[tuple[Tokens, Sequence[str]]]:
    """Yield the runs of `clause` that add to a term of `topic`, each with the words that it adds.

    A run ends at punctuation or before a stop word. It starts likewise, or with the query's words.
    """
    is_stop_word = [token in STOP_WORDS for token in clause]
    is_shared = [_is_topic_word(token, topic) for token in clause]
    starts = [
        index
        for index, token in enumerate(clause)
        if (index == 0 or is_stop_word[index - 1] or is_shared[index] > is_shared[index - 1])
        and (len(token) > 1 or is_shared[index])
    ]
    # What precedes the Chinese particle 的 modifies what follows it, and is no phrase by itself.
    ends = [index for index, token in enumerate(clause) if is_stop_word[index] and token != "的"]
    for start, end in product(starts, [*ends, len(clause)]):
        added = [clause[i] for i in range(start, end) if not (is_shared[i] or is_stop_word[i])]
        if (
            0 < len(added) <= _MAX_NEW_WORDS
            and any(is_shared[start:end])
            and is_well_formed(clause[start:end])
        ):
            yield clause[start:end], added


def _is_topic_word(token: str, topic: Topic) -> bool:
    terms = extract_terms(tuple(normalize_tokens((token,)).split()))
    return token not in STOP_WORDS and any(map(topic.terms.match_term, terms))
