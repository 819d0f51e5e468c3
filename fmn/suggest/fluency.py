"""Measures how much a candidate reads like a query that people type."""

from functools import partial
from math import inf

from msgspec import Struct

from fmn.caches import cache_text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.language_model import BOUNDARY_PRIOR, LanguageModel
from fmn.suggest.query_attributes import QueryForm
from fmn.suggest.request import Request, Task
from fmn.text.phrases import Tokens, normalize_tokens, split_tokens
from fmn.text.stop_words import STOP_WORDS
from fmn.text.terms import extract_terms


class Fluency(Struct, frozen=True, gc=False, array_like=True):
    """A candidate's boundaries, and the word sequences in it that its user did not just type."""

    start_probability: float
    end_probability: float
    unattested_count: int = 0
    """Such sequences that neither this user nor enough others have ever typed."""
    support: float = inf
    """The fewest users that any of the sequences has."""
    suffix_score: float = 0
    """For a completion, the log probability of its new tokens, each given those before it."""
    own_count: int = 0
    """For a completion, how many of the user's queries have its last two tokens."""
    borrows_words: bool = False
    """For a related search, whether it has a word that is not the user's own."""


_MIN_TYPED_START_TOKENS = 2


class FluencyModel:
    """Applies the language model in `artifacts`, and each user's own queries."""

    def __init__(self, artifacts: ReleaseArtifacts) -> None:
        self._language_model, self._segmenter = artifacts.language_model, artifacts.segmenter
        # Each keystroke proposes most of the last one's completions again.
        self._analyze_completion = cache_text(3000)(partial(_analyze_completion, artifacts))

    def measure_composed(self, request: Request, display_text: str, form: QueryForm) -> Fluency:
        """Measure `display_text`, which has `form` and was composed for `request`."""
        if request.task is Task.COMPLETION:
            return self._measure_completion(request, display_text, form)
        tokens = split_tokens(display_text, self._segmenter)
        phrases = [tokens[i : i + n] for n in (2, 3) for i in range(len(tokens) - n + 1)]
        rare_phrases, support = _find_rare_phrases(self._language_model, phrases)
        return Fluency(
            form.start_probability,
            form.end_probability,
            len(rare_phrases) - sum(map(request.has_own_phrase, rare_phrases)),
            support,
            borrows_words=not all(
                token in request.topic.tokens or request.has_own_phrase((token,))
                for token in tokens
            ),
        )

    def _measure_completion(self, request: Request, display_text: str, form: QueryForm) -> Fluency:
        prefix = request.prefix
        typed_count = len(split_tokens(prefix.display_text, self._segmenter))
        completion = self._analyze_completion(display_text, typed_count, prefix.typed.is_complete)
        start, end = form.start_probability, form.end_probability
        if completion.has_typed_start:
            start = max(start, BOUNDARY_PRIOR)
        rare_phrases = completion.rare_phrases
        unattested_count = len(rare_phrases) - sum(map(request.has_own_phrase, rare_phrases))
        if unattested_count and completion.is_rewording:
            start, end, unattested_count = BOUNDARY_PRIOR, BOUNDARY_PRIOR, 0
        own_count = request.history.count_phrase(completion.ending)
        return Fluency(
            start, end, unattested_count, completion.support, completion.suffix_score, own_count
        )


class _Completion(Struct, gc=False):
    """What is known of a composed completion without its user."""

    rare_phrases: list[Tokens]
    support: float
    suffix_score: float
    has_typed_start: bool
    """Whether the user has decided how the query starts."""
    is_rewording: bool
    """Whether it rewords a pool query, as `makita drill` does `makita cordless drill`."""
    ending: str
    """Its last two tokens, normalized."""


def _analyze_completion(
    artifacts: ReleaseArtifacts, display_text: str, typed_count: int, is_complete: bool
) -> _Completion:
    """`typed_count` tokens of `display_text` were typed, the last in full if `is_complete`."""
    model, tokens = artifacts.language_model, split_tokens(display_text, artifacts.segmenter)
    first_index = min(typed_count - (not is_complete), len(tokens) - 1)
    # After a stop word, nearly any word is attested, so the context includes one more.
    phrases = [
        tokens[max(index - 1 - (tokens[index - 1] in STOP_WORDS), 0) : index + 1]
        for index in range(max(first_index, 1), len(tokens))
    ]
    rare_phrases, support = _find_rare_phrases(model, phrases)
    return _Completion(
        rare_phrases,
        support,
        model.estimate_log_probability(tokens, first_index),
        first_index >= _MIN_TYPED_START_TOKENS,
        bool(rare_phrases) and len(tokens) == typed_count and _has_pool_superset(artifacts, tokens),
        normalize_tokens(tokens[-2:]),
    )


def _has_pool_superset(artifacts: ReleaseArtifacts, tokens: Tokens) -> bool:
    """Return whether one of the pool's popular queries has every term of `tokens`."""
    terms = extract_terms(artifacts.segmenter.split_words(normalize_tokens(tokens)))
    first_rows, *other_rows = (artifacts.pool.get_rows_with_term(term.key) for term in terms)
    return bool(set(first_rows).intersection(*other_rows))


def _find_rare_phrases(model: LanguageModel, phrases: list[Tokens]) -> tuple[list[Tokens], float]:
    """Return those of `phrases` that too few users typed, and the fewest users that any has."""
    user_counts = [model.get_counts(phrase).users for phrase in phrases]
    rare_phrases = [phrase for index, phrase in enumerate(phrases) if not user_counts[index]]
    return rare_phrases, min(user_counts, default=inf)
