"""Left joins that add columns to the rows of a log."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F


def join_mapping(
    rows: DataFrame, key_column: str, mapping: Mapping[Any, object], value_column: str
) -> DataFrame:
    """Add `value_column`, which holds `mapping[key_column]` or null. `mapping` is broadcast."""
    if not mapping:
        return rows.withColumn(value_column, F.lit(None))
    table = pa.table({key_column: list(mapping), value_column: list(mapping.values())})
    return rows.join(F.broadcast(rows.sparkSession.createDataFrame(table)), key_column, "left")


def join_where(rows: DataFrame, condition: Column, other: DataFrame, key_column: str) -> DataFrame:
    """Join `other` to the `rows` that meet `condition`, which must never be null.

    The remaining rows are not shuffled, so their null keys cannot overload one task.
    """
    joined_rows = rows.where(condition).join(other, key_column, "left")
    return joined_rows.unionByName(rows.where(~condition), allowMissingColumns=True)
