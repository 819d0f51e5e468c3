"""Converts searches to training examples, each with a positive, negatives, a split and a memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fmn.events.feedback import FeedbackMemoryBuilder
from fmn.settings.training import TripleSettings
from fmn_pipelines.spark.arrow_ops import disable_gc, mark_run_starts, to_microseconds
from fmn_pipelines.transforms.co_clicks import CoClickSampler
from fmn_pipelines.transforms.labels import find_labels
from fmn_pipelines.transforms.memory_slots import build_memory_column, to_search_records
from fmn_pipelines.transforms.negatives import NegativeSampler
from fmn_schemas.sessions import LogSummary
from fmn_schemas.triples import TEST, TRAIN, TRIPLES, VALIDATION

SEARCH_COLUMNS = ("session", "time", "next_time", "query", "results", "suggestions", "profile")


@dataclass(frozen=True)
class TripleBuilder:
    """Builds examples as `settings` and `seed` specify, in the time splits of `summary`."""

    settings: TripleSettings
    summary: LogSummary
    memory_builder: FeedbackMemoryBuilder
    seed: int

    @disable_gc()
    def build_triples(
        self, rows: pa.Table, sampler: NegativeSampler, co_clicks: CoClickSampler
    ) -> pa.Table:
        """Return the examples in `rows`, which are all the searches of some users.

        `sampler` supplies the negatives, and `co_clicks` the positives of single-search sessions.
        Every search contributes to memory, even a non-example.
        """
        searches = to_search_records(rows)
        labels = find_labels(rows, searches, co_clicks, self.settings, self.seed)
        random_negatives, hard_negatives = sampler.sample_negatives(labels)
        examples = rows.select(["user", "time", "next_time", "query"]).take(labels.search_indices)
        # An example belongs to the split in which its positive was observed.
        label_times = pc.coalesce(examples["next_time"], examples["time"])
        split_indices = np.searchsorted(
            to_microseconds(pa.array([self.summary.validation_from, self.summary.test_from])),
            to_microseconds(label_times),
            "right",
        )
        is_user_start = mark_run_starts(rows["user"]).tolist()
        memory = build_memory_column(
            self.memory_builder, searches, is_user_start, labels.search_indices.tolist()
        )
        columns = {
            "split": pc.take((TRAIN, VALIDATION, TEST), split_indices),
            **{name: examples[name] for name in ("user", "time", "query")},
            "memory": memory,
            "positive": labels.positives,
            "random_negatives": random_negatives,
            "hard_negatives": hard_negatives,
        }
        memory_field = pa.field("memory", memory.type)
        schema = TRIPLES.arrow_schema.set(TRIPLES.names.index("memory"), memory_field)
        return pa.table(columns, schema)
