"""Completes a prefix that may be in no whole query, from the suffixes of other queries."""

from collections.abc import Iterator, Sequence
from itertools import islice

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.suggest.request import Request
from fmn.suggest.request.user_history import UserHistory
from fmn.suggest.retrieval.composition.rules import has_valid_end, may_borrow
from fmn.suggest.retrieval.prefix import PrefixRetriever
from fmn.text.phrases import BREAK, Tokens, normalize_tokens, split_tokens
from fmn.text.stop_words import STOP_WORDS

_MAX_CONTEXT_TOKENS = 3
_MAX_SUFFIXES, _MAX_LOOSE_MATCHES = 6, 2
# A guess completes the last word without evidence from the others. Among this many phrases, it must
# end this many times as many users' queries as the best with another word.
_GUESS_PHRASE_COUNT, _MIN_GUESS_RATIO = 3, 2


class SuffixCompleter:
    """Continues a prefix with the language model in `artifacts` and the user's own queries."""

    def __init__(self, artifacts: ReleaseArtifacts, prefix_retriever: PrefixRetriever) -> None:
        self._language_model, self._segmenter = artifacts.language_model, artifacts.segmenter
        self._prefix_retriever = prefix_retriever

    def complete_prefix(self, request: Request) -> Iterator[str]:
        """Yield display texts in which the finished words of the prefix stay as they were typed."""
        head_text = request.prefix.display_text
        head, partial_word = split_tokens(head_text, self._segmenter), ""
        if request.prefix.typed.is_complete:
            head_text += " "
        elif head:
            head, partial_word = head[:-1], head[-1]
            head_text = head_text[: max(head_text.lower().rfind(partial_word), 0)]
        for suffix in self._find_suffixes(request, head, partial_word):
            if suffix and suffix != (partial_word,) and has_valid_end(suffix):
                yield head_text + text.join_words(suffix)

    def _find_suffixes(self, request: Request, head: Tokens, partial_word: str) -> list[Tokens]:
        """Return what may follow `head`, by the longest context of it first."""
        suffixes: list[Tokens] = []
        pool_matches = self._prefix_retriever.recall(request)
        if len(pool_matches) >= 2 * request.k:  # any suffix would rank below most of those
            return suffixes
        for start in range(max(len(head) - _MAX_CONTEXT_TOKENS, 0), len(head) + 1):
            context = head[start:]
            if BREAK in context or not (typed := normalize_tokens((*context, partial_word))):
                continue
            if suffixes and STOP_WORDS.issuperset(context):  # such a context says too little
                break
            typed += "" if partial_word else " "
            if head and not context:
                guesses = self._list_guesses(request.history, pool_matches, typed, partial_word)
                # Nobody is known to repeat the word, as in `tv show tv`.
                return [suffix for suffix in guesses if suffix[0] not in head]
            if len(pool_matches) < request.k:  # or else they would all rank below the pool's
                suffixes += self._find_global_suffixes(typed, context)
            suffixes += self._list_own_suffixes(request.history, typed, context, _MAX_SUFFIXES)
        return suffixes

    def _list_guesses(
        self, history: UserHistory, pool_matches: Sequence[str], typed: str, partial_word: str
    ) -> list[Tokens]:
        """Return what completes `partial_word`, normalized as `typed`, without its context."""
        if pool_matches:  # a list has no other guess unless it has no match
            return list(self._complete_from_loose_matches(pool_matches, partial_word))
        return self._guess_suffix(typed) + self._list_own_suffixes(history, typed, (), 1)

    def _list_own_suffixes(
        self, history: UserHistory, typed: str, context: Tokens, limit: int
    ) -> list[Tokens]:
        """Return `limit` of `_find_own_suffixes`, each after its first one and two tokens."""
        if not history.queries:
            return []
        suffixes = islice(self._find_own_suffixes(history, typed, context), limit)
        return [part for suffix in suffixes for part in (suffix[:1], suffix[:2], suffix)]

    def _find_global_suffixes(self, typed: str, context: Tokens) -> Iterator[Tokens]:
        """Yield what follows `context` in the best phrases that start with `typed`."""
        for phrase in self._language_model.find_by_prefix(typed, _MAX_SUFFIXES):
            if phrase[: len(context)] == context and may_borrow(suffix := phrase[len(context) :]):
                yield suffix

    def _guess_suffix(self, partial_word: str) -> list[Tokens]:
        """Return the best phrase that starts with `partial_word`, if no other word comes close."""
        get_counts = self._language_model.get_counts
        if not (phrases := self._language_model.find_by_prefix(partial_word, _GUESS_PHRASE_COUNT)):
            return []
        best, stem = phrases[0], text.stem_word(phrases[0][0])
        second = next((phrase for phrase in phrases if text.stem_word(phrase[0]) != stem), None)
        is_ambiguous = second and (
            get_counts(best).end_users < _MIN_GUESS_RATIO * get_counts(second).end_users
        )
        return [] if is_ambiguous or not may_borrow(best) else [best]

    def _find_own_suffixes(
        self, history: UserHistory, typed: str, context: Tokens
    ) -> Iterator[Tokens]:
        """Yield what follows `context` in the latest queries of `history` with `typed`."""
        for index in history.find_queries_with_prefix(typed):
            tokens = split_tokens(history.get_last_event(index).query, self._segmenter)
            for start in range(len(tokens) - len(context)):
                end = start + len(context)
                if tokens[start:end] != context or BREAK in tokens[end:]:
                    continue
                if f"{normalize_tokens(tokens[start : end + 1])} ".startswith(typed):
                    yield tokens[end:]

    def _complete_from_loose_matches(
        self, queries: Sequence[str], partial_word: str
    ) -> Iterator[Tokens]:
        """Yield the words that complete `partial_word` in pool `queries` with other wording."""
        for query in queries[:_MAX_LOOSE_MATCHES]:
            for word in self._segmenter.split_words(query):
                if word.startswith(partial_word) and word.isascii():
                    yield (word,)
