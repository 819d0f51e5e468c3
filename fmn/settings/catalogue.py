"""Settings for reading a product catalogue or a stock file."""

from fmn.settings.base import Section
from fmn.settings.ingestion import ColumnName, Encoding, Separator


class CatalogueSettings(Section):
    """The `catalogue` section: the format and columns of the product files."""

    id: ColumnName | None = None
    """The column of the product's id: its name, or its number from 1. Unset finds each column by
    its usual names."""
    title: ColumnName | None = None
    """The column of the title."""
    brand: ColumnName | None = None
    """The column of the brand."""
    category: ColumnName | None = None
    """The column of the category, which may be a path such as `Home > Kitchen > Kettles`."""
    stock: ColumnName | None = None
    """The column of the availability or the quantity. Without one, every product is in stock."""
    link: ColumnName | None = None
    """The column of the product's URL, for a log whose clicks are URLs."""
    scope: ColumnName | None = None
    """The column of the scope that sells the product."""
    encoding: Encoding | None = None
    """The text encoding. Unset means UTF-8, or what a byte-order mark says."""
    separator: Separator | None = None
    """The separator of a delimited file. Unset detects it."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
