"""Settings for log ingestion, privacy and suggestion safety."""

import io
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from fmn.settings.base import Section


def _validate_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"there is no encoding '{name}'") from None
    return name


def _validate_timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except LookupError, OSError:
        raise ValueError(f"there is no time zone '{name}'; write it like Asia/Shanghai") from None


def _parse_separator(raw_value: str) -> str:
    character = "\t" if raw_value in ("tab", r"\t") else raw_value
    if len(character) != 1:
        raise ValueError(f"a separator is one character, or `tab`, not '{raw_value}'")
    return character


ColumnName = Annotated[str, BeforeValidator(str)]
Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Separator = Annotated[str, AfterValidator(_parse_separator)]
# A release keeps its settings, and is served from other working directories.
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class InputSettings(Section):
    """The `input` section: the log's format and columns.

    A column is a name, a number from 1, `COLUMN.KEY` for a nested JSON field, or `COLUMN?NAME` for
    a URL parameter.
    """

    layout: str | None = None
    """The log format: `table`, `events`, `aol`, `sogou-2008`, `sogou-2011`, `ubi`, `ga4` or
    `access-log`. Unset detects each file's format."""
    user: ColumnName | None = None
    """The column of the account id: its name, or its number from 1. In an access log,
    `remote_user` trusts the HTTP login."""
    anonymous_id: ColumnName | None = None
    """The column of a cookie or device id."""
    session: ColumnName | None = None
    """The column of a session id."""
    address: ColumnName | None = None
    """The column of the client's IP address."""
    agent: ColumnName | None = None
    """The column of the user agent, by which crawlers are rejected."""
    time: ColumnName | None = None
    """The timestamp column: its name, or its number from 1."""
    date: ColumnName | None = None
    """The date column, if the timestamp column contains only the time of day."""
    query: ColumnName | None = None
    """The query column: its name, or its number from 1. In an access log, the URL parameter."""
    click: ColumnName | None = None
    """The column of the clicked result's id or URL."""
    title: ColumnName | None = None
    """The column of the result's title."""
    clicked: ColumnName | None = None
    """The column of the click flag, if unclicked impressions also have rows."""
    dwell: ColumnName | None = None
    """The column of the dwell time, in seconds."""
    result_count: ColumnName | None = None
    """The column of the number of results."""
    scope: ColumnName | None = None
    """The column of the storefront, locale or category in which the search was made. In an access
    log, the URL parameter; in GA4, the event parameter; in UBI, `application` or a key of
    `query_attributes`."""
    category: ColumnName | None = None
    """The column of the clicked result's category."""
    profile_columns: tuple[ColumnName, ...] = ()
    """Columns that describe the user, such as `["region", "device"]`."""
    time_format: str | None = None
    """A Spark datetime pattern, such as `dd/MM/yyyy HH:mm`."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to parse 01/02/2024, if every date in the log is ambiguous."""
    timezone: Annotated[str, AfterValidator(_validate_timezone)] = "UTC"
    """The time zone of `--day` and of timestamps without an offset, such as `Asia/Shanghai`."""
    encoding: Encoding | None = None
    """The files' character encoding, such as `gb18030`. Unset means Unicode."""
    separator: Separator | None = None
    """The field delimiter, or `tab`. Unset tries tab, comma, semicolon, pipe and others."""
    multiline: bool = False
    """Quoted fields contain line breaks. Needed only if none does in a file's first megabyte."""
    sheet: str | None = None
    """The workbook sheet to read, if several contain a log."""
    explode: str | None = None
    """A top-level JSON array whose elements are the rows, such as Matomo's `actionDetails`."""
    max_unreadable: float = Field(0.1, ge=0, le=1)
    """The fraction of unreadable rows above which a run fails."""


class SessionSettings(Section):
    """The `sessions` section: the session gap, and the limits that detect bots and shared ids."""

    gap_minutes: float = Field(30, gt=0)
    """Idle time after which a new session starts."""
    max_per_minute: int = Field(40, ge=1)
    """An id with more searches in one minute is excluded as a bot or a shared proxy."""
    max_per_hour: int = Field(400, ge=1)
    """An id with more searches in one hour is excluded."""
    max_per_day: int = Field(1500, ge=1)
    """An id with more searches in one day is excluded."""
    max_rows: int = Field(100_000, ge=1)
    """An id with more rows in the entire log is excluded."""
    max_linked_ids_per_day: int = Field(10, ge=1)
    """An id that is linked to more anonymous ids, or more accounts, in one day is treated as
    shared. Its rows fall back to their next id."""
    max_linked_ids: int = Field(50, ge=1)
    """An id is also treated as shared if it has more such links in the entire log, or more session
    ids or addresses in one day."""


class WindowSettings(Section):
    """The `window` section: the days that are used for training."""

    days: int | None = Field(None, ge=1, le=36_500)
    """Number of most recent days to train on. Unset means the entire log or, once days are added
    with `--day`, the last value set, or else 90."""


class SplitSettings(Section):
    """The `split` section: the sizes of the held-out slices."""

    validation: float = Field(0.15, gt=0, lt=0.5)
    """Fraction of searches, split by time, that is used for early stopping and to fit the
    ranker."""
    test: float = Field(0.05, gt=0, lt=0.5)
    """Fraction of searches, the most recent, on which quality is measured."""


class PrivacySettings(Section):
    """The `privacy` section: the minimum user threshold."""

    min_users: int | None = Field(None, ge=1)
    """Minimum number of accounts that must have typed a query or word before it is suggested to
    others. Without accounts, the minimum is twice as many visitors, minus one. Unset means 3, plus
    1 for each doubling above 100,000 users."""


class SafetySettings(Section):
    """The `safety` section: the rule files."""

    builtin_blocklist: bool = True
    """Never suggest the built-in list of sexual and hateful terms."""
    rules: AbsolutePath | None = None
    """A file of merchandising rules. Unset means `rules.toml` in the output directory."""
    blocklist: AbsolutePath | None = None
    """A file of words and /patterns/ to block. Unset means `blocklist.txt` in the output
    directory."""
    pins: AbsolutePath | None = None
    """A file of suggestions pinned to queries. Unset means `pins.toml` in the output directory."""
    catalogue: AbsolutePath | None = None
    """A file of titles, one per line, that pool and rewritten suggestions must match. Unset means
    `catalogue.txt` in the output directory, if it exists."""
