"""Follows the stock table of an output directory, which changes between releases."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn_schemas.catalogue import STOCK

STOCK_FILE = "stock.parquet"

logger = logging.getLogger(__name__)


def parse_stock_table(content: bytes) -> pa.Table:
    """Return the table `STOCK` in the Parquet `content`. Raises `ValueError` if it is another."""
    try:
        return pq.ParquetFile(pa.BufferReader(content)).read().cast(STOCK.arrow_schema)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(str(error)) from None


def build_product_keys(rows: pa.Table, scope: str | None = None) -> pa.ChunkedArray:
    """Return one string for the `id` and `scope` of each of `rows`, or for `scope` if given."""
    scopes = rows["scope"] if scope is None else scope
    return pc.binary_join_element_wise(rows["id"], scopes, "\x1f")


def read_stock_version(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file at `path` does, or None if it is absent."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_in_stock(path: Path, products: pa.Table) -> pa.ChunkedArray | None:
    """Return `in_stock` of `products` as the table at `path` sets it, or None if damaged."""
    try:
        stock = parse_stock_table(path.read_bytes())
    except FileNotFoundError:
        return products["in_stock"]
    except (OSError, ValueError) as error:
        logger.error("Cannot use %s: %s. The last known stock stays in force.", path, error)
        return None
    rows = pc.index_in(build_product_keys(products), build_product_keys(stock))
    return pc.coalesce(stock["in_stock"].take(rows), products["in_stock"])
