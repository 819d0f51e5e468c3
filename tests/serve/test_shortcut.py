"""The lists' own parsing of a query string."""

from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import QueryParams

from fmn.serve.schemas import CompleteRequest
from fmn.serve.shortcut import _parse_parameters

PARTS = [
    "prefix=",
    "&",
    "=",
    "+",
    "%",
    "%20",
    "%23",
    "%0A",
    "%E8%8B%B9",
    "%FF",
    "?",
    ";",
    "'",
    "\\",
    "a",
    "é",
]


@given(st.lists(st.sampled_from(PARTS), max_size=12))
def test_parameters_are_parsed_as_by_starlette(parts):
    query_string = "".join(["prefix=", *parts]).encode()
    parameters = _parse_parameters({"query_string": query_string}, CompleteRequest)
    assert parameters.prefix == QueryParams(query_string)["prefix"]
