"""Parses the cells of a catalogue: texts, availability and category paths."""

import html
import re
import unicodedata
from functools import lru_cache

_NULL_TEXTS = frozenset(["null", "none", "nan", "n/a", "#n/a", "-", "\\n"])
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|\x1b\[[\d;]*m|[\x00-\x1f]")
_FLOAT_ID = re.compile(r"(\d+)\.0")
_ENTITY = re.compile(r"&#?\w+;")
_QUANTITY = re.compile(r"[<>≥]?\s*([-−]?)(\d[\d.,'\s]*)\+?\s*(?:件|个|pcs|units?|left|in stock)?")
# A product on pre-order or back order can be bought, so a search for it is no dead end.
_AVAILABLE = re.compile(
    "true|t|yes|y|instock|available|availablefororder|preorder|presale|(?:on)?backorder|lowstock"
    "|limited(?:availability|stock)?|onlineonly|是|有|有货|有貨|现货|在售|预售|充足|有库存"
)
_UNAVAILABLE = re.compile(
    "false|f|no|n|outofstock|oos|soldout|unavailable|notavailable|notinstock|discontinued"
    "|否|无|无货|無貨|缺货|缺貨|没货|已?售罄|已?售完|已?下架|无库存"
)
_LEVEL_SEPARATOR = re.compile(r">+|[|›»＞→]|\s/\s")


def parse_text(cell: str) -> str:
    """Return `cell` without markup or extra spaces. A null, such as `N/A`, becomes empty."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP.sub(" ", cell))
    text = " ".join(text.split())
    return "" if text.lower() in _NULL_TEXTS else text


def parse_id(cell: str) -> str:
    """Return the id in `cell`, without the `.0` that pandas writes in a column with a null."""
    match = _FLOAT_ID.fullmatch(cell := cell.strip())
    return match[1] if match else cell


@lru_cache(10_000)
def parse_stock(cell: str) -> bool:
    """Return whether the flag, status or quantity in `cell` means that a product can be ordered.

    An empty cell does, since shops leave the stock of some products untracked. Raises `ValueError`
    for an unknown value.
    """
    value = unicodedata.normalize("NFKC", parse_text(cell)).lower()
    if quantity := _QUANTITY.fullmatch(value):
        return not quantity[1] and any(digit in quantity[2] for digit in "123456789")
    status = re.sub(r"^https?://schema\.org/|[\W_]", "", value)
    if _UNAVAILABLE.fullmatch(status):
        return False
    if not value or _AVAILABLE.fullmatch(status):
        return True
    raise ValueError(
        f"the stock {cell[:50]!r} is no quantity, true or false, or status such as in_stock or "
        "out_of_stock. Correct it, or name another column with catalogue.stock."
    )


@lru_cache(50_000)
def parse_categories(cells: tuple[str, ...]) -> list[str]:
    """Return the distinct levels of the category paths in `cells`, without numeric ids."""
    levels: list[str] = []
    for path in map(parse_text, cells):
        levels += _LEVEL_SEPARATOR.split(path) if _LEVEL_SEPARATOR.search(path) else path.split("/")
    return [level for level in dict.fromkeys(map(str.strip, levels)) if level.strip("0123456789")]
