"""Composes related searches with the network's decoder."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from fmn import text
from fmn.caches import cache_text
from fmn.model.decoding import Words
from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.request import Request
from fmn.suggest.retrieval.composition.rules import is_well_formed, may_borrow
from fmn.text.phrases import BREAK, Tokens, split_tokens

_MAX_PROPOSALS = 24


def decode_queries(request: Request, artifacts: ReleaseArtifacts) -> Iterator[Tokens]:
    """Yield the decoder's well-formed queries, spelled as the user or the language model does."""
    if not (request.novel and (distribution := request.network.next_query_distribution)):
        return
    segmenter, history = artifacts.segmenter, request.history
    spellings: dict[Words, str] = {}
    separated_pairs = set()
    own_queries = [
        split_tokens(history.get_last_event(index).query, segmenter)
        for query in reversed(distribution.list_context_texts())
        if (index := history.query_index.get(query)) is not None
    ]
    for tokens in (*request.title_clauses, *own_queries, request.topic.tokens):
        spellings |= _index_tokens(tokens, segmenter)
        if BREAK in tokens:
            triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
            separated_pairs |= {(left, right) for left, middle, right in triples if middle == BREAK}
    for words in distribution.search_queries(_MAX_PROPOSALS):
        tokens, borrowed = _spell_words(words, spellings, artifacts)
        is_glued = not separated_pairs.isdisjoint(pairwise(tokens))
        if tokens and not is_glued and may_borrow(borrowed) and is_well_formed(tokens):
            yield tokens


@cache_text(5000)
def _index_tokens(tokens: Tokens, segmenter: text.Segmenter) -> dict[Words, str]:
    """Map the normalized words of each of `tokens` to that token."""
    return {segmenter.split_words(text.normalize_query(token)): token for token in tokens if token}


def _spell_words(
    words: Words, spellings: Mapping[Words, str], artifacts: ReleaseArtifacts
) -> tuple[Tokens, Sequence[str]]:
    """Return `words` as tokens, and those of them that are not in the user's own `spellings`.

    There are no tokens if a word is known neither to the user nor to the language model.
    """
    tokens, borrowed = [], []
    while words:
        length = next((n for n in range(len(words), 0, -1) if words[:n] in spellings), 0)
        if length:
            tokens.append(spellings[words[:length]])
        elif words[0].isdigit() and any(words[0] in own_words for own_words in spellings):
            return (), ()  # a part of a token such as `1-42`
        elif token := artifacts.language_model.get_spelling(words[0]):
            tokens.append(token)
            borrowed.append(token)
        else:
            return (), ()
        words = words[length or 1 :]
    return tuple(tokens), borrowed
