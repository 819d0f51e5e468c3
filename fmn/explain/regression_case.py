"""Regression cases: TOML files with a session and its expected and forbidden suggestions."""

import tomllib
from datetime import datetime, timedelta
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from fmn.errors import UserError
from fmn.events.event import Event, Result, ShownSuggestion
from fmn.events.scope import ScopeName
from fmn.safety.query_validation import MAX_QUERY_LENGTH
from fmn.storage import filesystem
from fmn.storage.output_layout import OutputLayout


class _StrictResult(Result, extra="forbid"):
    dwell_s: float | None = Field(None, ge=0, allow_inf_nan=False)


class _StrictSuggestion(ShownSuggestion, extra="forbid"):
    pass


class CaseSearch(BaseModel, extra="forbid"):
    """One search in the history of a regression case, with its feedback."""

    query: str = Field(max_length=MAX_QUERY_LENGTH)
    minutes_ago: float | None = Field(None, ge=0, le=1e7)
    """If None, the search is a minute before the next search."""
    results: tuple[_StrictResult, ...] = ()
    result_count: int | None = None
    converted: bool = False
    suggestions: tuple[_StrictSuggestion, ...] = ()
    profile: dict[str, str] = {}


class RegressionCase(BaseModel, extra="forbid"):
    """A request after `searches`, whose list must hold all of `expect` and none of `forbid`."""

    searches: list[CaseSearch] = []
    query: str | None = Field(None, max_length=MAX_QUERY_LENGTH)
    """If None, the query of the last search is used."""
    prefix: str | None = Field(None, max_length=MAX_QUERY_LENGTH)
    """If set, completions are requested instead of related searches."""
    k: int = Field(10, ge=1, le=1000)
    novel: bool = False
    scope: ScopeName = None
    """Of the request and of `searches`."""
    expect: list[str] = []
    forbid: list[str] = []

    @model_validator(mode="after")
    def _validate_request(self) -> Self:
        if self.query is not None and self.prefix is not None:
            raise ValueError("give `query` or `prefix`, not both")
        if self.query is None and self.prefix is None and not self.searches:
            raise ValueError("give a `query`, a `prefix` or some `searches`")
        if self._minutes_ago != sorted(self._minutes_ago, reverse=True):
            raise ValueError(
                "`searches` go from oldest to newest, so `minutes_ago` must not increase: "
                f"{self._minutes_ago}"
            )
        return self

    @classmethod
    def read(cls, path: filesystem.StoragePath) -> Self:
        """Parse the TOML file at `path`. Raise `UserError` if it is unreadable or invalid."""
        try:
            return cls.from_fields(tomllib.loads(path.read_bytes().decode("utf-8-sig")), str(path))
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}") from None

    @classmethod
    def from_fields(cls, fields: dict[str, Any], origin: str) -> Self:
        """Validate `fields`. If they are invalid, raise a `UserError` that names `origin`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            messages = (
                f"{'.'.join(map(str, detail['loc']))} {detail['msg']}" for detail in error.errors()
            )
            raise UserError(f"Cannot use {origin}: {'; '.join(messages).strip()}") from None

    def build_history(self, now: datetime) -> list[Event]:
        """Return `searches` as events, with times relative to `now`."""
        return [
            Event(
                time=now - timedelta(minutes=minutes_ago), scope=self.scope, **search.model_dump()
            )
            for search, minutes_ago in zip(self.searches, self._minutes_ago, strict=True)
        ]

    @property
    def _minutes_ago(self) -> list[float]:
        minutes = [0.0]
        for search in reversed(self.searches):
            minutes.append(minutes[-1] + 1 if search.minutes_ago is None else search.minutes_ago)
        return minutes[:0:-1]


def read_regression_cases(layout: OutputLayout) -> dict[str, RegressionCase]:
    """Return the cases in `layout` that every release must pass, by file name."""
    files = filesystem.list_children(layout.cases)
    return {file.name: RegressionCase.read(file) for file in files if file.name.endswith(".toml")}
