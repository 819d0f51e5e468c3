"""Checks a table with a Great Expectations suite derived from its declaration."""

import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import patch

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn_schemas.table import Table


def validate_table(frame: DataFrame, table: Table, row_count: int) -> list[str]:
    """Check `frame`, of `row_count` rows, against the rules of `table`, and return their names.

    Raises `UserError`, which names each violated rule.
    """
    if not row_count:
        if not table.may_be_empty:
            raise _build_validation_error(table, ["'has rows' (the table is empty)"])
        return []
    rules = dict(_derive_rules(table))
    # A sum over a flag for each rule lets Great Expectations check them all in one scan.
    violations = frame.select(
        *(
            F.when(condition, 0).otherwise(1).alias(f"rule_{index}")
            for index, condition in enumerate(rules.values())
        )
    )
    with warnings.catch_warnings(action="ignore"):
        results = _run_suite(violations, table.name, list(rules))
    if failed_results := [result for result in results if not result.success]:
        raise _build_validation_error(table, sorted(map(_format_failure, failed_results)))
    return list(rules)


def _derive_rules(table: Table) -> Iterator[tuple[str, Column]]:
    """Yield the name of each rule of `table`, and the condition that a valid row satisfies."""
    for column in table.columns:
        value = F.col(column.name)
        if not column.nullable:
            yield (
                f"{column.name} is never null",
                _select_null_indicator(value, column.type).isNotNull(),
            )
        if (minimum := column.minimum) is not None:
            yield f"{column.name} is at least {minimum:g}", value.isNull() | (value >= minimum)
        if allowed_values := column.one_of:
            name = f"{column.name} is one of {', '.join(allowed_values)}"
            yield name, value.isNull() | value.isin(*allowed_values)
    if table.unique:
        # Hashes are far cheaper to shuffle than texts. With 96 bits, none collide by chance.
        key_window = Window.partitionBy(F.xxhash64(*table.unique), F.hash(*table.unique))
        duplicate_count = F.count("*").over(key_window)
        yield f"{', '.join(table.unique)} is unique", duplicate_count == 1
    for rule in table.rules:
        yield rule.name, F.expr(rule.condition)


def _select_null_indicator(value: Column, data_type: pa.DataType) -> Column:
    """For a list of structs, select one field: it is null when the list is, and cheaper to read."""
    is_nested = pa.types.is_list(data_type) and pa.types.is_struct(data_type.value_type)
    return value[data_type.value_type.names[-1]] if is_nested else value


def import_great_expectations() -> ModuleType:
    """Import Great Expectations lazily: it takes seconds, wasted if the input is invalid."""
    # It imports Spark Connect, which mistakes `python -c` for a doctest and exits, unless `sys.ps1`
    # is set.
    with patch.object(sys, "ps1", "", create=True):
        return import_module("great_expectations")


def _run_suite(violations: DataFrame, name: str, rules: list[str]) -> list[Any]:
    gx = import_great_expectations()
    from great_expectations.data_context.types import base
    from great_expectations.expectations.core import expect_column_sum_to_be_between as sums

    context = gx.get_context(
        mode="ephemeral",
        project_config=base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(),
            analytics_enabled=False,
            progress_bars=base.ProgressBarsConfig(globally=False),
        ),
    )
    expectations = [
        sums.ExpectColumnSumToBeBetween(column=column, max_value=0, description=rule)
        for column, rule in zip(violations.columns, rules, strict=True)
    ]
    asset = context.data_sources.add_spark(name, persist=False).add_dataframe_asset(name)
    batch = asset.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": violations})
    return list(batch.validate(gx.ExpectationSuite(name, expectations)).results)


def _format_failure(result: Any) -> str:
    violation_count = result.result.get("observed_value")
    detail = (
        "it could not be checked"
        if violation_count is None
        else f"violated by {violation_count:,.0f} of its rows"
    )
    return f"'{result.expectation_config.description}' ({detail})"


def _build_validation_error(table: Table, failures: list[str]) -> UserError:
    return UserError(
        f"The new {table.name} table failed the check {'; '.join(failures)}. Nothing was replaced."
    )
