"""Where a release stores the Parquet tables from which its indexes derive."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fmn_schemas.table import Table


def get_table_path(directory: Path, name: str) -> Path:
    """Return the path of the Parquet table `name` in a release's `directory`."""
    return directory / f"{name}.parquet"


def read_optional_table(directory: Path, table: Table) -> pa.Table:
    """Read `table` from a release's `directory`. It is empty if the release has no such file."""
    path = get_table_path(directory, table.name)
    return pq.read_table(path) if path.exists() else table.arrow_schema.empty_table()
