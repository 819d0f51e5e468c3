"""What passes between retrieval, ranking and filtering, and what a caller receives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct

from fmn.suggest.fluency import Fluency
from fmn.suggest.request.evidence import Evidence
from fmn.suggest.request.topic import NO_RELEVANCE, Relevance

# Values of `Suggestion.source` that later steps treat specially.
HISTORY, COMPOSED, PINNED, TRENDING = "history", "composed", "pinned", "trending"
CATALOGUE = "catalogue"
_UNMEASURED_FLUENCY = Fluency(1, 1)


class Presentation(Struct, gc=False, array_like=True):
    """The fields of a `Suggestion` that follow from its query and the input alone."""

    text: str
    highlights: tuple[tuple[int, int], ...]
    category: str | None

    def build_suggestion(self, score: float, source: str) -> Suggestion:
        return Suggestion(self.text, score, source, self.highlights, self.category)


class Candidate(Struct, gc=False, array_like=True):
    """A query that may be suggested for one request."""

    normalized_query: str
    display_text: str
    words: tuple[str, ...]
    pool_index: int
    """Its row in the pool, or ABSENT."""
    attribute_row: int
    """The same, or ABSENT if a scope may spell it differently."""
    history_index: int
    """Its index among the user's distinct queries, or ABSENT."""
    match_score: float
    """The log odds of its kind of match with the prefix."""
    retriever_names: list[str]
    source: str
    """HISTORY if it is the user's own, and otherwise the first of `retriever_names`."""
    is_composed: bool
    """Whether neither this user nor enough others typed it as a whole query."""
    relevance: Relevance = NO_RELEVANCE
    """To the current query. This and the rest are measured when eligibility is checked."""
    session_relevance: Relevance = NO_RELEVANCE
    """The most to any earlier query of the session."""
    evidence: Evidence = Evidence.STRONG
    """For a related search, that it is on topic and complete."""
    fluency: Fluency = _UNMEASURED_FLUENCY
    signatures: tuple[str, ...] = ()
    """What it shares with its near-duplicates."""
    presentation: Presentation | None = None
    """Set when it is first listed, for the requests that share a cached candidate."""

    @property
    def has_weak_evidence(self) -> bool:
        return self.evidence < Evidence.STRONG


class Slate:
    """The `candidates` of one request, by column."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.queries = [candidate.normalized_query for candidate in candidates]
        self.pool_indices = [candidate.pool_index for candidate in candidates]
        self.history_indices = [candidate.history_index for candidate in candidates]
        self.candidates = candidates

    @property
    def words(self) -> list[tuple[str, ...]]:
        return [candidate.words for candidate in self.candidates]


@dataclass(frozen=True)
class Suggestion:
    """One entry of a list: its `text` as displayed, its `score` and the `source` that found it."""

    text: str
    score: float
    source: str
    highlights: tuple[tuple[int, int], ...] = ()
    """The `[start, end)` offsets, in code points, of the parts of `text` that match the input."""
    category: str | None = None
    """The category in which it is most clicked, if enough users clicked there."""


class SuggestionList(list[Suggestion]):
    """A list of `suggestions`, with the query that was probably meant as `correction`, or None."""

    def __init__(
        self, suggestions: Iterable[Suggestion] = (), correction: str | None = None
    ) -> None:
        super().__init__(suggestions)
        self.correction = correction
