"""Writes the files of `fmn export` and `fmn batch`."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from fmn.console import create_progress_bar
from fmn.export.batch import BatchInput, answer_batch
from fmn.export.opensearch import BulkWriter
from fmn.export.suggestions import SuggestionExporter
from fmn.export.table_files import TABLE_WRITERS, select_format, write_tables
from fmn.suggest.suggester import Suggester
from fmn_schemas.export import BATCH, EXPORT

logger = logging.getLogger(__name__)

_BATCH_FORMATS = {f".{name}": name for name in TABLE_WRITERS}
_EXPORT_FORMATS = _BATCH_FORMATS | dict.fromkeys((".ndjson", ".json"), "opensearch")


def write_export(
    suggester: Suggester,
    path: Path,
    file_format: str | None = None,
    scopes: Sequence[str | None] | None = None,
    at: datetime | None = None,
    index_name: str = "suggestions",
) -> int:
    """Write what `suggester` may show at the time `at` to `path`, and return the row count.

    `file_format` defaults to that of the suffix, and `scopes` to the whole site, as None, and
    every scope. OpenSearch's documents are for the index `index_name`.
    """
    file_format = select_format(path, file_format, _EXPORT_FORMATS)
    scopes = [None, *suggester.list_scopes()] if scopes is None else scopes
    bulk_writer = BulkWriter(index_name, len(scopes) > 1, suggester.artifacts.segmenter)
    writer = TABLE_WRITERS.get(file_format, bulk_writer.write_documents)
    with create_progress_bar() as bar:
        tracked_scopes = bar.track(scopes, description="  exporting")
        tables = map(SuggestionExporter(suggester, at).export_scope, tracked_scopes)
        row_count = write_tables(tables, EXPORT.arrow_schema, path, writer)
    logger.info(f"{row_count:,} suggestions in {path}")
    if file_format not in TABLE_WRITERS:
        logger.info("create the index with %s", bulk_writer.write_mapping(path))
    return row_count


def write_batch(
    suggester: Suggester,
    inputs: Sequence[BatchInput],
    path: Path,
    file_format: str | None = None,
    k: int = 10,
    complete: bool = False,
    at: datetime | None = None,
) -> int:
    """Write the lists of `answer_batch` to `path` in `file_format`, and return the row count."""
    writer = TABLE_WRITERS[select_format(path, file_format, _BATCH_FORMATS)]
    tables = answer_batch(suggester, inputs, k, complete, at)
    row_count = write_tables(tables, BATCH.arrow_schema, path, writer)
    logger.info(f"{row_count:,} suggestions for {len(inputs):,} queries in {path}")
    return row_count
