"""Tests the linking of anonymous rows to accounts against a sequential reference."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from fmn.settings.ingestion import SessionSettings
from fmn_pipelines.transforms.users import resolve_users

ACCOUNT_SEQUENCES = st.lists(st.sampled_from([None, None, "alice", "bob"]), min_size=1, max_size=8)


def link_sequentially(accounts):
    """Return the account of each row of one device, given the `accounts` logged in on them."""
    linked, pending_indices, seen_accounts = list(accounts), [], set()
    for index, account in enumerate(accounts):
        if account is None:
            pending_indices.append(index)
            continue
        seen_accounts.add(account)
        for pending_index in pending_indices if len(seen_accounts) == 1 else ():
            linked[pending_index] = account
        pending_indices = []
    return linked


@settings(max_examples=2)
@given(st.lists(ACCOUNT_SEQUENCES, min_size=150, max_size=150, unique_by=tuple))
def test_resolve_users_links_like_a_sequential_reference(spark, devices):
    rows = [
        (number, second, account and f"{account}{number}", str(number))
        for number, accounts in enumerate(devices)
        for second, account in enumerate(accounts)
    ]
    lines = spark.createDataFrame(
        rows, "number int, second int, account_id string, anonymous_id string"
    )
    nulls = dict.fromkeys(["session_id", "address", "reason"], F.lit(None).cast("string"))
    lines = lines.withColumns({"time": F.timestamp_seconds("second"), **nulls})
    resolved = resolve_users(lines, SessionSettings()).select("number", "second", "user").collect()
    assert [row.user for row in sorted(resolved)] == [
        f"{account}{number}" if account else f"anonymous\x1f{number}"
        for number, accounts in enumerate(devices)
        for account in link_sequentially(accounts)
    ]
