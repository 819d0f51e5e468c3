"""Decides whether a composed query or a correction belongs to the scope of a request."""

from itertools import pairwise

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.candidates import TRENDING, Candidate
from fmn.suggest.request import Request
from fmn.text.phrases import BREAK, Tokens, normalize_tokens, split_tokens

SELF_SCOPED_SOURCES: frozenset[str] = frozenset({TRENDING})
"""The retrievers that propose only what belongs to the request's scope, by evidence of their own.
Whatever another retriever proposes must be in the scope's pool or in the user's history there."""


class ScopeRules:
    """The rules of scoped lists, for the release with `artifacts`. They pass any other list."""

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._pool, self._segmenter = artifacts.pool, artifacts.segmenter

    def admits_candidate(self, request: Request, candidate: Candidate) -> bool:
        """Return whether `candidate` belongs to the scope of `request`."""
        if not (
            candidate.is_composed and SELF_SCOPED_SOURCES.isdisjoint(candidate.retriever_names)
        ):
            return True
        return self._is_attested(request, candidate.display_text)

    def _is_attested(self, request: Request, display_text: str) -> bool:
        """Return whether the scope of `request` has evidence for the composed `display_text`.

        Each pair of adjacent tokens must pass the privacy threshold inside the scope, or have been
        typed there by this user. A query of the site's pool must pass it as a whole phrase, since
        it is otherwise known to belong elsewhere.
        """
        if (scope := request.scope_pool) is None:
            return True
        tokens = split_tokens(display_text, self._segmenter)
        if self._pool.get_entry(text.normalize_query(display_text)):
            return scope.has_phrase(tokens)
        typed_tokens = split_tokens(request.prefix.display_text, self._segmenter)
        typed_phrases = set(_list_phrases(typed_tokens))
        return all(
            phrase in typed_phrases
            or scope.has_phrase(phrase)
            or request.history.count_phrase(normalize_tokens(phrase))
            for phrase in _list_phrases(tokens)
        )

    def localize_correction(self, request: Request, input_text: str, correction: str) -> str | None:
        """Return the `correction` of `input_text` as the scope of `request` has it, or None."""
        if (scope := request.scope_pool) is None:
            return correction
        query = scope.localize_query(text.normalize_query(correction))
        if entry := scope.get_entry(query):
            return None if query == text.normalize_query(input_text) else entry.display_text
        is_own = query in request.history.query_index
        return correction if is_own or self._is_attested(request, correction) else None


def _list_phrases(tokens: Tokens) -> list[Tokens]:
    """Return each of `tokens`, and each pair of adjacent ones."""
    phrases: list[Tokens] = [*((token,) for token in tokens), *pairwise(tokens)]
    return [phrase for phrase in phrases if BREAK not in phrase]
