"""What publishing computes in advance for the likeliest prefixes, for the whole site."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from fmn.index.mmap_table import ABSENT
from fmn.release.derived_values import DerivedValues
from fmn.settings.publishing import SuggestSettings
from fmn.suggest.candidates import Candidate
from fmn.suggest.request import Request

type Ranking = tuple[Sequence[Candidate], Sequence[float]]
"""The eligible candidates of a request, and their scores."""

STORED_K = 10


class StoredPrefixes:
    """The results in a release's `directory` that hold for `settings`, if there are any."""

    def __init__(self, directory: Path, settings: SuggestSettings) -> None:
        variant = settings.model_dump_json()
        self._prefixes = DerivedValues[list[str]](directory, "prefixes", list[str], variant)
        self._matches = DerivedValues[list[str]](directory, "matches", list[str], variant)
        self._rankings = DerivedValues[Ranking](directory, "rankings", Ranking, variant)
        self.rows = dict(zip(self._prefixes.read_value(0) or (), count()))
        """By `Prefix.cache_key`."""

    def read_matches(self, request: Request) -> list[str] | None:
        """Return the pool's queries that match the prefix of `request`, if they are stored."""
        return self._matches.read_value(self._find_row(request))

    def read_ranking(self, request: Request) -> Ranking | None:
        """Return the ranking for `request` without its history, if it is stored."""
        return self._rankings.read_value(self._find_row(request))

    def write_results(self, results: Mapping[str, tuple[list[str], Ranking]]) -> None:
        """Store the matches and the ranking in `results`, by `Prefix.cache_key`."""
        self._matches.write_values(matches for matches, _ in results.values())
        self._rankings.write_values(ranking for _, ranking in results.values())
        self._prefixes.write_values([list(results)])

    def _find_row(self, request: Request) -> int:
        is_stored = request.k == STORED_K and not request.scope
        return self.rows.get(request.prefix.cache_key, ABSENT) if is_stored else ABSENT
