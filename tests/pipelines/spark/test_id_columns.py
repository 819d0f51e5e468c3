"""Tests id normalisation, client networks and the privacy threshold."""

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from fmn.events.addresses import get_client_network
from fmn.events.identity import PLACEHOLDER_IDS, IdSpace, build_user_key, normalize_id
from fmn.safety.threshold import PrivacyThreshold
from fmn_pipelines.spark.id_columns import build_key_column, normalize_id_column


def test_id_columns_agree_with_the_service(spark):
    values = [*PLACEHOLDER_IDS, "1042", "007", "-5", "1.5", "1.00", "a1", "用户", "x" * 40, "0.0"]
    formats = ["{}", "{}.0", " {} ", "\u2003{}\u3000", "{}x"]
    raw_ids = [
        template.format(case)
        for value in values
        for case in (value, value.upper())
        for template in formats
    ]
    rows = spark.createDataFrame(pa.table({"raw_id": [*raw_ids, None]}))
    rows = rows.withColumn("id", normalize_id_column(F.col("raw_id")))
    keys = [build_key_column(space, F.col("id")) for space in IdSpace]
    for raw_id, *actual_keys in rows.select("raw_id", *keys).collect():
        identifier = normalize_id(raw_id)
        assert actual_keys == [
            identifier and build_user_key(space, identifier) for space in IdSpace
        ]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("192.0.2.9", "192.0.2.9"),
        ("192.0.2.9:50123", "192.0.2.9"),
        ("::ffff:192.0.2.9", "192.0.2.9"),
        ("2001:db8::1:2", "2001:db8::/64"),
        ("[2001:db8::7]:443", "2001:db8::/64"),
        ("a-hashed-address", "a-hashed-address"),
        *((address, None) for address in ("10.1.2.3", "172.31.0.1", "127.0.0.1", "::1", "fd00::1")),
    ],
)
def test_get_client_network_normalizes_public_and_ignores_internal_addresses(address, expected):
    assert get_client_network(address) == expected


def passes_threshold(min_users, *counts_by_strength):
    threshold = PrivacyThreshold(min_users)
    weights = (
        weight * count for weight, count in zip(threshold.weights, counts_by_strength, strict=True)
    )
    return sum(weights) >= threshold.min_weight


def test_threshold_default_needs_three_accounts_or_five_weak_ids_or_a_mix():
    weak_counts = [
        next(weak for weak in range(9) if passes_threshold(3, 99, weak, accounts))
        for accounts in range(4)
    ]
    assert weak_counts == [5, 4, 2, 0]


def test_threshold_of_one_shares_everything_and_raising_it_never_loosens():
    assert all(passes_threshold(1, *counts) for counts in [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
    for counts in ((1, weak, accounts) for weak in range(20) for accounts in range(12)):
        outcomes = [passes_threshold(min_users, *counts) for min_users in range(1, 12)]
        assert outcomes == sorted(outcomes, reverse=True)
