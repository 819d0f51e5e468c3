"""The tables that `fmn export` and `fmn batch` write."""

import pyarrow as pa

from fmn_schemas.table import Column, Table

_RANK = Column("rank", pa.int32(), "The position in its list, from 1.", minimum=1)
_SCOPE = Column("scope", pa.string(), "The scope. Null for the whole site.", nullable=True)
_TEXT = Column("text", pa.string(), "The suggestion, as it is displayed.")
_SOURCE = Column("source", pa.string(), "The source, as in a response of the service.")
_CATEGORY = Column("category", pa.string(), "Where it is most clicked.", nullable=True)

EXPORT = Table(
    "export",
    (
        _RANK,
        _SCOPE,
        _TEXT,
        Column("query", pa.string(), "The normalized query."),
        Column("score", pa.float64(), "Its share of the scope's popularity, after boosts."),
        Column(
            "users",
            pa.int64(),
            "Its user count in the release, if it is a query of the log.",
            nullable=True,
        ),
        _SOURCE,
        _CATEGORY,
        Column("synonyms", pa.list_(pa.string()), "Other inputs that a synonym rule leads to it."),
        Column("pinned_prefixes", pa.list_(pa.string()), "The prefixes for which it is pinned."),
    ),
)

BATCH = Table(
    "batch",
    (
        _RANK,
        _SCOPE,
        Column("query", pa.string(), "The input query or prefix, as it was given."),
        _TEXT,
        Column("score", pa.float64(), "The probability that it is the next search."),
        _SOURCE,
        _CATEGORY,
        Column("correction", pa.string(), "What the input probably meant.", nullable=True),
    ),
)
