"""Reads products from a table or a Google Merchant feed, without Spark."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from fmn.errors import UserError
from fmn.events.scope import normalize_scope
from fmn.settings.catalogue import CatalogueSettings
from fmn_pipelines.readers.catalogue.cells import (
    parse_categories,
    parse_id,
    parse_stock,
    parse_text,
)
from fmn_pipelines.readers.catalogue.columns import CATEGORY_ROLES
from fmn_pipelines.readers.catalogue.records import Cells, iter_records
from fmn_pipelines.readers.files import READ_ERRORS, LogFile
from fmn_pipelines.rejection_reasons import MALFORMED

logger = logging.getLogger(__name__)

_MAX_MALFORMED_FRACTION = 0.05


class Product(NamedTuple):
    """One row of a catalogue. A field that the file lacks is empty."""

    id: str
    scope: str
    in_stock: bool
    link: str
    title: str
    brand: str
    categories: list[str]
    """The broadest first."""


class CatalogueReader:
    """Reads the products of `files`, with the columns that `settings` name or that are detected.

    Each file must have the columns of `required_roles`. A row needs a value for the first of them.
    """

    def __init__(
        self, files: Sequence[LogFile], settings: CatalogueSettings, required_roles: Sequence[str]
    ) -> None:
        self._files, self._settings, self._required_roles = files, settings, required_roles
        self.rejected_counts = Counter[str]()
        """The rows that `iter_products` has skipped, by reason."""

    def iter_products(self) -> Iterator[Product]:
        """Yield each product. Raises `UserError` if a file is unreadable, or if none has one."""
        product_count = 0
        for file in self._files:
            try:
                for product in self._iter_file_products(file):
                    product_count += 1
                    yield product
            except (UserError, ParseError, *READ_ERRORS) as error:
                raise UserError(f"Cannot read {file.location}: {error}") from None
        if not product_count:
            locations = ", ".join(file.location for file in self._files)
            detail = f" Rejected rows: {self._format_rejections()}." if self.rejected_counts else ""
            raise UserError(f"There is no product in {locations}.{detail}")

    def log_rejections(self) -> None:
        """Log a warning with `rejected_counts`, if any row was skipped."""
        if self.rejected_counts:
            logger.warning("rejected rows: %s", self._format_rejections())

    def _format_rejections(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.rejected_counts.items())

    def _iter_file_products(self, file: LogFile) -> Iterator[Product]:
        key_role, malformed_positions, row_count = self._required_roles[0], [], 0
        for position, cells in iter_records(file, self._settings, self._required_roles):
            row_count += 1
            if cells is None:
                malformed_positions.append(position)
                self.rejected_counts[MALFORMED] += 1
            elif not parse_text(cells.get(key_role, "")):
                self.rejected_counts[f"no {key_role}"] += 1
            else:
                try:
                    yield _build_product(cells)
                except ValueError as error:
                    raise UserError(f"{position}: {error}") from None
        if len(malformed_positions) > max(1, _MAX_MALFORMED_FRACTION * row_count):
            raise UserError(
                f"{len(malformed_positions):,} of its {row_count:,} rows are malformed, first "
                f"{malformed_positions[0]}. A cell that contains the separator needs quotes."
            )


def _build_product(cells: Cells) -> Product:
    title, link = parse_text(cells.get("title", "")), cells.get("link", "").strip()
    if sold_out := cells.get("sold_out", "").strip():
        is_in_stock = not parse_stock(sold_out)
    else:
        is_in_stock = parse_stock(cells.get("stock", ""))
    return Product(
        id=parse_id(cells.get("id", "")) or link or title,
        scope=normalize_scope(cells.get("scope")) or "",
        in_stock=is_in_stock,
        link=link,
        title=title,
        brand=parse_text(cells.get("brand", "")),
        categories=parse_categories(tuple(cells.get(role, "") for role in CATEGORY_ROLES)),
    )
