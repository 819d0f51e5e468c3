"""The tables of `rules.toml`, and their validation."""

import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from fmn.safety.blocklist import Blocklist
from fmn.safety.query_validation import MAX_QUERY_LENGTH
from fmn.safety.rule_syntax import parse_phrase
from fmn.text import normalize_display_text, normalize_query

MAX_BOOST_FACTOR = 1000
MAX_SYNONYM_COUNT = 20
_MAX_REPORTED_ERRORS = 20


def _check_has_words(value: str) -> str:
    if not normalize_query(value):
        raise ValueError(f"'{value}' has no letters or digits")
    return normalize_display_text(value)


def _normalize_phrase(value: str) -> str:
    try:
        return normalize_query(parse_phrase(value))
    except ValueError:
        raise ValueError(
            f"'{value}' is not one plain phrase. Only [[block]] accepts wildcards and patterns"
        ) from None


def _check_blocklist_line(value: str) -> str:
    if "\n" in value or value.strip()[:1] in ("", "#"):
        raise ValueError(f"{value!r} is not one phrase or /pattern/")
    try:
        Blocklist(value)
    except ValueError as error:
        raise ValueError(str(error).replace("line 1", f"'{value}'", 1)) from None
    return value


def _normalize_scope(value: str) -> str:
    if not value.strip():
        raise ValueError("is blank: omit it for a rule that applies to every request")
    return value.strip()


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


type _Text = Annotated[str, Field(max_length=MAX_QUERY_LENGTH), AfterValidator(_check_has_words)]
type _Phrase = Annotated[_Text, AfterValidator(_normalize_phrase)]
type _OneOrMore[T] = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_wrap_in_list)]


class Rule(BaseModel, extra="forbid", frozen=True):
    """A rule for requests in any of `scope`, from `start` to `end`. Each is unlimited if unset."""

    scope: _OneOrMore[Annotated[str, AfterValidator(_normalize_scope)]] | None = None
    start: datetime | None = None
    end: datetime | None = None
    """Exclusive. A date in the file means the end of that day."""

    def is_active(self, scope: str | None, at: datetime) -> bool:
        """Return whether the rule applies to a request in `scope` at the time `at`."""
        return (
            (self.scope is None or scope in self.scope)
            and (self.start is None or self.start <= at)
            and (self.end is None or at < self.end)
        )

    @field_validator("start", "end", mode="before")
    @classmethod
    def _parse_time(cls, value: Any, info: ValidationInfo) -> datetime:
        if isinstance(value, str):
            is_date = len(value) <= len("2000-01-01")
            value = date.fromisoformat(value) if is_date else datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value if value.tzinfo else value.replace(tzinfo=UTC)
        if not isinstance(value, date):
            raise ValueError("expected a date or a time, such as 2027-11-26T09:00:00-05:00")
        day_count = info.field_name == "end" and value < date.max
        return datetime.combine(value, time(), UTC) + timedelta(days=day_count)

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.start and self.end and self.end <= self.start:
            raise ValueError("end must be later than start")
        return self


class Block(Rule, frozen=True):
    """Never suggests what matches `terms`, which have the syntax of `blocklist.txt` lines."""

    terms: _OneOrMore[Annotated[str, AfterValidator(_check_blocklist_line)]]


class Pin(Rule, frozen=True):
    """Puts `suggestions` first among the related searches of `query`, or `prefix` completions."""

    query: _OneOrMore[_Text] | None = None
    prefix: _OneOrMore[Annotated[str, Field(max_length=MAX_QUERY_LENGTH)]] | None = None
    suggestions: _OneOrMore[_Text]

    @model_validator(mode="after")
    def _check_triggers(self) -> Self:
        if self.query is None and self.prefix is None:
            raise ValueError("needs a query, a prefix or both")
        for prefix in filter(None, self.prefix or ()):
            _check_has_words(prefix)
        return self


class Boost(Rule, frozen=True):
    """Multiplies by `factor` the odds of the suggestions that contain one of `terms`."""

    terms: _OneOrMore[_Phrase]
    factor: float = Field(5, ge=1 / MAX_BOOST_FACTOR, le=MAX_BOOST_FACTOR, strict=True)


class Bury(Rule, frozen=True):
    """Puts the suggestions that contain one of `terms` after all others."""

    terms: _OneOrMore[_Phrase]


class Synonym(Rule, frozen=True):
    """Reads each of `terms` also as each of `targets`, or else as each other term."""

    terms: _OneOrMore[_Phrase] = Field(max_length=MAX_SYNONYM_COUNT)
    targets: _OneOrMore[_Phrase] | None = Field(None, max_length=MAX_SYNONYM_COUNT)

    @model_validator(mode="after")
    def _check_term_count(self) -> Self:
        if len({*self.terms, *(self.targets or ())}) < 2:
            raise ValueError("needs two different terms, or a term and a different target")
        return self


class RuleTables(BaseModel, extra="forbid", frozen=True):
    """The content of a rules file. Each field is an array of tables, in the file's order."""

    block: tuple[Block, ...] = ()
    pin: tuple[Pin, ...] = ()
    boost: tuple[Boost, ...] = ()
    bury: tuple[Bury, ...] = ()
    synonym: tuple[Synonym, ...] = ()

    def list_rules(self) -> Iterator[tuple[str, Rule]]:
        """Yield each rule with its name, such as `pin 2` for the second `[[pin]]`."""
        for kind, rules in self:
            yield from ((f"{kind} {number}", rule) for number, rule in enumerate(rules, 1))


def parse_rule_tables(content: str) -> RuleTables:
    """Parse the TOML `content`. Raises `ValueError` with the line and key of each invalid rule."""
    try:
        return RuleTables.model_validate(tomllib.loads(content))
    except ValidationError as error:
        # Pydantic also calls a list too short if its items are invalid.
        details = [e for e in error.errors() if e["type"] != "too_short" or not e["input"]]
        messages = (_describe_error(content, item) for item in details[:_MAX_REPORTED_ERRORS])
        raise ValueError("; ".join(messages)) from None


def _describe_error(content: str, error: ErrorDetails) -> str:
    kind, *location = error["loc"]
    if not location:
        tables = ", ".join(f"[[{name}]]" for name in RuleTables.model_fields)
        return f"'{kind}' is not an array of rules: start each rule with one of {tables}"
    index, *keys = location
    headers = list(re.finditer(rf"^[ \t]*\[\[\s*{kind}\s*\]\]", content, re.MULTILINE))
    name = f"{kind} {int(index) + 1}"
    if int(index) < len(headers):
        name += f" on line {content.count('\n', 0, headers[int(index)].start()) + 1}"
    message = error["msg"].removeprefix("Value error, ").replace("Tuple", "List")
    if error["type"] == "extra_forbidden":
        message = "unknown key"
    return ": ".join([name, *map(str, keys[:1]), message.replace("valid tuple", "list of strings")])
