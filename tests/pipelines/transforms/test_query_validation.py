"""Tests that columnar query validation equals validation of each text."""

import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fmn_pipelines.transforms import query_validation

WORDS = ["a", "union", "select", "waitfor", "delay", "order", "by", "or", "like", "at", "x" * 50]
NUMBERS = ["1", "212", "555", "0123", "13800138000"]
SPECIAL_TOKENS = ["", "A", "\n", "é"]
TOKENS = st.tuples(st.sampled_from(WORDS + NUMBERS + SPECIAL_TOKENS), st.sampled_from("    .'-"))
TEXTS = st.lists(TOKENS.map("".join), max_size=7).map(lambda tokens: "".join(tokens)[:-1])


@settings(max_examples=300)
@given(st.lists(TEXTS | st.text(), max_size=12))
@example(
    [
        "union select a from b",
        "a\n",
        "x" * 201,
        "jo@example.com",
        "a'order by 1",
        "a.b's-c",
        "1.5",
        "5'1",
    ]
)
def test_validate_queries_equals_validation_of_each_text(texts):
    columns = (
        column.to_pylist()
        for column in query_validation.validate_queries(pa.array(texts, pa.string()))
    )
    assert list(zip(*columns, strict=True)) == list(map(query_validation._validate_query, texts))
