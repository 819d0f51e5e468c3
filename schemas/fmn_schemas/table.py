"""Table declarations, from which the Arrow schemas, Spark schemas and data checks derive."""

from dataclasses import dataclass
from typing import Protocol, Self

import pyarrow as pa

FORMAT_VERSION = 4
CHECKS_FILE = "_checks.json"
TIMESTAMP_TYPE = pa.timestamp("us", tz="UTC")


class ReadablePath(Protocol):
    """A local path or a URI, with the part of the `pathlib.Path` interface that reading needs."""

    def __truediv__(self, name: str, /) -> Self: ...

    def read_bytes(self) -> bytes:
        """Return the content of the file."""


@dataclass(frozen=True)
class Column:
    """A column and the constraints on its values: `nullable`, `minimum` and `one_of`."""

    name: str
    type: pa.DataType
    description: str
    """The description in docs/tables.md."""
    nullable: bool = False
    minimum: float | None = None
    one_of: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rule:
    """A Spark SQL `condition` that every row must satisfy, reported under `name`."""

    name: str
    condition: str


@dataclass(frozen=True)
class Table:
    """A Parquet table: its `columns`, its `unique` key and the `rules` for each row."""

    name: str
    columns: tuple[Column, ...]
    unique: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    may_be_empty: bool = False

    @property
    def names(self) -> list[str]:
        """The column names, in order."""
        return [column.name for column in self.columns]

    @property
    def arrow_schema(self) -> pa.Schema:
        """The Arrow schema."""
        return pa.schema([(column.name, column.type) for column in self.columns])
