"""Tests of timestamp parsing and date order inference."""

import pytest
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn_pipelines.readers.timestamps import TimestampParser

# 1709302029 is 2024-03-01 14:07:09 UTC.
RAW_TIMES_BY_EXPECTED_TIME = {
    "2024-03-01 14:07:09": [
        *("2024-03-01T14:07:09Z", "2024-03-01 14:07:09", "2024-3-1 14:7:9"),
        *("2024-03-01T22:07:09+08:00", "2024-03-01T14:07:09+0000", "2024-03-01 09:07:09 -0500"),
        *("2024-03-01 22:07:09+08", "2024-03-01 14:07:09 UTC", "2024-03-01 06:07:09 PST"),
        *("2024-03-01 22:07:09 Asia/Shanghai", "2024-03-01T15:07:09+01:00[Europe/Paris]"),
        *("1709302029", "1709302029000", "1709302029000000", "1709302029000000000"),
        *("1709302029.0", "1.709302029E9", "45352.588298611", "20240301140709"),
        *("20240301T140709Z", "20240301 14:07:09", "2024/03/01 14:07:09", "2024.3.1 14:07:09"),
        *("2024年3月1日 14时07分09秒", "2024年03月01日14:07:09", "2024/3/1 下午2:07:09"),
        *("01/03/2024 14:07:09", "1.3.2024, 14:07:09", "01-03-24 2:07:09 PM"),
        *("1 Mar 2024 14:07:09", "01-MAR-24 14:07:09", "March 1st, 2024 at 2:07:09\u202fp.m."),
        *("Fri, 01 Mar 2024 14:07:09 GMT", "01/Mar/2024:15:07:09 +0100"),
        *("Fri Mar  1 14:07:09 2024", "Fri Mar 01 14:07:09 +0000 2024"),
        "Fri Mar 01 2024 22:07:09 GMT+0800 (China Standard Time)",
    ],
    "2024-03-01 14:07:09.25": ["2024-03-01 14:07:09,250", "1709302029.25", "20240301140709250"],
    "2024-03-01 00:07:00": ["2024-03-01 12:07 AM", "202403010007"],
    "2024-03-01 12:07:00": ["2024-03-01 12:07 PM"],
    "2024-03-01 00:00:00": ["2024-03-01", "20240301", "1 March 2024", "2024年3月1日"],
    "1968-03-01 00:00:00": ["01/03/68", "1-Mar-68"],
    "1985-03-01 00:00:00": ["01/03/85"],
    "2000-01-01 14:07:09": ["14:07:09", "2:07:09 PM"],
    None: [
        *("", "soon", "2024", "7", "2024-02-30 10:00:00", "2024-03-01 25:00:00", "1.7093E+12"),
        *("2024-03-01 14:07:09 CST", "9" * 40, "now", "epoch"),
    ],
}


def create_frame(spark, raw_times):
    return spark.range(1).select(F.explode(F.lit(list(raw_times))).alias("raw_time"))


def parse_times(spark, parser, raw_times):
    timestamp = parser.parse_column(F.col("raw_time")).cast("string")
    return dict(create_frame(spark, raw_times).select("raw_time", timestamp).collect())


def test_parse_column_parses_supported_formats_and_nullifies_others(spark):
    expected = {
        raw_time: timestamp
        for timestamp, raw_times in RAW_TIMES_BY_EXPECTED_TIME.items()
        for raw_time in raw_times
    }
    assert parse_times(spark, TimestampParser(date_order="day-first"), expected) == expected


def test_parse_column_applies_timezone_only_to_naive_timestamps(spark):
    raw_times = ["2024-03-01 22:07:09", "2024/3/1 22:07:09", "2024-03-01T14:07:09Z", "1709302029"]
    timestamps = parse_times(spark, TimestampParser("Asia/Shanghai"), raw_times)
    assert timestamps == dict.fromkeys(raw_times, "2024-03-01 14:07:09")


def test_parse_column_uses_explicit_pattern(spark):
    timestamps = parse_times(
        spark, TimestampParser(pattern="HH'h'mm dd|MM|yyyy"), ["14h07 01|03|2024", "x"]
    )
    assert list(timestamps.values()) == ["2024-03-01 14:07:00", None]
    timestamps = parse_times(spark, TimestampParser(pattern="dd/MM/yy"), ["01/03/99", "01/03/24"])
    assert list(timestamps.values()) == ["1999-03-01 00:00:00", "2024-03-01 00:00:00"]
    assert parse_times(spark, TimestampParser(pattern="HHmm"), ["1407"]) == {
        "1407": "2000-01-01 14:07:00"
    }


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "yyyy-bb", "YYYY-MM-DD"])
def test_resolve_format_rejects_invalid_pattern(spark, pattern):
    with pytest.raises(UserError, match=r"input\.time_format"):
        TimestampParser(pattern=pattern).resolve_format(create_frame(spark, ["x"]), [])


@pytest.mark.parametrize(
    ("unsampled_date", "expected_order"), [("13/2/2024", "day-first"), ("2/13/2024", "month-first")]
)
def test_resolve_format_infers_date_order_from_unsampled_row(spark, unsampled_date, expected_order):
    raw_times = create_frame(spark, ["1/2/2024", unsampled_date])
    assert TimestampParser().resolve_format(raw_times, ["1/2/2024"]).date_order == expected_order


@pytest.mark.parametrize("dates", [["1/2/2024", "3/2/2024"], ["13/2/2024", "2/13/2024"]])
def test_resolve_format_rejects_ambiguous_date_order(spark, dates):
    with pytest.raises(UserError, match=r"input\.date_order"):
        TimestampParser().resolve_format(create_frame(spark, dates), dates)
