"""What follows from a query's text and the release alone. Publishing stores it for the pool."""

from functools import partial
from pathlib import Path

from msgspec import Struct

from fmn import text
from fmn.caches import cache_text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.derived_values import DerivedValues
from fmn.suggest.correction import correct_query
from fmn.suggest.weighted_terms import WeightedTerm, weigh_terms
from fmn.text.campaign_codes import is_campaign_code
from fmn.text.phrases import split_tokens
from fmn.text.terms import list_variant_keys

# Storing a row takes about 50 microseconds and 200 bytes.
_MAX_STORED_ROWS = 1_000_000

type _Terms = list[WeightedTerm]


class QueryForm(Struct, frozen=True, gc=False, array_like=True):
    """Whether a text is well formed as a whole query, and what its near-duplicates share."""

    start_probability: float
    """That a query starts where the text does."""
    end_probability: float
    correction: str | None
    """The display text that it is a misspelling of, if any."""
    is_campaign_code: bool
    signatures: tuple[str, ...]
    """Its distinct `list_variant_keys`."""


class QueryAttributes:
    """Computes attributes with `artifacts`, or reads those that are stored in `directory`.

    A `row` is the text's row in the pool, or ABSENT if the pool does not spell it that way.
    """

    def __init__(self, artifacts: ReleaseArtifacts, directory: Path) -> None:
        self._artifacts = artifacts
        self._forms = forms = DerivedValues[QueryForm](directory, "forms", QueryForm)
        self._terms = terms = DerivedValues[_Terms](directory, "terms", _Terms)

        @cache_text(10_000)
        def get_form(display_text: str, words: tuple[str, ...], row: int) -> QueryForm:
            """Return the form of `display_text`, whose normalized query has `words`."""
            return forms.read_value(row) or _compute_form(artifacts, display_text, words)

        @cache_text(3000)
        def get_terms(words: tuple[str, ...], row: int) -> _Terms:
            """Return the weighted terms of `words`."""
            return terms.read_value(row) or weigh_terms(artifacts.term_statistics, words)

        self.get_form, self.get_terms = get_form, get_terms
        self.correct_query = cache_text(2000)(partial(correct_query, artifacts))

    def store_pool_attributes(self) -> None:
        """Write the attributes of the pool's most popular queries to the release's directory."""
        artifacts, pool = self._artifacts, self._artifacts.pool
        rows = pool.rows[:_MAX_STORED_ROWS]
        self._forms.write_values(
            _compute_form(artifacts, entry.display_text, entry.words)
            for entry in map(pool.read_entry, rows)
        )
        self._terms.write_values(
            weigh_terms(artifacts.term_statistics, entry.words)
            for entry in map(pool.read_entry, rows)
        )


def _compute_form(
    artifacts: ReleaseArtifacts, display_text: str, words: tuple[str, ...]
) -> QueryForm:
    model, query = artifacts.language_model, text.normalize_query(display_text)
    tokens = split_tokens(display_text, artifacts.segmenter)
    return QueryForm(
        model.estimate_start_probability(tokens),
        model.estimate_end_probability(tokens),
        correct_query(artifacts, display_text),
        query in artifacts.pool.campaign_codes or is_campaign_code(display_text),
        tuple(dict.fromkeys(list_variant_keys(words))),
    )
