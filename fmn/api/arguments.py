"""Converts the arguments of `Site`, including NumPy and pandas scalars, or raises `UserError`."""

import json
import os
import reprlib
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import TypeAdapter

from fmn.errors import UserError
from fmn.events.event import MAX_YEAR, MIN_YEAR, ensure_timezone
from fmn.events.scope import normalize_scope
from fmn.export.batch import BatchInput
from fmn.settings import flatten_settings
from fmn.storage.filesystem import RemotePath
from fmn.storage.output_layout import OutputLayout

type Location = str | os.PathLike[str] | RemotePath
type Id = str | int | float | UUID | None
type Time = str | date | float | None
type SettingOverrides = Mapping[str, Any] | Iterable[str] | None

_MISSING_VALUE_TEXTS = frozenset({"None", "nan", "NaT", "<NA>"})
_MIN_EPOCH_SECONDS = 10**8  # A smaller number is read as a date, such as 20111001.
_EPOCH_ADAPTER = TypeAdapter(datetime)


def is_missing(value: object) -> bool:
    """Return whether `value` is None, or what pandas has in an empty cell."""
    return not isinstance(value, str) and str(value) in _MISSING_VALUE_TEXTS


def convert_text(value: object, name: str) -> str:
    """Return the parameter `name`, whose `value` is a string, a number or a UUID, as a string."""
    if is_missing(value) or isinstance(value, bool) or not isinstance(value, str | Real | UUID):
        raise _build_error(name, "a string or a number", value)
    # pandas stores the integers of a column that has empty cells as floats.
    return str(value) if isinstance(value, str) else str(value).removesuffix(".0")


def convert_id(value: object, name: str) -> str | None:
    """Return the id `value` of the parameter `name` as a string, or None if it is missing."""
    return None if is_missing(value) else convert_text(value, name)


def convert_ids(**ids: object) -> dict[str, str | None]:
    """Apply `convert_id` to each of `ids`."""
    return {name: convert_id(value, name) for name, value in ids.items()}


def convert_scope(value: object) -> str | None:
    """Return the name of the scope `value`, or None for the whole site."""
    return normalize_scope(convert_id(value, "scope"))


def convert_count(value: object) -> int:
    """Return `value`, the parameter `k`, as a positive integer."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise _build_error("k", "a positive integer", value)
    return int(value)


def convert_time(value: object, name: str = "at") -> datetime | None:
    """Return `value`, of the parameter `name`, as an aware datetime, or None if it is missing."""
    if is_missing(value):
        return None
    try:
        if isinstance(value, Real) and float(value) >= _MIN_EPOCH_SECONDS:
            time = _EPOCH_ADAPTER.validate_python(float(value))
        else:
            time = ensure_timezone(datetime.fromisoformat(str(value).strip()))
    except ValueError:
        time = None
    if time is None or not MIN_YEAR <= time.year <= MAX_YEAR:
        expected = f"a datetime, ISO 8601 text or an epoch time, from {MIN_YEAR} to {MAX_YEAR}"
        raise _build_error(name, expected, value)
    return time


def convert_day(value: object) -> date:
    """Return `value`, the parameter `day`, as a date."""
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise _build_error("day", "a date, or text such as '2026-05-18'", value) from None


def convert_path(value: object, name: str) -> Path:
    """Return `value`, of the parameter `name`, as a local path in which `~` is expanded."""
    return Path(_convert_location(value, name))


def convert_output_directory(value: object, name: str) -> OutputLayout:
    """Return the layout of the path or URI `value`, which is the parameter `name`."""
    if isinstance(value, RemotePath):
        return OutputLayout(value)
    return OutputLayout.from_location(_convert_location(value, name))


def convert_batch_inputs(queries: Iterable[object], scope: object) -> list[BatchInput]:
    """Return `queries`, each a query or a query and its scope, which defaults to `scope`.

    Missing queries are skipped.
    """
    # Iteration would yield a string's characters, or a DataFrame's column names.
    if isinstance(queries, str | os.PathLike) or hasattr(queries, "columns"):
        raise UserError(f"`queries` must be a list or one column, not {type(queries).__name__}.")
    pairs = (item if isinstance(item, tuple | list) else (item, None) for item in queries)
    return [
        BatchInput(convert_text(query, "queries"), convert_scope(own_scope) or convert_scope(scope))
        for query, own_scope in pairs
        if not is_missing(query)
    ]


def convert_stock(stock: Mapping[Any, Any], scope: object) -> list[tuple[str, str, bool]]:
    """Return the id, the `scope` and whether it is in stock, for each product in `stock`."""
    changes = []
    for product_id, quantity in stock.items():
        if is_missing(quantity) or not isinstance(quantity, Real | Decimal | np.bool_):
            raise _build_error(f"stock[{product_id!r}]", "a quantity or a boolean", quantity)
        is_in_stock = float(quantity) > 0
        changes.append((convert_text(product_id, "stock"), convert_scope(scope) or "", is_in_stock))
    return changes


def convert_settings(settings: SettingOverrides) -> list[str]:
    """Return `settings` as the `section.key=value` pairs that `--set` takes."""
    if isinstance(settings, Mapping):
        values: dict[str, Any] = {}
        for key, value in settings.items():
            # The value of a dotted key may itself be a table, as that of `experiment.arms` is.
            values |= {key: value} if "." in str(key) else flatten_settings({key: value})
        return [f"{key}={_format_setting(key, value)}" for key, value in values.items()]
    pairs = [settings] if isinstance(settings, str) else settings or ()
    if not isinstance(pairs, Iterable):
        raise _build_error("settings", "a dict or a list of 'section.key=value'", settings)
    return list(map(str, pairs))


def _format_setting(key: str, value: object, is_nested: bool = False) -> str:
    """Return `value` as `--set` takes it: a scalar as text, and a list or a table as TOML."""
    if value is None:
        raise UserError(f"The setting '{key}' cannot be None. Omit it, or use `fmn settings`.")
    if isinstance(value, Mapping):
        entries = (
            f"{_format_setting(key, name, True)} = {_format_setting(key, item, True)}"
            for name, item in value.items()
        )
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple | set):
        return f"[{', '.join(_format_setting(key, item, True) for item in value)}]"
    if not is_nested:
        return str(value)  # Each field converts text to its type.
    # A JSON string is a TOML string, except that TOML also escapes DEL.
    return json.dumps(str(value), ensure_ascii=False).replace("\x7f", r"\u007f")


def _convert_location(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _build_error(name, "a path", value)
    return os.path.expanduser(value)  # noqa: PTH111 (`Path` would collapse the `//` of a URI)


def _build_error(name: str, expected: str, value: object) -> UserError:
    return UserError(f"`{name}` must be {expected}, not {reprlib.repr(value)}.")
