"""Counts the distinct voters of each n-gram: the data of the query language model."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fmn.text import Segmenter
from fmn.text.phrases import BREAK, split_tokens
from fmn.typing import BoolArray
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.spark.arrow_ops import combine_chunks, map_distinct
from fmn_pipelines.transforms.user_counts import (
    count_votes,
    explode_lists,
)
from fmn_schemas.candidates import MAX_PHRASE_TOKENS, PHRASES
from fmn_schemas.sessions import LogSummary

PHRASE_COLUMNS = ("time", "text")


def count_phrases(searches: ArrowChunks, segmenter: Segmenter, summary: LogSummary) -> DataFrame:
    """Count the voters of each n-gram in `searches`, and those who started or ended with it."""
    return count_votes(
        searches, ["phrase"], partial(extract_phrases, segmenter), summary, ["start", "end"]
    ).to_dataframe(PHRASES.arrow_schema)


def extract_phrases(segmenter: Segmenter, rows: pa.Table) -> pa.Table:
    """Return each `phrase` that `segmenter` finds in the texts of `rows`, with its `row`."""
    occurrences = explode_lists(rows, "time", token=_split_texts(rows["text"], segmenter))
    tokens = combine_chunks(occurrences["token"])  # [N]
    is_word = np.asarray(pc.not_equal(tokens, BREAK))
    row_indices = np.asarray(occurrences["row"])
    is_joined = (row_indices[:-1] == row_indices[1:]) & is_word[:-1] & is_word[1:]  # [N - 1]
    is_start: BoolArray = np.append(True, ~is_joined)
    is_end: BoolArray = np.append(~is_joined, True)
    first_indices, phrases, tables = np.flatnonzero(is_word), tokens.filter(is_word), []
    for length in range(1, MAX_PHRASE_TOKENS + 1):
        ends = is_end[first_indices + length - 1]
        columns = {
            name: occurrences[name].take(first_indices)
            for name in ("voter", "weight", "time", "row")
        }
        tables.append(
            pa.table(columns | {"phrase": phrases, "start": is_start[first_indices], "end": ends})
        )
        first_indices = first_indices[~ends]
        phrases = pc.binary_join_element_wise(
            phrases.filter(~ends), tokens.take(first_indices + length), " "
        )
    return pa.concat_tables(tables)


def _split_texts(texts: pa.ChunkedArray, segmenter: Segmenter) -> pa.ListArray:
    """Apply `split_tokens` to `texts`. Only those that are not plain ASCII reach Python."""
    texts = combine_chunks(texts)
    is_plain = pc.match_substring_regex(texts, "^[A-Za-z0-9 ]+$")
    plain_tokens = pc.split_pattern(pc.ascii_lower(texts), " ")
    other_tokens = map_distinct(
        lambda display_text: split_tokens(display_text, segmenter),
        pc.if_else(is_plain, "", texts),
        plain_tokens.type,
    )
    return pc.if_else(is_plain, plain_tokens, other_tokens)
