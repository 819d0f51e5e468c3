"""The table of rejected log rows, with their rejection reasons."""

import pyarrow as pa

from fmn_schemas.table import Column, Rule, Table

REJECTED = Table(
    "rejected",
    (
        Column("file", pa.string(), "The log file that contains the row."),
        Column("line", pa.int64(), "The 1-based line or row number in that file.", minimum=1),
        Column("reason", pa.string(), "The rejection reason."),
        Column("user", pa.string(), "The user key, unless it is an IP address.", nullable=True),
        Column("time", pa.string(), "The raw timestamp.", nullable=True),
        Column("query", pa.string(), "The raw query.", nullable=True),
        Column("record", pa.string(), "A malformed line, with its text masked.", nullable=True),
    ),
    rules=(
        Rule(
            "personal data is not copied",
            "reason != 'personal data' OR coalesce(user, time, query, record) IS NULL",
        ),
    ),
    may_be_empty=True,
)
