"""Tests the redaction of personal data in fields."""

import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from fmn.safety.pii import has_personal_data_in_field
from fmn_pipelines.transforms import redaction

FRAGMENTS = [
    "jo",
    "@",
    "＠",
    "%40",
    "%2540",
    "&#64",
    "&commat;",
    " [at] ",
    "example.com",
    "4111",
    "1111",
    "１３８",
    "0013",
    "8000",
]
VALUES = st.lists(st.sampled_from([*FRAGMENTS, " ", "+", "_", "\n", "/"]), max_size=8).map("".join)


@given(st.lists(st.none() | VALUES | st.text()))
@example(
    [
        "/u?mail=jo%40example.com",
        "１３８００１３８０００",
        "4111+1111+1111+1111",
        "jo [at] example.com",
    ]
)
def test_redact_values_agrees_with_has_personal_data_in_field(values):
    expected = [None if value and has_personal_data_in_field(value) else value for value in values]
    assert redaction.redact_values(pa.array(values, pa.string())).to_pylist() == expected


def test_redact_values_checks_only_suspect_values_in_python(monkeypatch):
    checked_values = []
    monkeypatch.setattr(redaction, "has_personal_data_in_field", checked_values.append)
    redaction.redact_values(pa.array(["Apple pie", "苹果 15", "/p/123", "a@b", "a@b"]))
    assert checked_values == ["a@b"]
