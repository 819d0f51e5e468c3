"""The titles in `catalogue.txt`, against which suggestions are matched."""

import logging

import pyarrow as pa

from fmn.text.term_index import TermIndex, build_term_table, list_title_terms

logger = logging.getLogger(__name__)


class Catalogue:
    """An inverted index of the titles in `content`, one per line."""

    def __init__(self, content: str) -> None:
        terms_by_row = []
        for line_number, title in enumerate(content.splitlines(), 1):
            if terms := list_title_terms(title):
                terms_by_row.append(list(terms))
            elif title.strip():
                logger.warning(
                    "Catalogue line %d has no letters or digits, so is ignored.", line_number
                )
        if not terms_by_row:
            raise ValueError("it contains no titles")
        table = build_term_table(pa.chunked_array([terms_by_row]))
        self._index = TermIndex(table, table["stem"].to_pylist())

    def matches(self, words: tuple[str, ...]) -> bool:
        """Return whether one title contains all of `words`, in any order and ignoring plurals."""
        return next(self._index.iter_matches(words), None) is not None
