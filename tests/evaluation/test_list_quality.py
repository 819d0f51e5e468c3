"""Tests the list quality metrics. A list is a string: `.` is valid, and a letter is a defect."""

import math
import statistics

import pytest

from fmn.evaluation.list_quality import AuditOutcome, compare_audits, summarize_audit
from fmn_schemas.evaluation import Defect

DEFECTS = {".": None, "o": Defect.OFF_TOPIC, "f": Defect.FRAGMENT}


def build_outcomes(*lists):
    return [
        AuditOutcome(str(user), [DEFECTS[symbol] for symbol in symbols])
        for user, symbols in enumerate(lists)
    ]


def test_summarize_audit_counts_suggestions_and_lists():
    quality = summarize_audit(build_outcomes("...o", "..oof", "", "."))
    assert (quality.cases, quality.users, quality.suggestions) == (4, 4, 10)
    assert (quality.defect_rate, quality.valid_per_list, quality.coverage) == (0.4, 1.5, 0.25)
    assert quality.defects == dict.fromkeys(Defect, 0) | {"off_topic": 0.3, "fragment": 0.1}


def test_summarize_audit_handles_only_empty_lists():
    quality = summarize_audit(build_outcomes("", ""))
    assert (quality.defect_rate, quality.defect_rate_interval, quality.coverage) == (0, (0, 0), 0)


def test_defect_rate_interval_is_clustered_by_user():
    outcomes = build_outcomes(*["....", "oooo"] * 50)
    margin = 1.959964 * math.sqrt(0.25 / 99)
    for repetitions in (1, 9):
        interval = summarize_audit(outcomes * repetitions).defect_rate_interval
        assert interval == pytest.approx((0.5 - margin, 0.5 + margin))


def test_compare_audits_pairs_lists_by_request():
    comparison = compare_audits(
        build_outcomes("..oo", "oooo", "...o"), build_outcomes("...o", "oooo", "...."), 0.95
    )
    margin = 1.959964 * statistics.stdev([0.25, 0, 0.25]) / math.sqrt(3)
    assert comparison.defect_rate_interval == pytest.approx((1 / 6 - margin, 1 / 6 + margin))
    margin = 1.959964 * statistics.stdev([-1, 0, 0]) / math.sqrt(3)
    assert comparison.coverage_interval == pytest.approx((-1 / 3 - margin, -1 / 3 + margin))
