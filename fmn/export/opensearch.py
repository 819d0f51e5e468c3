"""Writes exported suggestions for the bulk API and the completion suggester of OpenSearch."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from fmn import text
from fmn.errors import UserError
from fmn.export.table_files import iter_rows, write_json_lines
from fmn.safety.query_validation import MAX_QUERY_LENGTH
from fmn.storage.atomic_write import replace_text
from fmn.suggest.candidates import PINNED
from fmn.text.pinyin import get_readings

WHOLE_SITE_CONTEXT = "_site"
_INDEX_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,254}")


@dataclass(frozen=True)
class BulkWriter:
    """Writes documents for the index `index_name`, whose pinyin comes from `segmenter`'s words.

    With `has_contexts`, the index holds several scopes, and each request must name one.
    """

    index_name: str
    has_contexts: bool
    segmenter: text.Segmenter

    def __post_init__(self) -> None:
        if not _INDEX_NAME.fullmatch(self.index_name):
            raise UserError(
                f"The index name {self.index_name!r} must have only lowercase letters, digits "
                "and . _ + -, and start with a letter or a digit."
            )

    def write_documents(self, tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
        """Write the bulk request for `tables`, one for each scope, to `path`. A `TableWriter`."""
        write_json_lines((line for table in tables for line in self._generate_lines(table)), path)

    def write_mapping(self, bulk_path: Path) -> Path:
        """Write the body that creates the index next to `bulk_path`, and return its path."""
        # The default analyzer drops digits, and so would not tell `ps4` from `ps5`.
        analyzer = {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]}
        field = {"type": "completion", "analyzer": "query", "max_input_length": MAX_QUERY_LENGTH}
        contexts = (
            {"contexts": [{"name": "scope", "type": "category"}]} if self.has_contexts else {}
        )
        properties = {
            name: {"type": "keyword"} for name in ("scope", "query", "source", "category")
        }
        body = {
            "settings": {"analysis": {"analyzer": {"query": analyzer}}},
            "mappings": {
                "properties": properties
                | {
                    "text": {"type": "text"},
                    "score": {"type": "float"},
                    "suggest": field | contexts,
                }
            },
        }
        replace_text(path := bulk_path.with_suffix(".mapping.json"), json.dumps(body, indent=2))
        return path

    def _generate_lines(self, table: pa.Table) -> Iterator[dict[str, Any]]:
        for row in iter_rows(table):
            key = f"{row['query'] or row['text']}\n{row['scope'] or ''}"
            document_id = hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
            yield {"index": {"_index": self.index_name, "_id": document_id}}
            yield self._build_document(row, len(table))

    def _build_document(self, row: dict[str, Any], row_count: int) -> dict[str, Any]:
        """Weights are integers, so they reverse the ranks among `row_count`. Pins get more."""
        synonyms, prefixes = row.pop("synonyms"), row.pop("pinned_prefixes")
        inputs, query = [row["text"], row["query"], *synonyms], row["query"]
        if text.has_chinese(query):
            words = self.segmenter.split_words(query)
            inputs.append("".join(r.common[0] for word in words for r in get_readings(word)))
        weight = row_count + 1 - row["rank"]
        # A pin stays first for as long as it completes what is typed after its prefix.
        is_completion = any(prefix and query.startswith(prefix) for prefix in prefixes)
        pinned_inputs = [*filter(None, prefixes), *([row["text"]] if is_completion else [])]
        if row["source"] == PINNED and "" not in prefixes:
            inputs = []
        context = {"contexts": {"scope": [row["scope"] or WHOLE_SITE_CONTEXT]}}
        entries = [
            {"input": list(dict.fromkeys(filter(None, texts))), "weight": entry_weight}
            | (context if self.has_contexts else {})
            for texts, entry_weight in ((inputs, weight), (pinned_inputs, row_count + weight))
            if texts
        ]
        return row | {"suggest": entries}
