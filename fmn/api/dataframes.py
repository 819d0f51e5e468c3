"""Stores the DataFrames that `Site` is given as Parquet files, which the usual readers parse."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import IOBase
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fmn.errors import UserError
from fmn.runner.lock import lock_output_directory
from fmn.storage.filesystem import DIRECTORY_MODE, STAGING_SUFFIX
from fmn.storage.output_layout import OutputLayout

type Input = str | pa.Table

_ROW_GROUP_SIZE = 250_000  # Spark splits a file only between row groups.


def collect_inputs(argument: object, name: str) -> list[Input]:
    """Return the locations and the tables in `argument`, which is the parameter `name`.

    It is a path, a DataFrame, a list of dicts, or an iterable of any of these.
    """
    if isinstance(argument, str | os.PathLike):
        return [os.fspath(argument)]
    if isinstance(argument, pd.DataFrame):
        return [_convert_pandas(argument, name)]
    if not isinstance(argument, Mapping | bytes | IOBase | pd.Series):
        if hasattr(argument, "toArrow"):  # Spark
            return [argument.toArrow()]
        if hasattr(argument, "__arrow_c_stream__"):
            return [pa.table(argument)]
        if isinstance(argument, Iterable):
            items = list(argument)
            if items and all(isinstance(item, Mapping) for item in items):
                return [_convert_pandas(pd.DataFrame(items, dtype=object), name)]
            return [entry for item in items for entry in collect_inputs(item, name)]
    raise UserError(
        f"`{name}` takes a path, a DataFrame or a list of dicts, not {type(argument).__name__}."
    )


@contextmanager
def stage_inputs(
    logs: Sequence[Input], catalogue: Sequence[Input], output_directory: OutputLayout
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the locations of `logs` and of `catalogue`.

    Each table is a file in `output_directory`, which stays locked until the file is deleted.
    """
    # With this name, the next holder of the lock deletes what a killed process left.
    directory = output_directory.local_directory / f".dataframes-0{STAGING_SUFFIX}"

    def stage_input(item: Input, times: tuple[int, int] | None) -> str:
        if isinstance(item, str):
            return item
        os.utime(path := _write_table(item, directory), times)
        return str(path)

    with ExitStack() as stack:
        if not all(isinstance(item, str) for item in (*logs, *catalogue)):
            stack.enter_context(lock_output_directory(output_directory))
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
        # With a constant mtime, the stage cache recognizes a log that it has already read.
        # A catalogue's mtime must be now, so that its stock supersedes earlier updates.
        yield (
            [stage_input(item, (0, 0)) for item in logs],
            [stage_input(item, None) for item in catalogue],
        )


def _write_table(table: pa.Table, directory: Path) -> Path:
    """Write `table` to `directory`, under a name that depends only on its content."""
    directory.mkdir(DIRECTORY_MODE, exist_ok=True)
    try:
        pq.write_table(table, path := directory / "unnamed", _ROW_GROUP_SIZE)
    except pa.ArrowNotImplementedError as error:
        raise UserError(f"Parquet cannot store a column of the DataFrame: {error}") from None
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return path.replace(directory / f"dataframe-{digest[:16]}.parquet")


def _convert_pandas(frame: pd.DataFrame, name: str) -> pa.Table:
    """Convert `frame`, of the parameter `name`. Each named level of its index becomes a column."""
    if index_names := [level for level in frame.index.names if level not in (None, *frame)]:
        frame = frame.reset_index(index_names)
    names = list(map(str, frame.columns))
    if repeated_names := [column for column in names if names.count(column) > 1]:
        raise UserError(f"A DataFrame in `{name}` has several columns named {repeated_names[0]!r}.")
    return pa.table([_convert_column(column) for _, column in frame.items()], names)


def _convert_column(column: pd.Series) -> pa.Array:
    """Convert `column`, as text if its values have no common type that Spark reads."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType) and array.type != pa.struct([]):
            return array
    return pa.array(column.astype(object).map(str, "ignore"), pa.string(), from_pandas=True)
