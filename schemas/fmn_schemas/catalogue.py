"""The tables of a product catalogue: its products, the phrases mined from them, and their stock."""

from typing import Self

import pyarrow as pa
from pydantic import BaseModel

from fmn_schemas.table import TIMESTAMP_TYPE, Column, ReadablePath, Table

PHRASE_KINDS = ("category", "department", "brand", "brand_type", "name", "noun_phrase")
CATEGORY, DEPARTMENT, BRAND, BRAND_TYPE, NAME, NOUN_PHRASE = PHRASE_KINDS

_ID = Column("id", pa.string(), "The product's id, as clicks report it.")
_SCOPE = Column("scope", pa.string(), "The scope that sells it. Empty means every scope.")
_IN_STOCK = Column("in_stock", pa.bool_(), "Whether it can be ordered.")

PRODUCTS = Table(
    "products",
    (
        _ID,
        _SCOPE,
        _IN_STOCK,
        Column("link", pa.string(), "Its URL, which clicks may report instead. May be empty."),
        Column("title", pa.string(), "Its title."),
        Column("terms", pa.list_(pa.string()), "The words and Chinese bigrams that find it."),
        Column("categories", pa.list_(pa.string()), "Its categories, the most specific first."),
        Column("phrase_keys", pa.list_(pa.string()), "The keys of the phrases that describe it."),
    ),
)

PRODUCT_PHRASES = Table(
    "product_phrases",
    (
        Column("key", pa.string(), "What it shares with its variants in spacing and plurals."),
        Column("text", pa.string(), "The display text."),
        Column("kind", pa.string(), "How it was mined.", one_of=PHRASE_KINDS),
        Column("products", pa.int64(), "The distinct titles that it describes.", minimum=1),
    ),
    unique=("key",),
    may_be_empty=True,
)

STOCK = Table(
    "stock",
    (
        _ID,
        _SCOPE,
        _IN_STOCK,
        Column(
            "updated",
            TIMESTAMP_TYPE,
            "When `fmn stock` set it, if the value is not the catalogue's.",
            nullable=True,
        ),
    ),
    unique=("id", "scope"),
)

CATALOGUE_TABLES = (PRODUCTS, PRODUCT_PHRASES)
CATALOGUE_SUMMARY = "_summary.json"


class CatalogueSummary(BaseModel):
    """The statistics that are stored with the catalogue's tables."""

    inputs: list[str]
    products: int
    in_stock: int
    rejected: dict[str, int]
    """The row count for each rejection reason."""
    phrases: dict[str, int]
    """The phrase count for each of `PHRASE_KINDS`."""
    titles_hash: int
    """A hash of the ids, links, titles and categories, on which alone the other tables depend."""

    @classmethod
    def read(cls, catalogue_path: ReadablePath) -> Self:
        """Load the summary stored in the directory `catalogue_path`."""
        return cls.model_validate_json((catalogue_path / CATALOGUE_SUMMARY).read_bytes())
