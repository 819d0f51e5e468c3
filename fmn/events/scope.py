"""The name of a scope: a storefront, a locale or a category. None is the whole site."""

from typing import Annotated

from pydantic import AfterValidator

MAX_SCOPE_LENGTH = 256


def normalize_scope(raw_scope: str | None) -> str | None:
    """Return `raw_scope` without surrounding whitespace, or None if it is blank. Case is kept."""
    return (raw_scope or "").strip() or None


ScopeName = Annotated[str | None, AfterValidator(normalize_scope)]
