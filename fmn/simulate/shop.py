"""Simulates a shop: a catalogue with keyword-stuffed titles, and the log of its search box."""

import csv
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib.resources import files
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from fmn.simulate.topics import load_topics
from fmn.simulate.user_model import DAYS, START, Row
from fmn.simulate.writer import Language
from fmn.storage.atomic_write import write_atomically

P_IN_STOCK = 0.9
P_ALIAS, P_UNSOLD_QUERY, P_CLICK, P_CONTINUE_SESSION = 0.3, 0.05, 0.5, 0.55
_PRODUCTS_PER_BRAND, _MIN_BRAND_COUNT = 200, 6
_PAGE_SIZE, _MAX_LISTED_PRODUCTS = 3, 20_000


class ProductType(NamedTuple):
    """A kind of product, with its `department` and `category`, and the `attributes` it may have."""

    department: str
    category: str
    noun: str
    alias: str
    """What customers also call it, which no title has. May be empty."""
    attributes: list[str]


@dataclass(frozen=True)
class ShopVocabulary:
    """The material for the titles and the queries of one language."""

    separator: str
    """What goes between two words."""
    openers: list[str]
    fillers: list[str]
    """The advertising before and after the description in a title."""
    unsold: list[str]
    """Attributes that customers search for, and that no product has."""
    types: list[ProductType]


class Product(NamedTuple):
    """A row of the catalogue."""

    id: str
    title: str
    brand: str
    category: str
    stock: int
    scope: str


class SimulatedShop:
    """A shop in `languages`, drawn with `seed`. Each product is sold in one of `scopes`, if any."""

    def __init__(self, languages: Sequence[str], seed: int, scopes: Sequence[str] = ()) -> None:
        self._languages, self._scopes, self._rng = languages, scopes or [""], Random(str(seed))
        self._listings: list[tuple[Product, ShopVocabulary, ProductType, str]] = []
        self._ids_by_query: dict[tuple[str, str], list[str]] = defaultdict(list)

    def write_catalogue(self, path: Path, product_count: int) -> None:
        """Write `product_count` products to the CSV file `path`. The log refers to these."""
        column_count = len(Product._fields) - (not self._scopes[0])
        brand_count = max(_MIN_BRAND_COUNT, product_count // _PRODUCTS_PER_BRAND)
        with (
            write_atomically(path) as staging_path,
            staging_path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(Product._fields[:column_count])
            for index in range(product_count):
                writer.writerow(self._create_product(index, brand_count)[:column_count])

    def generate_rows(self) -> Iterator[Row]:
        """Yield searches without end, a session for each user. Results have an id but no title."""
        rng = self._rng
        for user_index in count():
            product, vocabulary, product_type, attribute = rng.choice(self._listings)
            time = START + timedelta(seconds=rng.randrange(DAYS * 86_400))
            queries = _list_queries(vocabulary, product_type, product.brand, attribute)
            if product_type.alias and rng.random() < P_ALIAS:
                queries[0] = product_type.alias
            if rng.random() < P_UNSOLD_QUERY:
                unsold_words = rng.choice(vocabulary.unsold), product_type.noun.lower()
                queries.insert(0, vocabulary.separator.join(unsold_words))
            for query in queries:
                ids = self._ids_by_query[product.scope, query]
                yield {
                    "user": f"u{user_index}",
                    "time": (time := time + timedelta(seconds=rng.randint(5, 90))),
                    "query": query,
                    "results": [{"id": item, "clicked": rng.random() < P_CLICK} for item in ids],
                    "result_count": len(ids),
                } | ({"scope": product.scope} if product.scope else {})
                if ids and rng.random() > P_CONTINUE_SESSION:
                    break

    def _create_product(self, index: int, brand_count: int) -> Product:
        rng, language = self._rng, self._languages[index % len(self._languages)]
        vocabulary = _load_vocabulary(language)
        product_type = vocabulary.types[_sample_rank(len(vocabulary.types), rng)]
        attribute = product_type.attributes[_sample_rank(len(product_type.attributes), rng)]
        brand = load_topics(language).generate_name(_sample_rank(brand_count, rng)).title()
        words = brand, rng.choice(vocabulary.openers), attribute, product_type.noun
        clauses = (
            vocabulary.separator.join(filter(None, words)),
            f"{rng.choice('ABKMX')}{rng.randrange(1000, 10**6)}",
            *rng.sample(vocabulary.fillers, rng.randint(2, 6)),
        )
        product = Product(
            id=f"p{index}",
            title=(", " if vocabulary.separator else " ").join(clauses),
            brand=brand,
            category=f"{product_type.department} > {product_type.category}",
            stock=rng.randint(1, 99) * (rng.random() < P_IN_STOCK),
            scope=rng.choice(self._scopes),
        )
        if index < _MAX_LISTED_PRODUCTS:
            self._listings.append((product, vocabulary, product_type, attribute))
            queries = _list_queries(vocabulary, product_type, brand, attribute)
            for query in (*queries, product_type.alias):
                if len(ids := self._ids_by_query[product.scope, query]) < _PAGE_SIZE:
                    ids.append(product.id)
        return product


def write_shop(
    log_path: Path,
    searches: int,
    catalogue_path: Path,
    product_count: int,
    seed: int = 0,
    language: Language = "both",
    scope_count: int = 0,
) -> None:
    """Write a shop's `product_count` products to `catalogue_path`, and `searches` to `log_path`.

    The other parameters are as in `write_log`.
    """
    scopes = [f"store-{number}" for number in range(1, scope_count + 1)]
    shop = SimulatedShop(["en", "zh"] if language == "both" else [language], seed, scopes)
    shop.write_catalogue(catalogue_path, product_count)
    codec = "gzip" if log_path.suffix == ".gz" else None
    with write_atomically(log_path) as path, pa.output_stream(path, codec, 2**20) as stream:
        stream.writelines(to_json(row) + b"\n" for row in islice(shop.generate_rows(), searches))


@cache
def _load_vocabulary(language: str) -> ShopVocabulary:
    content = (files(__package__) / "shop.toml").read_text(encoding="utf-8")
    fields = tomllib.loads(content)[language]
    return ShopVocabulary(**fields | {"types": [ProductType(*row) for row in fields["types"]]})


def _list_queries(
    vocabulary: ShopVocabulary, product_type: ProductType, brand: str, attribute: str
) -> list[str]:
    """Return the queries that find a product, in the order in which a customer narrows them."""
    noun, join_words = product_type.noun, vocabulary.separator.join
    queries = product_type.category, join_words((attribute, noun)), join_words((brand, noun))
    return [query.lower() for query in queries]


def _sample_rank(size: int, rng: Random) -> int:
    """Return a rank below `size`, by Zipf's law."""
    return int((size + 1) ** rng.random()) - 1
