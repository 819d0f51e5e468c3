"""How often users take each related search for a query, corrected for the rank it was shown at."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmn.caches import cache_text
from fmn.index.mmap_table import read_mmap_table, write_mmap_table
from fmn.index.sorted_index import SortedIndex, sort_by_first_column
from fmn.release.table_paths import read_optional_table
from fmn_schemas.candidates import IMPRESSION_RANK_LIMITS, IMPRESSIONS

_TABLE = "click-through"
# A user reads rank r with probability 1/r. These are its means over the stored ranges of ranks.
_EXAMINATION_PROBABILITIES = (1, 1 / 2, 0.29, 0.14)
# A pair's ratio starts at 1, with the weight of this many clicks.
_PRIOR_CLICKS = 2


def write_click_through(directory: Path) -> None:
    """Index the log ratio of observed to expected clicks, for the impressions in `directory`."""
    table = read_optional_table(directory, IMPRESSIONS)
    columns = [*(f"{name}_users" for name in IMPRESSION_RANK_LIMITS), "users"]
    users_by_best_rank = np.diff([table[name].to_numpy() for name in columns], axis=0, prepend=0)
    examinations = np.array(_EXAMINATION_PROBABILITIES) @ users_by_best_rank
    clicks = table["taken_users"].to_numpy()
    expected_clicks = examinations * clicks.sum() / max(examinations.sum(), 1)
    log_ratios = np.log((clicks + _PRIOR_CLICKS) / (expected_clicks + _PRIOR_CLICKS))
    rows = table.select(["query", "suggestion"]).append_column("log_ratio", pa.array(log_ratios))
    write_mmap_table(sort_by_first_column(rows), directory, _TABLE)


class ClickThrough:
    """Maps a query of the release in `directory` to the log ratios of its shown suggestions."""

    def __init__(self, directory: Path) -> None:
        index = SortedIndex(read_mmap_table(directory, _TABLE))
        self._read_ratios = cache_text(10_000)(index.read_mapping)

    def __getitem__(self, query: str) -> Mapping[str, float]:
        return self._read_ratios(query)
