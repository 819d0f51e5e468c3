"""Finds the timestamp column beside a column that has only the day, such as a partition's."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from fmn.errors import UserError
from fmn_pipelines.readers.cell_source import CellSource, SampledColumns
from fmn_pipelines.readers.timestamps import (
    MONTH_ABBREVIATIONS,
    MONTH_PATTERN,
    UNIX_EPOCH_SERIAL_DATE,
)

_MIDNIGHT_PATTERN = re.compile(r"[ T](?:00?:00(?::00)?(?![\d:]).*|12:00(?::00)? ?AM)")
# A clock time, a compact timestamp, or a spreadsheet's serial date with a fraction.
_CLOCK_PATTERN = re.compile(r"\d[:时点]\d\d|^(?:19|20)\d{6}[ T_-]?\d{4}|^[3-6]\d{4}\.0*[1-9]")
_SERIAL_DATE_PATTERN = re.compile(r"([3-6]\d{4})(?:\.\d+)?")
_EPOCH_PATTERN = re.compile(r"(1\d{9})(?:\d{3})*(?:\.\d+)?")
_YEAR_FIRST_PATTERN = re.compile(r"((?:19|20)\d\d)\D?(\d\d?)\D?(\d\d?)")
_YEAR_LAST_PATTERN = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)")
_TIME_NAME_PATTERN = re.compile(
    r"(?i)(?!.*(?:dwell|duration|spent|taken|停留)).*(?:time|时间|时刻)"
)
_MIN_MATCHING_FRACTION = 0.9


def find_timestamp_column(
    day_source: CellSource, columns: SampledColumns, candidates: Iterable[CellSource]
) -> CellSource:
    """Return the one of `candidates` whose timestamps fall on the days in `day_source`.

    Returns `day_source` if it has times of day, or if no candidate does. Raises `UserError` if
    several candidates match, or if one may hold the time of day and cannot be verified.
    """
    # A row of totals or of units has no digit here.
    days = {row: day for row, day in columns.get(day_source, {}).items() if re.search(r"\d", day)}
    has_no_time = (not _has_time(_MIDNIGHT_PATTERN.sub("", day)) for day in days.values())
    if not days or not _is_mostly_true(has_no_time):
        return day_source
    matches, unverified_sources = [], []
    for source in candidates:
        values = columns[source]
        has_times = _is_mostly_true(_has_time(values.get(row, "")) for row in days)
        # An export's own timestamp is the same on every row.
        if not has_times or len(set(values.values())) == 1 < len(days):
            continue
        if not all(any(map(_parse_dates, column.values())) for column in (values, days)):
            unverified_sources += [source] if _TIME_NAME_PATTERN.match(source.name) else []
        elif _is_on_days(values, days):
            matches.append(source)
    if len(matches) == 1:
        return matches[0]
    if alternatives := matches or unverified_sources:
        raise UserError(
            f"the column '{day_source.label}' has no time of day, and "
            f"{' or '.join(repr(source.label) for source in alternatives)} may hold it. "
            "Set input.time."
        )
    return day_source


def _is_mostly_true(values: Iterable[object]) -> bool:
    flags = list(map(bool, values))
    return sum(flags) >= _MIN_MATCHING_FRACTION * len(flags)


def _has_time(value: str) -> bool:
    return bool(_CLOCK_PATTERN.search(value) or _EPOCH_PATTERN.fullmatch(value))


def _is_on_days(timestamps: Mapping[int, str], days: Mapping[int, str]) -> bool:
    """Test whether `timestamps` are within a day of `days`, which may be in another time zone."""
    return _is_mostly_true(
        any(
            abs((timestamp_date - day).days) <= 1
            for timestamp_date in _parse_dates(timestamps.get(row, ""))
            for day in _parse_dates(raw_day)
        )
        for row, raw_day in days.items()
    )


def _parse_dates(value: str) -> list[date]:
    """Return the dates that `value` may start with: two if day and month can be swapped."""
    if match := _EPOCH_PATTERN.fullmatch(value):
        return [datetime.fromtimestamp(int(match[1]), UTC).date()]
    if match := _SERIAL_DATE_PATTERN.fullmatch(value):
        return [date(1970, 1, 1) + timedelta(int(match[1]) - UNIX_EPOCH_SERIAL_DATE)]
    year_month_days: list[tuple[Any, ...]] = []
    if match := _YEAR_LAST_PATTERN.match(value):
        year_month_days = [match.group(3, 2, 1), match.group(3, 1, 2)]
    elif (month := re.search(MONTH_PATTERN, value)) and (
        match := re.match(r"\D*(\d\d?)\D+(\d{4}|\d\d)", value)
    ):
        year_month_days = [
            (match[2], MONTH_ABBREVIATIONS.find(month[1].lower()) // 3 + 1, match[1])
        ]
    elif match := _YEAR_FIRST_PATTERN.match(value):
        year_month_days = [match.groups()]
    dates = []
    for year, month_number, day in year_month_days:
        with suppress(ValueError):
            dates.append(
                date(int(year if len(year) == 4 else f"20{year}"), int(month_number), int(day))
            )
    return dates
