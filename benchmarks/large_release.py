"""Builds an output directory whose release has a million candidates, for timing.

The network and the rankers are those of a real run. The pool holds a million distinct queries of a
large log, with no privacy threshold, and row counts stand in for user counts. So the lists are
meaningless, and such a release must never be served to users.
"""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from fmn import text
from fmn.publish.precomputation import precompute_values
from fmn.release.artifacts import write_artifacts
from fmn.release.loader import compute_checksums, open_release
from fmn.release.manifest import MANIFEST
from fmn.release.ranker_weights import RankerWeights
from fmn.settings import load_settings
from fmn.settings.publishing import IndexSettings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.features.declaration import RANKER_NAMES
from fmn_schemas.candidates import (
    CLICKS,
    LATEST,
    MAX_PHRASE_TOKENS,
    PHRASES,
    POOL,
    QUERY_TRANSITIONS,
    TREND_HALF_LIFE_DAYS,
    WORDS,
)
from fmn_schemas.table import Table

CANDIDATE_COUNT = 1_000_000
_MIN_USER_COUNT = 3


def build_large_release(
    output_directory: Path, large_log: Path, scratch_directory: Path
) -> OutputLayout:
    """Combine the model of `output_directory` with the queries of `large_log`.

    The result is cached in `scratch_directory`, and its layout is returned.
    """
    layout, source_release = (
        OutputLayout(scratch_directory / "large"),
        open_release(OutputLayout(output_directory)),
    )
    if layout.current.exists() and layout.current.read_text() == source_release.name:
        return layout
    shutil.rmtree(layout.root, ignore_errors=True)
    shutil.copytree(source_release.output_directory.model, layout.model)
    _write_counts(large_log, layout)
    (path := layout.releases / source_release.name).mkdir(parents=True)
    index = write_artifacts(layout, LATEST, IndexSettings(), path)
    for name in RANKER_NAMES:
        RankerWeights.read(source_release.path, name).write(path, name)
    manifest = source_release.manifest
    precompute_values(layout, load_settings(base=manifest.settings), manifest.log, path)
    manifest = manifest.model_copy(update={"index": index, "checksums": compute_checksums(path)})
    (path / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
    layout.current.write_text(source_release.name)
    return layout


def _write_counts(large_log: Path, layout: OutputLayout) -> None:
    raw_queries = csv.read_csv(
        large_log,
        parse_options=csv.ParseOptions(delimiter="\t", quote_char=False),
        convert_options=csv.ConvertOptions(include_columns=["Query"]),
    )["Query"]
    encoded_queries = raw_queries.combine_chunks().dictionary_encode()
    normalized_queries = pa.array(
        map(text.normalize_query, encoded_queries.dictionary.to_pylist())
    ).take(encoded_queries.indices)
    normalized_queries = normalized_queries.filter(pc.not_equal(normalized_queries, ""))
    query_counts = _count_pool_queries(normalized_queries)
    query_words = list(map(text.Segmenter().split_words, query_counts))
    counts = dict.fromkeys(["users", *TREND_HALF_LIFE_DAYS], tuple(query_counts.values()))
    _write_table(
        layout, POOL, query=list(query_counts), text=list(query_counts), words=query_words, **counts
    )

    transitions = pa.table({"query": normalized_queries[:-1], "follower": normalized_queries[1:]})
    transitions = transitions.filter(pc.field("query") != pc.field("follower"))
    transitions = transitions.group_by(transitions.column_names).aggregate([([], "count_all")])
    query, next_query, user_counts = transitions.filter(
        pc.field("count_all") >= _MIN_USER_COUNT
    ).columns
    _write_table(layout, QUERY_TRANSITIONS, query=query, follower=next_query, users=user_counts)

    words = Counter(word for query in query_words for word in query)
    _write_table(layout, WORDS, word=list(words), users=list(words.values()))
    phrases = Counter(
        (" ".join(query[start:end]), start == 0, end == len(query))
        for query in query_words
        for start in range(len(query))
        for end in range(start + 1, min(start + MAX_PHRASE_TOKENS, len(query)) + 1)
    )
    phrase, is_start, is_end = zip(*phrases, strict=True)
    users = np.fromiter(phrases.values(), np.int64)
    rows = pa.table(
        {
            "phrase": phrase,
            "users": users,
            "start_users": users * is_start,
            "end_users": users * is_end,
        }
    )
    names = rows.column_names
    rows = (
        rows.group_by("phrase")
        .aggregate([(name, "sum") for name in names[1:]])
        .rename_columns(names)
    )
    rows = rows.filter(pc.field("users") >= _MIN_USER_COUNT)
    _write_table(layout, PHRASES, **dict(zip(names, rows.columns, strict=True)))
    _write_table(layout, CLICKS, **{name: [] for name in CLICKS.names})


def _count_pool_queries(normalized_queries: pa.Array) -> dict[str, int]:
    """Count `CANDIDATE_COUNT` queries, padded if needed with queries minus their first word."""
    queries, counts = (column.to_pylist() for column in normalized_queries.value_counts().flatten())
    query_counts = dict(zip(queries[:CANDIDATE_COUNT], counts, strict=False))
    for query in queries:
        if len(query_counts) < CANDIDATE_COUNT and (suffix := query.partition(" ")[2]):
            query_counts.setdefault(suffix, 1)
    return query_counts


def _write_table(layout: OutputLayout, table: Table, **columns: object) -> None:
    """Write `table` from `columns`, and fill its other columns with zeros."""
    rows = pa.table(columns)
    for name in set(table.arrow_schema.names) - set(columns):
        default_column = pa.repeat(LATEST if name == "snapshot" else 0, len(rows))
        rows = rows.append_column(name, default_column)
    (path := layout.candidates / table.name).mkdir(parents=True)
    pq.write_table(
        rows.select(table.arrow_schema.names).cast(table.arrow_schema), path / "rows.parquet"
    )
