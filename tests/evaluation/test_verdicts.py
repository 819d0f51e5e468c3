"""Tests which claims a result supports."""

import pytest

from fmn.evaluation.verdicts import Verdict, classify_result
from tests.support.evaluation_builder import build_task_result


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((0.01, 0.3), Verdict.AHEAD), ((0, 0.3), Verdict.UNCLEAR), ((-0.2, -0.1), Verdict.BEHIND)],
)
def test_classify_result_requires_interval_to_exclude_zero(interval, expected):
    assert classify_result(build_task_result(interval)) is expected


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"cases": 99}, Verdict.INSUFFICIENT),
        ({"users": 19}, Verdict.INSUFFICIENT),
        ({"recall": 9 / 200}, Verdict.INSUFFICIENT),
        ({"cases": 100, "users": 20, "recall": 0.1}, Verdict.AHEAD),
        ({"users": None}, Verdict.AHEAD),
    ],
)
def test_classify_result_requires_enough_cases_users_and_hits(sample, expected):
    assert classify_result(build_task_result(**sample)) is expected
