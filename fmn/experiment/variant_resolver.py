"""Resolves an arm's variant, which is its value in `experiment.arms`, to a suggester."""

from collections.abc import Callable

from fmn.suggest.ranking.heuristics import HEURISTIC_STRATEGIES
from fmn.suggest.suggester import Suggester

ACTIVE_VARIANT = "current"


def is_release_name(variant: str) -> bool:
    """Return whether `variant` names a release, not the active one or a ranking strategy."""
    return variant not in (ACTIVE_VARIANT, *HEURISTIC_STRATEGIES)


def resolve_suggester(
    variant: str, active_suggester: Suggester, load_release: Callable[[str], Suggester]
) -> Suggester:
    """Return the suggester for `variant`.

    A release name is passed to `load_release`. Any other variant uses `active_suggester`.
    """
    if is_release_name(variant):
        return load_release(variant)
    return active_suggester if variant == ACTIVE_VARIANT else active_suggester.with_ranking(variant)
