"""Blanks the rows that must not be counted, but keeps their positions for line numbering."""

from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from fmn_pipelines import rejection_reasons

_POSITION_COLUMNS = ("source", "file", "block", "index")


def blank_erased(marked_lines: DataFrame) -> DataFrame:
    """Blank the rows of `marked_lines` that have the flag `is_erased`, and drop the flag."""
    return _blank_rows(marked_lines, F.col("is_erased"), rejection_reasons.ERASED).drop("is_erased")


def blank_rows_before(lines: DataFrame, start: datetime | None) -> DataFrame:
    """Blank the `lines` whose time precedes `start`, if it is given."""
    return (
        _blank_rows(lines, F.col("time") < F.lit(start), rejection_reasons.NOT_DATA)
        if start
        else lines
    )


def _blank_rows(lines: DataFrame, condition: Column, reason: str) -> DataFrame:
    values = {name: F.lit(None) for name in lines.columns if name not in _POSITION_COLUMNS}
    values["reason"] = F.lit(reason)
    return lines.withColumns(
        {name: F.when(condition, value).otherwise(F.col(name)) for name, value in values.items()}
    )
