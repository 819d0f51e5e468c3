"""Writes an output directory's stock table, which overrides the stock of every release."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from fmn.errors import UserError
from fmn.safety.stock import STOCK_FILE, build_product_keys, parse_stock_table
from fmn.storage.atomic_write import replace_bytes
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.catalogue import STOCK
from fmn_schemas.table import TIMESTAMP_TYPE

logger = logging.getLogger(__name__)


class StockUpdate(NamedTuple):
    """The outcome of `update_stock`."""

    changed_count: int
    in_stock_count: int
    product_count: int
    unknown_ids: list[str]


def replace_catalogue_stock(
    output_directory: OutputLayout, products: pa.Table, modified_time: datetime
) -> None:
    """Store the `in_stock` of a new catalogue's `products` in `output_directory`.

    An update that is later than the catalogue file's `modified_time` stays in force.
    """
    stock = _merge_variants(products)
    stock = stock.append_column("updated", pa.nulls(len(stock), TIMESTAMP_TYPE))
    with _lock_stock(output_directory):
        try:
            previous_stock = _read_stock(output_directory)
        except UserError:
            previous_stock = stock[:0]
        updates = previous_stock.filter(pc.field("updated") > modified_time)
        is_updated = pc.is_in(build_product_keys(stock), build_product_keys(updates))
        _write_stock(
            output_directory, pa.concat_tables([stock.filter(pc.invert(is_updated)), updates])
        )


def update_stock(
    output_directory: OutputLayout, changes: Iterable[tuple[str, str, bool]]
) -> StockUpdate:
    """Apply `changes`, each an id, a scope and whether it is in stock, to `output_directory`.

    An empty scope means all of a product's scopes. Raises `UserError` if no id is known.
    """
    columns = list(zip(*changes, strict=True)) or [(), (), ()]
    updates = _merge_variants(pa.table(columns, STOCK.arrow_schema.remove(3)))
    with _lock_stock(output_directory):
        stock = _read_stock(output_directory)
        update_keys = build_product_keys(updates)
        stock_keys = build_product_keys(stock), build_product_keys(stock, scope="")
        rows = pc.coalesce(*(pc.index_in(keys, update_keys) for keys in stock_keys))
        is_known = pc.or_(*(pc.is_in(update_keys, keys) for keys in stock_keys))
        unknown_ids = [
            f"{product_id} in scope {scope}" if scope else product_id
            for product_id, scope, _ in zip(
                *updates.filter(pc.invert(is_known)).to_pydict().values(), strict=True
            )
        ]
        if unknown_ids and len(unknown_ids) == len(updates):
            raise UserError(
                f"None of the {len(updates):,} ids, such as {unknown_ids[0]!r}, is in the "
                f"catalogue, whose ids look like {stock['id'][0].as_py()!r}."
            )
        in_stock = pc.coalesce(updates["in_stock"].take(rows), stock["in_stock"])
        now = pa.scalar(datetime.now(UTC), TIMESTAMP_TYPE)
        updated = pc.if_else(rows.is_valid(), now, stock["updated"])
        _write_stock(
            output_directory,
            pa.table([stock["id"], stock["scope"], in_stock, updated], STOCK.arrow_schema),
        )
    changed_count = np.count_nonzero(pc.not_equal(in_stock, stock["in_stock"]))
    return StockUpdate(int(changed_count), int(np.count_nonzero(in_stock)), len(stock), unknown_ids)


def _merge_variants(rows: pa.Table) -> pa.Table:
    """Return a row for each id and scope of `rows`, which is in stock if any of its variants is."""
    merged = rows.group_by(["id", "scope"], use_threads=False).aggregate([("in_stock", "any")])
    return merged.rename_columns({"in_stock_any": "in_stock"})


@contextmanager
def _lock_stock(output_directory: OutputLayout) -> Iterator[None]:
    """Exclude other writers on this machine. A running pipeline does not hold this lock."""
    if not output_directory.root.is_dir():
        raise UserError(
            f"There is no directory {output_directory.root}. Name the --out of `fmn run`."
        )
    output_directory.create_local_directory()
    with FileLock(output_directory.local_directory / ".stock.lock", mode=0o660):
        yield


def _read_stock(output_directory: OutputLayout) -> pa.Table:
    path = output_directory.root / STOCK_FILE
    try:
        return parse_stock_table(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        problem = "is missing" if isinstance(error, OSError) else f"is damaged ({error})"
        raise UserError(f"{path} {problem}. `fmn run --catalogue FILE` writes it.") from None


def _write_stock(output_directory: OutputLayout, stock: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(stock.cast(STOCK.arrow_schema), buffer, compression="zstd")
    replace_bytes(output_directory.root / STOCK_FILE, buffer.getvalue().to_pybytes())
