"""Recognizes identifiers that reach a search log through links, and that nobody types."""

import re
from collections.abc import Sequence

_YEAR = r"(?:19|20)\d\d"
_DATE = rf"{_YEAR}(?:0[1-9]|1[0-2])(?:[0-3]\d)?"
# An underscore alone is no sign of a code: on a site for programmers, `read_csv` is a query.
_CODE = re.compile(
    rf"[^\W_]_(?:{_DATE}|{_YEAR})(?!\d)|(?<!\d){_DATE}_[^\W_]|[^\W\d_]-{_DATE}(?!\d)"
    r"|\butm_[a-z]+|^\d{6,}(?:[ ,]+\d{6,})+$"
)


def is_campaign_code(display_text: str) -> bool:
    """Return whether `display_text` is a dated identifier, a tracking tag or a list of item ids."""
    may_match = "_" in display_text or "-" in display_text or display_text[:6].isdigit()
    return may_match and _CODE.search(display_text.lower()) is not None


def mark_campaign_codes(display_texts: Sequence[str]) -> list[bool]:
    """Mark the codes among `display_texts`, and undated identifiers that start as one does."""

    def get_family(display_text: str) -> str | None:
        return display_text.lower().partition("_")[0] if "_" in display_text else None

    is_code = list(map(is_campaign_code, display_texts))
    families = {get_family(text) for text, code in zip(display_texts, is_code, strict=True) if code}
    families.discard(None)
    return [
        code or get_family(text) in families
        for text, code in zip(display_texts, is_code, strict=True)
    ]
