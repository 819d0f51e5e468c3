"""How a ranker feature is declared: its stored name, its description and its computation.

A list of completions has few candidates, for which an array operation costs more than a loop. So
their features are either selected from a table, or computed for one candidate at a time.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fmn.caches import IdentityCache
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.candidates import Candidate, Slate
from fmn.suggest.request import Request, Task
from fmn.typing import FloatArray

RANKER_NAMES = (*Task, DISCOVERY)

# A larger table saves memory with half precision, which is all that a ranker is fitted on.
_MAX_SINGLE_PRECISION_ROWS = 200_000


class FeatureInputs(NamedTuple):
    """What features are computed from, for the C candidates of one request."""

    artifacts: ReleaseArtifacts
    request: Request
    slate: Slate


@dataclass(frozen=True, slots=True)
class Feature[Function]:
    """One input of the ranker. Stored rankers refer to it by `name`, which must not change."""

    name: str
    description: str
    compute: Function


@dataclass(frozen=True)
class FeatureGroup:
    """The `features` that are computed together. Only the named `rankers` read them."""

    title: str
    features: Sequence[Feature[Any]]
    rankers: Collection[str]

    def compute_values(self, inputs: FeatureInputs) -> ArrayLike | None:
        """Return the features of the candidates of `inputs`, [C, features]. None means all 0."""
        raise NotImplementedError


class ArrayGroup[Signals](FeatureGroup):
    """Each feature maps the result of `compute_signals` to C values, or to one for all."""

    def __init__(
        self,
        title: str,
        compute_signals: Callable[[FeatureInputs], Signals],
        features: Sequence[Feature[Callable[[Signals], ArrayLike]]],
        rankers: Collection[str] = RANKER_NAMES,
    ) -> None:
        super().__init__(title, features, rankers)
        self._compute_signals = compute_signals

    def compute_values(self, inputs: FeatureInputs) -> FloatArray:
        return self._compute_table(inputs, len(inputs.slate.queries))

    def _compute_table(self, inputs: FeatureInputs, row_count: int) -> FloatArray:
        signals = self._compute_signals(inputs)
        dtype = np.float32 if row_count <= _MAX_SINGLE_PRECISION_ROWS else np.float16
        table: FloatArray = np.empty((row_count, len(self.features)), dtype)
        for column, feature in enumerate(self.features):
            table[:, column] = feature.compute(signals)
        return table


type TableLookup = tuple[object, int, Sequence[int]]
"""An owner of queries that never change, their number, and the candidates' indices among them."""


class PrecomputedGroup[Signals](ArrayGroup[Signals]):
    """A group whose signals cover every query of the table that `locate` names.

    The features are computed once for each table, and a request only selects its candidates'.
    """

    def __init__(
        self,
        title: str,
        locate: Callable[[FeatureInputs], TableLookup],
        compute_signals: Callable[[FeatureInputs], Signals],
        features: Sequence[Feature[Callable[[Signals], ArrayLike]]],
        rankers: Collection[str] = RANKER_NAMES,
    ) -> None:
        super().__init__(title, compute_signals, features, rankers)
        self._locate, self._tables = locate, IdentityCache[object, FloatArray]()

    def compute_values(self, inputs: FeatureInputs) -> FloatArray:
        owner, row_count, indices = self._locate(inputs)
        if (table := self._tables.get(owner)) is None:
            self._tables.set(owner, table := self._compute_table(inputs, row_count))
        return table.take(indices, 0)


class CandidateGroup[Signals](FeatureGroup):
    """Each feature maps the result of `compute_signals` and one candidate to a value.

    Where there are no signals, every feature is 0.
    """

    def __init__(
        self,
        title: str,
        compute_signals: Callable[[FeatureInputs], Signals | None],
        features: Sequence[Feature[Callable[[Signals, Candidate], float]]],
        rankers: Collection[str] = RANKER_NAMES,
    ) -> None:
        super().__init__(title, features, rankers)
        self._compute_signals = compute_signals
        self._functions = [feature.compute for feature in features]

    def compute_values(self, inputs: FeatureInputs) -> list[list[float]] | None:
        if (signals := self._compute_signals(inputs)) is None:
            return None
        functions, candidates = self._functions, inputs.slate.candidates
        return [[compute(signals, candidate) for compute in functions] for candidate in candidates]
