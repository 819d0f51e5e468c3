"""The network's training examples: a context, a positive query and negative queries."""

import pyarrow as pa

from fmn_schemas.table import TIMESTAMP_TYPE, Column, Rule, Table

TRAIN, VALIDATION, TEST = "train", "validation", "test"
TRIPLE_SETTINGS = "_settings.json"

SLOT = pa.struct(
    [
        ("query", pa.string()),
        ("action", pa.string()),
        ("kind", pa.int8()),
        ("signal", pa.float32()),
        ("age_s", pa.float32()),
    ]
)
"""One memory slot of the network: a profile attribute or an earlier feedback item."""

TRIPLES = Table(
    "triples",
    (
        Column(
            "split", pa.string(), "The time-based data split.", one_of=(TRAIN, VALIDATION, TEST)
        ),
        Column("user", pa.string(), "The user key."),
        Column("time", TIMESTAMP_TYPE, "The timestamp of the current query."),
        Column("query", pa.string(), "The current query."),
        Column("memory", pa.list_(SLOT), "The profile, then earlier feedback, oldest first."),
        Column(
            "positive",
            pa.string(),
            "The clicked suggestion, the next query, or a co-clicked query.",
        ),
        Column("random_negatives", pa.list_(pa.string()), "Queries sampled from the pool."),
        Column("hard_negatives", pa.list_(pa.string()), "Queries similar to the positive."),
    ),
    rules=(
        Rule("the positive differs from the query", "positive != query"),
        Rule(
            "no negative is the positive",
            "NOT array_contains(concat(random_negatives, hard_negatives), positive)",
        ),
        Rule("memory holds nothing from the future", "nvl(array_min(memory.age_s), 0) >= 0"),
    ),
)
