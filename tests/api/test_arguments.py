"""Tests of the conversion of `Site`'s arguments."""

from datetime import UTC, date, datetime
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.api import arguments
from fmn.errors import UserError
from fmn.settings import load_settings, parse_assignments


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((number, "123") for number in (123, 123.0, np.int64(123), np.float32(123))),
        *((missing, None) for missing in (None, float("nan"), pd.NA, pd.NaT)),
        ("007", "007"),
        (2**63 + 1, "9223372036854775809"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_convert_id_takes_scalars(value, expected):
    assert arguments.convert_id(value, "user") == expected


@pytest.mark.parametrize(
    "value",
    [
        "2011-10-01",
        20111001,
        "2011-10-01T08:00+08:00",
        date(2011, 10, 1),
        datetime(2011, 10, 1),  # noqa: DTZ001
        pd.Timestamp("2011-10-01 08:00", tz="Asia/Shanghai"),
        np.datetime64("2011-10-01", "ns"),
        1317427200,
        np.int64(1317427200_000),
    ],
)
def test_convert_time_takes_each_spelling_of_one_time(value):
    assert arguments.convert_time(value) == datetime(2011, 10, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("function", "values", "expected_message"),
    [
        (arguments.convert_time, ["01/10/2011"], "`at` must be a datetime, ISO 8601"),
        (arguments.convert_time, ["0001-01-01"], "from 1970"),
        (arguments.convert_time, [2011], "`at` must be"),
        (arguments.convert_count, [0], "`k` must be a positive integer"),
        (arguments.convert_count, [2.5], "not 2.5"),
        (arguments.convert_day, ["yesterday"], "`day` must be a date"),
        (arguments.convert_text, [float("nan"), "query"], "`query` must be a string"),
        (arguments.convert_id, [["a", "b"], "user"], "`user` must be a string"),
        (arguments.convert_path, [3, "config"], "`config` must be a path"),
        (arguments.convert_settings, [{"window.days": None}], "'window.days' cannot be None"),
        (arguments.convert_settings, [3], "`settings` must be a dict"),
        (arguments.convert_batch_inputs, ["queries.txt", None], "a list or one column"),
        (arguments.convert_batch_inputs, [pd.DataFrame({"query": ["a"]}), None], "not DataFrame"),
        (arguments.convert_stock, [{"p1": "3"}, None], r"stock\['p1'\]` must be a quantity"),
    ],
)
def test_invalid_argument_raises_user_error_with_its_name(function, values, expected_message):
    with pytest.raises(UserError, match=expected_message):
        function(*values)


@pytest.mark.parametrize(
    "settings",
    [
        {"train.epochs": np.int64(2), "experiment.weights": {"a": 3}, "seed": 4},
        {"train": {"epochs": 2}, "experiment": {"weights": {"a": 3}}, "seed": 4},
        ["train.epochs=2", "experiment.weights={a = 3}", "seed=4"],
    ],
)
def test_convert_settings_takes_flat_nested_and_assigned_values(settings):
    arms = arguments.convert_settings('experiment.arms={a = "current", b = "popular"}')
    result = load_settings(None, [*arms, *arguments.convert_settings(settings)])
    assert (result.train.epochs, result.experiment.weights, result.seed) == (2, {"a": 3}, 4)


@given(st.lists(st.text("a苹😀 ,]'\"\\\n\x00\x7f")))
def test_convert_settings_preserves_list_of_any_text(names):
    assignments = arguments.convert_settings({"input.profile_columns": names})
    assert parse_assignments(assignments) == {"input": {"profile_columns": names}}


def test_convert_output_directory_expands_home_and_keeps_uri():
    assert arguments.convert_output_directory("~/out", "out").root == Path.home() / "out"
    assert arguments.convert_output_directory("s3://site/fmn", "out").is_remote


def test_convert_stock_takes_series():
    changes = arguments.convert_stock(pd.Series({7: True, 8: False}), 2)
    assert changes == [("7", "2", True), ("8", "2", False)]
