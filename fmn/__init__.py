"""Personalized related searches and query completion, learned from raw search logs."""

from typing import TYPE_CHECKING

from fmn.telemetry import disable_telemetry

if TYPE_CHECKING:
    from fmn.api.site import Site

__all__ = ["Site"]

disable_telemetry()  # before any module of this package imports a dependency


def __getattr__(name: str) -> object:
    """Import `Site` lazily, so that Spark executors and `fmn --help` do not load FAISS."""
    if name != "Site":
        raise AttributeError(name)
    from fmn.api.site import Site

    return Site
