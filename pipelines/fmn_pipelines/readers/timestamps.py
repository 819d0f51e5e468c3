"""Parses timestamps in many formats by rewriting them to ISO 8601, which Spark parses strictly."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn.errors import UserError

FIXED_DATE = "2000-01-01"
"""The date of a timestamp that has only a time of day."""
TIME_OF_DAY_PATTERN = r"^(?:[上下]午 ?)?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?$"
# `%s` is the pattern of the optional time zone.
_ISO_TEMPLATE = r"^\d{4}-\d\d?-\d\d?(?:[ T]\d\d?:\d\d?(?::\d\d?(?:\.\d+)?)?(?: ?%s)?)?$"
_OFFSET_PATTERN = r"(?:Z|[+-]\d\d?(?::?\d\d)?)"
_TIMEZONE_PATTERN = rf"(?:{_OFFSET_PATTERN}|[A-Z][a-z]+/[\w/-]+)"
_YEAR_LAST_PATTERN = r"^(\d\d?)([/.-])(\d\d?)[/.-](\d{4}|\d\d)(?!\d)"
MONTH_ABBREVIATIONS = "janfebmaraprmayjunjulaugsepoctnovdec"
MONTH_PATTERN = rf"((?i:{'|'.join(re.findall('...', MONTH_ABBREVIATIONS))}))[a-zA-Z]*\.?"
# CST, IST and BST are omitted, since each denotes several time zones.
_UTC_OFFSET_HOURS = {"UTC|GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_UTC_OFFSET_HOURS |= {"PDT": -7, "CET": 1, "CEST": 2, "HKT|SGT": 8, "JST|KST": 9}
# `(pattern, replacement)` pairs, applied in order before and after the year-last rewrite.
_INITIAL_REWRITES = [
    (r"[\h]+", " "),
    (r"^\[|\]$| ?\([^)]*\)$|\[\w+/\w+\]$|^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T_-]?(\d\d)(\d\d)(\d\d)(\d{3})$", "$1-$2-$3 $4:$5:$6.$7"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T_-]?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T_-]?(\d\d)(\d\d)$", "$1-$2-$3 $4:$5"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?!\d)", "$1-$2-$3"),
    (r"^(\d{4}) ?[/.年] ?(\d\d?) ?[/.月] ?(\d\d?) ?日? ?", "$1-$2-$3 "),
    (r"(\d)[时点](\d\d?)分(\d\d?)秒", "$1:$2:$3"),
    (r"(\d)[时点](\d\d?)分", "$1:$2"),
    (rf"^{MONTH_PATTERN} (\d\d?) ([\d:]+(?: [A-Z]+| [+-]\d+)?) (\d{{4}})$", "$4-$1-$2 $3"),
    (rf"^{MONTH_PATTERN} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})", "$3-$1-$2"),
    (rf"^(\d\d?)(?:st|nd|rd|th)?[ /-]{MONTH_PATTERN},?[ /-](\d{{4}}|\d\d)(?!\d)", "$3-$2-$1"),
]
_MAX_YEAR = datetime.now(UTC).year + 1
"""A two-digit year that would be later than this is in the last century."""
_FINAL_REWRITES = [
    (rf"^(?=(?:{'|'.join(f'{year % 100:02}' for year in range(2000, _MAX_YEAR + 1))})-)", "20"),
    (r"^(?=\d\d-)", "19"),
    (r"^(\d{4}-\w+-\d\d?)(?:,? at |[,:T ] *)", "$1 "),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r"([上下]午) ?([\d:.]+)", "$2 $1"),
    (r"(?:GMT|UTC) ?(?=[+-])", ""),
    *((rf" ?(?:{names})$", f"{hours:+03}:00") for names, hours in _UTC_OFFSET_HOURS.items()),
]
_AM_PATTERN, _PM_PATTERN = r" ?(?:[Aa]\.?[Mm]\b\.?|上午)", r" ?(?:[Pp]\.?[Mm]\b\.?|下午)"
_YEAR_LAST_REPLACEMENTS = {"day-first": "$4-$3-$1", "month-first": "$4-$1-$3"}
UNIX_EPOCH_SERIAL_DATE = 25_569
"""1970-01-01 as a spreadsheet serial date, which counts days."""


@dataclass(frozen=True)
class TimestampParser:
    """Parses the timestamps of a log."""

    timezone: str = "UTC"
    """The time zone of timestamps that do not specify one."""
    pattern: str | None = None
    """A Spark datetime pattern. Without it, the format is detected for each value."""
    date_order: str | None = None
    """`day-first` or `month-first`, for dates that end with the year."""

    def parse_column(self, raw_time: Column) -> Column:
        """Parse the strings in `raw_time` as timestamps. An invalid value gives null.

        `raw_time` must be a named column, not an expression, since it is referenced many times.
        """
        if self.pattern:
            timestamp = F.try_to_timestamp(raw_time, F.lit(self.pattern))
            pattern_letters = re.sub("'[^']*'", "", self.pattern)
            if not re.search("[yMd]", pattern_letters):
                timestamp += F.to_timestamp(F.lit(FIXED_DATE)) - F.timestamp_seconds(F.lit(0))
            if pattern_letters.count("y") == 2:  # Spark reads 99 as 2099
                century_earlier = timestamp - F.expr("INTERVAL 100 YEARS")
                is_future = F.year(timestamp) > _MAX_YEAR
                timestamp = F.when(is_future, century_earlier).otherwise(timestamp)
            has_timezone = re.search("[VzOXxZ]", pattern_letters)
            return timestamp if has_timezone else self._convert_to_utc(timestamp)
        number = raw_time.try_cast("decimal(28, 8)")
        epoch_time = _parse_epoch(number)
        serial_time = F.timestamp_seconds(F.round((number - UNIX_EPOCH_SERIAL_DATE) * 86_400, 3))
        return (
            F.when(raw_time.rlike(_ISO_TEMPLATE % _OFFSET_PATTERN), self._parse_iso(raw_time))
            .when(raw_time.rlike(r"^(\d{9,10}|1\d{12}(\d{3}){0,2})(\.\d+)?$"), epoch_time)
            # A spreadsheet's 1.7E+12 has lost precision and is rejected, unlike Java's 1.7E12.
            .when(raw_time.rlike(r"^\d\.(\d+[Ee]|\d{9,}[Ee]\+)\d\d?$"), epoch_time)
            .when(raw_time.rlike(r"^[3-6]\d{4}(\.\d+)?$"), self._convert_to_utc(serial_time))
            .otherwise(self._parse_other_formats(raw_time))
        )

    def find_ambiguous_date(self, time_samples: Iterable[str]) -> str | None:
        """Return the first of `time_samples` whose date order must be inferred from the log."""
        if self.pattern or self.date_order:
            return None
        return next((time for time in time_samples if re.match(_YEAR_LAST_PATTERN, time)), None)

    def resolve_format(self, raw_times: DataFrame, time_samples: Iterable[str]) -> TimestampParser:
        """Validate `pattern`, and return a parser with `date_order` set if it is needed.

        If `time_samples` contain a year-last date, the order is inferred from the single column
        of `raw_times`. Raises `UserError` if `pattern` is invalid or the order stays ambiguous.
        """
        if self.pattern:
            _validate_pattern(raw_times.sparkSession, self.pattern)
        if (ambiguous_date := self.find_ambiguous_date(time_samples)) is None:
            return self
        first_number, second_number = (
            F.regexp_extract(raw_times.columns[0], _YEAR_LAST_PATTERN, group).try_cast("int")
            for group in (1, 3)
        )
        day_first_count, month_first_count, order_sensitive_count = raw_times.agg(
            F.count_if((first_number > 12) & (second_number <= 12)),
            F.count_if((second_number > 12) & (first_number <= 12)),
            F.count_if(first_number != second_number),
        ).collect()[0]
        # The margins keep a few corrupt rows from deciding the order, or from blocking a decision.
        margin = order_sensitive_count // 1000
        if month_first_count > 20 * day_first_count + margin:
            return replace(self, date_order="month-first")
        is_dotted = "." in ambiguous_date[:3] and not month_first_count
        if (
            day_first_count > 20 * month_first_count + margin
            or is_dotted
            or not order_sensitive_count
        ):
            return replace(self, date_order="day-first")
        raise UserError(
            f"The order of day and month is ambiguous in the log's dates, such as "
            f"'{ambiguous_date}'. Set input.date_order to day-first or month-first, or set "
            "input.time_format."
        )

    def _convert_to_utc(self, local_time: Column) -> Column:
        if self.timezone == "UTC":
            return local_time
        return F.to_utc_timestamp(local_time, self.timezone)

    def _parse_iso(self, iso_time: Column) -> Column:
        timestamp = iso_time.try_cast("timestamp")
        if self.timezone == "UTC":
            return timestamp
        has_timezone = iso_time.rlike(rf":.*{_TIMEZONE_PATTERN}$")
        return F.when(has_timezone, timestamp).otherwise(self._convert_to_utc(timestamp))

    def _parse_other_formats(self, raw_time: Column) -> Column:
        rewrites = [
            (f"(?={TIME_OF_DAY_PATTERN})", f"{FIXED_DATE} "),
            *_INITIAL_REWRITES,
            # Without `date_order`, a year-last date becomes "?", which does not parse.
            (_YEAR_LAST_PATTERN, _YEAR_LAST_REPLACEMENTS.get(self.date_order or "", "?")),
            *_FINAL_REWRITES,
        ]
        text = raw_time
        for pattern, replacement in rewrites:
            text = F.regexp_replace(text, pattern, replacement)
        # Mapping over a one-element array binds the value to a variable, so it is evaluated once.
        with_month_number = F.transform(F.array(F.trim(text)), _replace_month_name)
        iso_times = F.transform(with_month_number, _convert_to_24_hours)
        iso_pattern = _ISO_TEMPLATE % _TIMEZONE_PATTERN
        return F.transform(
            iso_times,
            lambda iso_time: F.when(iso_time.rlike(iso_pattern), self._parse_iso(iso_time)),
        )[0]


def _replace_month_name(text: Column) -> Column:
    month_name = F.lower(F.regexp_extract(text, r"^\d{4}-([A-Za-z]{3})-", 1))
    month_number = ((F.position(month_name, F.lit(MONTH_ABBREVIATIONS)) + 2) / 3).cast("int")
    month_pattern = F.lit(r"(?<=^\d{4}-)[A-Za-z]{3}(?=-)")
    return F.regexp_replace(text, month_pattern, month_number.cast("string"))


def _convert_to_24_hours(text: Column) -> Column:
    hour = F.regexp_extract(text, r" (\d\d?):", 1).try_cast("int") % 12
    hour += F.when(text.rlike(_PM_PATTERN), 12).otherwise(0)
    am_pm_pattern = f"{_AM_PATTERN}|{_PM_PATTERN}"
    with_new_hour = F.regexp_replace(text, F.lit(r"(?<= )\d\d?(?=:)"), hour.cast("string"))
    converted_text = F.regexp_replace(with_new_hour, am_pm_pattern, "")
    return F.when(text.rlike(am_pm_pattern), converted_text).otherwise(text)


def _parse_epoch(number: Column) -> Column:
    """Parse `number` as epoch seconds, milliseconds, microseconds or nanoseconds, by magnitude."""
    microseconds = (
        F.when(number < 10**11, number * 10**6)
        .when(number < 10**14, number * 10**3)
        .when(number < 10**17, number)
        .otherwise(number / 10**3)
    )
    return F.timestamp_micros(microseconds.try_cast("long"))


def _validate_pattern(spark: SparkSession, pattern: str) -> None:
    try:
        if "%" in pattern:  # a strftime pattern
            raise ValueError
        spark.range(1).select(F.try_to_timestamp(F.lit(""), F.lit(pattern))).collect()
    except PySparkException, ValueError:
        raise UserError(
            f"input.time_format '{pattern}' is not a Spark datetime pattern, "
            "such as dd/MM/yyyy HH:mm:ss."
        ) from None
