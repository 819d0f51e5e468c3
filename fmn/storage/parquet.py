"""Opens Parquet at a path or URI for Arrow, with page checksums verified."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from fmn.errors import UserError
from fmn.storage.filesystem import StoragePath, resolve_filesystem

if TYPE_CHECKING:
    import pyarrow.dataset as ds


def open_dataset(table: StoragePath) -> ds.Dataset:
    """Open the Parquet file or directory `table`. Raise `UserError` if it is corrupt."""
    import pyarrow.dataset as ds  # it imports pandas, which takes 0.2 s

    file_system, path = resolve_filesystem(table)
    scan_options = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
    file_format = ds.ParquetFileFormat(default_fragment_scan_options=scan_options)
    with _translate_read_errors(table):
        return ds.dataset(path, format=file_format, filesystem=file_system)


@contextmanager
def stream_parquet_file(path: str, file_system: fs.FileSystem) -> Iterator[pq.ParquetFile]:
    """Open `path` on `file_system`, buffering only the rows that are being read."""
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    with (
        _translate_read_errors(path),
        pq.ParquetFile(path, filesystem=file_system, **options) as file,
    ):
        yield file


@contextmanager
def _translate_read_errors(path: StoragePath | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None
