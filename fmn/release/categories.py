"""The category in which each query is most clicked."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fmn.caches import cache_text
from fmn.index.mmap_table import load_strings, read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, sort_by_first_column
from fmn.release.table_paths import read_optional_table
from fmn_schemas.candidates import CATEGORIES, WHOLE_SITE

_BY_QUERY = "categories-by-query"
_CACHE_SIZE = 50_000


def write_category_index(directory: Path) -> None:
    """Index the category table of the release in `directory`."""
    rows = read_optional_table(directory, CATEGORIES)
    # Inside a scope that is a category, naming that category says nothing.
    rows = rows.filter(pc.field("scope") != pc.field("category"))
    keys = map(_build_key, rows["query"].to_pylist(), rows["scope"].to_pylist(), strict=True)
    table = pa.table({"key": pa.array(keys, pa.large_string()), "category": rows["category"]})
    write_mmap_table(sort_by_first_column(table), directory, _BY_QUERY)


class CategoryIndex:
    """The categories in a release's `directory`."""

    def __init__(self, directory: Path) -> None:
        index = SortedIndex(read_mmap_table(directory, _BY_QUERY))
        categories = load_strings(index.table["category"])

        @cache_text(_CACHE_SIZE if categories else 0)
        def get_category(query: str, scope: str | None) -> str | None:
            """Return the category of the normalized `query` by the clicks in `scope`, if any."""
            if not categories:
                return None
            span = index.find_equal(_build_key(query, scope or WHOLE_SITE))
            return categories[span.start] if span.start < span.stop else None

        self.get_category = get_category


def _build_key(query: str, scope: str) -> str:
    return f"{query}\n{scope}"
