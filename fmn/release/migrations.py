"""Converts the rankers, tables and vocabulary of an older release to the present format.

A release is immutable, so rankers are converted in memory, and the rest in a copy. Stored names are
spelled out here, since this module must describe the old formats whatever the declarations become.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn.model.metadata import CARD_FILE, ModelCard
from fmn.text import Segmenter, normalize_display_text, normalize_query

type Tables = dict[str, pa.Table]
"""A snapshot's candidate tables, by name."""

_RETIRED_NAMES = """
    pointer repeated_by_others leaders query_followers query_users own_minutes own_months
    own_mid_session own_in_session own_follows_later own_leads own_follows_previous
    own_same_sessions own_returns own_daily own_weekly own_sessions_ago own_overdue own_share
    own_follow_share own_same_click repeating_lately session_size query_count query_clicks
    kept_words kept_rarity kept_keep_odds kept_add_odds kept_added kept_session kept_previous
    kept_liked dropped_words dropped_rarity dropped_add_odds dropped_added
    dropped_session dropped_previous dropped_own dropped_liked new_words new_keep_odds new_added
    new_session new_previous overlap only_adds is_head is_tail extends_end extends_start
    spelled_alike spelled_like_previous word_count query_words starts_well ends_well own_start
    own_end seams seam_votes seam_cohesion own_seams own_cuts own_edit cuts cut_cohesion
    new_own kept_own
"""
RETIRED_FEATURES = frozenset(_RETIRED_NAMES.split())
"""Features that stored rankers may name, but that are no longer computed. They are dropped from
such a ranker. Any other unknown name is an error."""

_UNSTORED_BASE_WEIGHTS = {
    "empty_prefix": {"own": 5.0, "own_weeks": 1.0, "own_hour": 1.0, "trend_slow": 1.0},
    "related": {
        **{"own": 2.0, "own_weeks": 1.0, "own_follows": 1.0, "followers": 1.0, "new_session": 1.0},
        **{"trend_slow": 0.25, "seam_votes": 0.25, "overlap": 1.0, "only_drops": 1.0},
        **{"is_head": 1.0, "new_words": -1.0, "new_liked": 2.0, "ignored": -0.5, "network": 0.1},
    },
    "completion": {
        **{"own": 5.0, "own_weeks": 1.2, "own_hour": 0.5, "in_pool": 1.0, "trend_fast": 0.3},
        **{"trend_slow": 0.7, "followers": 0.5, "overlap": 2.0, "only_drops": 1.0},
    },
}


def migrate_ranker(arrays: Mapping[str, np.ndarray], task: str) -> Mapping[str, np.ndarray]:
    """Return the `arrays` of the ranker of `task` in the present format.

    Version 1 stored only the residual, and no file at all where none was learned. Versions 1 and 2
    have no null score, and no ranker for the empty prefix.
    """
    if "base_weights" not in arrays:
        base_weights = _UNSTORED_BASE_WEIGHTS[task]
        names = arrays.get("names", np.array(list(base_weights)))
        aligned_weights = np.array([base_weights.get(name, 0.0) for name in names], np.float32)
        arrays = {**arrays, "names": names, "base_weights": aligned_weights}
    return {"null_score": np.array(-np.inf), **arrays}


def migrate_tables(directory: Path) -> None:
    """Convert the Parquet tables and the model card in `directory`, in place, to version 3.

    Keys are normalized again, and rows whose keys become equal are merged. Their counts are summed,
    so a user who typed both counts twice, but each row has passed the privacy threshold by itself.
    Repeating the call changes nothing.
    """
    card = ModelCard.read(directory)
    card.words = _migrate_vocabulary(card.words)
    (directory / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
    tables = {}
    for file in sorted(directory.glob("*.parquet")):
        tables[file.stem] = pq.read_table(file)
        file.unlink()
    for migrate in _TABLE_MIGRATIONS:
        migrate(tables, Segmenter(card.dictionary))
    for name, table in tables.items():
        pq.write_table(table, directory / f"{name}.parquet", compression="zstd")


def _migrate_vocabulary(words: Sequence[str]) -> list[str]:
    """Normalize `words`, keeping their ids. Of words that become equal, one keeps its embedding."""
    migrated_words, used_words = [], set(words)
    for word_id, word in enumerate(words, 1):
        if " " not in word and (normalized := normalize_query(word)) != word:
            # An entry with a space marks an unused id.
            word = f" {word_id}" if not normalized or normalized in used_words else normalized
            used_words.add(word)
        migrated_words.append(word)
    return migrated_words


def _migrate_queries(tables: Tables, segmenter: Segmenter) -> None:
    """Rekey `pool` and `followers`. Old keys lack apostrophes, so new ones derive from the text."""
    pool = tables["pool"].sort_by([("users", "descending"), ("query", "ascending")])
    new_keys = dict(
        zip(pool["query"].to_pylist(), map(normalize_query, pool["text"].to_pylist()), strict=True)
    )
    pool = pool.select([name for name in pool.column_names if name != "pinyin"])
    pool = _merge_rows(pool, ["query"], new_keys.__getitem__)
    columns = {
        "text": list(map(normalize_display_text, pool["text"].to_pylist())),
        "words": list(map(segmenter.split_words, pool["query"].to_pylist())),
    }
    tables["pool"] = pa.table(
        {name: columns.get(name, pool[name]) for name in pool.column_names}, pool.schema
    )
    followers = _merge_rows(tables["followers"], ["query", "follower"], new_keys.get)
    tables["followers"] = followers.filter(pc.field("query") != pc.field("follower"))


def _migrate_words(tables: Tables, segmenter: Segmenter) -> None:
    """Rekey `words`, and add the pool's words that used to be split, such as `mens` and `3/4`."""
    words, pool = _merge_rows(tables["words"], ["word"], normalize_query), tables["pool"]
    occurrences = pa.table(
        {
            "word": pc.list_flatten(pool["words"]),
            "users": pool["users"].take(pc.list_parent_indices(pool["words"])),
        }
    )
    new_words = (
        occurrences.filter(pc.invert(pc.is_in(occurrences["word"], words["word"])))
        .group_by("word", use_threads=False)
        .aggregate([("users", "max")])
    )
    rows = [
        dict.fromkeys(words.column_names, 0) | {"word": row["word"], "users": row["users_max"]}
        for row in new_words.to_pylist()
    ]
    tables["words"] = pa.concat_tables([words, pa.Table.from_pylist(rows, words.schema)])


def _migrate_word_pairs(tables: Tables, segmenter: Segmenter) -> None:
    """Replace `word_pairs`, in which ^ and $ are the start and the end of a query, by `phrases`.

    How often a pair starts or ends a query was not stored, and is estimated from its outer words.
    """
    if "word_pairs" not in tables:
        return
    pairs = _merge_rows(
        tables.pop("word_pairs"),
        ["left", "right"],
        lambda word: word if word in ("^", "$") else normalize_query(word),
    )
    pair_users = {(row["left"], row["right"]): row["users"] for row in pairs.to_pylist()}
    word_users = {row["word"]: row["users"] for row in tables["words"].to_pylist()}
    phrase_users = {(word,): users for word, users in word_users.items()} | {
        pair: users for pair, users in pair_users.items() if word_users.keys() >= set(pair)
    }
    rows = [
        {
            "phrase": " ".join(words),
            "users": users,
            "start_users": round(users * pair_users.get(("^", words[0]), 1) / word_users[words[0]]),
            "end_users": round(users * pair_users.get((words[-1], "$"), 1) / word_users[words[-1]]),
        }
        for words, users in phrase_users.items()
    ]
    tables["phrases"] = pa.Table.from_pylist(rows)


def _add_click_table(tables: Tables, segmenter: Segmenter) -> None:
    """Add an empty `clicks`."""
    columns = dict.fromkeys(("query", "result"), pa.string())
    columns |= dict.fromkeys(("users", "result_users"), pa.int64())
    tables.setdefault("clicks", pa.schema(columns).empty_table())


# Each step may replace, add or remove tables, and sees the result of the previous steps.
_TABLE_MIGRATIONS = (_migrate_queries, _migrate_words, _migrate_word_pairs, _add_click_table)


def _merge_rows(
    table: pa.Table, keys: Sequence[str], convert_key: Callable[[str], str | None]
) -> pa.Table:
    """Apply `convert_key` to the `keys` of `table`, and merge rows whose keys become equal.

    Numbers are summed, and other values are the first row's. Rows with an empty key are dropped.
    """
    columns = {name: table[name] for name in table.column_names}
    for key in keys:
        columns[key] = pa.array(map(convert_key, table[key].to_pylist()), table[key].type)
    counts = [
        field.name
        for field in table.schema
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    ]
    rows = pa.table(columns | {"row": np.arange(len(table))})
    for key in keys:
        rows = rows.filter(pc.field(key) != "")
    groups = rows.group_by(keys, use_threads=False).aggregate(
        [("row", "min"), *((name, "sum") for name in counts)]
    )
    columns = {name: column.take(groups["row_min"]) for name, column in columns.items()}
    return pa.table(columns | {name: groups[f"{name}_sum"] for name in counts}, table.schema)
