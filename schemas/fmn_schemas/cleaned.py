"""The table of cleaned log rows, and the ingestion manifest that makes runs incremental."""

from datetime import date, datetime

import pyarrow as pa
from pydantic import BaseModel, Field

from fmn_schemas.sessions import RESULT, SHOWN_SUGGESTION
from fmn_schemas.table import FORMAT_VERSION, TIMESTAMP_TYPE, Column, Table

MANIFEST_FILE = "_ledger.json"
CLEANED_SUGGESTION = pa.struct([("key", pa.string()), *SHOWN_SUGGESTION])
"""A displayed suggestion, with its normalized query as `key`."""
ATTRIBUTE = pa.struct({"key": pa.string(), "value": pa.string()})
"""One entry of a user profile."""


def _declare_nullable(name: str, data_type: pa.DataType, description: str) -> Column:
    return Column(name, data_type, description, nullable=True)


CLEANED = Table(
    "cleaned",
    (
        Column("source", pa.int64(), "The id of one version of one log file."),
        Column("file", pa.string(), "The path or URI of the log file."),
        Column("block", pa.int64(), "The byte offset of the file split that holds the row."),
        Column("index", pa.int64(), "Increases with the line number within a block."),
        _declare_nullable("reason", pa.string(), "The rejection reason. Null for an accepted row."),
        _declare_nullable("dateless", pa.bool_(), "Whether the raw timestamp had no date."),
        _declare_nullable(
            "zoneless", pa.bool_(), "Whether it had no time zone and was parsed as UTC."
        ),
        _declare_nullable("private", pa.bool_(), "Whether the row's raw values are redacted."),
        _declare_nullable("account_id", pa.string(), "The id of the logged-in account."),
        _declare_nullable("anonymous_id", pa.string(), "The cookie or device id."),
        _declare_nullable("session_id", pa.string(), "The site's session id."),
        _declare_nullable("address", pa.string(), "The client's IP address."),
        _declare_nullable(
            "erasure_id", pa.string(), "An untrusted account id, used only for erasure."
        ),
        _declare_nullable("time", TIMESTAMP_TYPE, "The parsed timestamp, if it is valid."),
        _declare_nullable("written_time", pa.string(), "The raw timestamp of a rejected row."),
        _declare_nullable("text", pa.string(), "The query's display text."),
        _declare_nullable(
            "record", pa.string(), "The start of a malformed line, with its text masked."
        ),
        _declare_nullable("results", pa.list_(RESULT), "Results clicked or skipped."),
        _declare_nullable("rank", pa.int32(), "The rank of the result, in logs with one per row."),
        _declare_nullable("result_count", pa.int64(), "The number of search results."),
        _declare_nullable("converted", pa.bool_(), "Whether the search led to a conversion."),
        _declare_nullable("request_id", pa.string(), "The id of the suggestion request."),
        _declare_nullable("scope", pa.string(), "The storefront, locale or category."),
        _declare_nullable("query", pa.string(), "The normalized query."),
        _declare_nullable(
            "suggestions", pa.list_(CLEANED_SUGGESTION), "Suggestions clicked or ignored."
        ),
        _declare_nullable("profile", pa.list_(ATTRIBUTE), "Attributes of the user."),
    ),
)

# Logins whose rows were erased or have expired. Without them, a shared device's anonymous rows
# would join the next account that uses it.
PAST_LOGINS = Table(
    "past_logins",
    (
        Column("device_hash", pa.int64(), "A hash of the anonymous or session key."),
        Column("account_hash", pa.int64(), "A hash of the account id."),
        Column("time", TIMESTAMP_TYPE, "The time at which the account used the device."),
        _declare_nullable("erased_until", pa.float64(), "Epoch seconds of the account's erasure."),
    ),
)


class SourceFile(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The manifest entry of one version of a log file."""

    format_version: int = 1
    """The format version of its partition. Version 1 did not store this field."""
    location: str
    version: str
    """`FILE:PARSER`: fingerprints of its size and modification time, and of code and settings."""
    day: date | None
    """The `--day` with which it was ingested."""
    is_independent: bool = Field(alias="stands_alone")
    """False if parsing it depends on the log's other files."""
    number: int
    """The value of the `source` column in its rows."""
    batch: str
    rows: int
    first_time: datetime | None
    """The timestamp of its first row, which identifies the file after rows are appended."""
    last_time: datetime | None
    """The maximum timestamp of its rows."""

    @property
    def partition(self) -> str:
        """The directory of its rows, relative to the cleaned table."""
        return f"{self.batch}/part={self.number}"


class IngestionManifest(BaseModel):
    """The ingestion manifest. It is replaced atomically, and unlisted partitions are never read."""

    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    sources: list[SourceFile] = []
    erasures: str = ""
    """A fingerprint of the erasures that have been applied to the rows."""
    version_1_until: float | None = None
    """Epoch seconds of the first run after version 1. Earlier erasures may use its keys."""
    past_logins: str | None = None
    """The batch that holds the `PAST_LOGINS` table."""
