"""Counts the accepted and rejected rows of a cleaned log, and validates those counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from fmn.events.identity import IdSpace, build_user_key
from fmn.safety.query_validation import FUTURE_TIME
from fmn.settings import Settings
from fmn_pipelines import rejection_reasons
from fmn_pipelines.spark.arrow_batches import ArrowChunks
from fmn_pipelines.transforms.bots import broadcast_users, detect_bots
from fmn_pipelines.transforms.row_masking import blank_rows_before
from fmn_pipelines.transforms.sessions import split_sessions
from fmn_pipelines.transforms.users import resolve_users
from fmn_schemas.sessions import ACCOUNT_VOTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_COUNTED_ROWS_PER_VOTER = 50


@dataclass(frozen=True)
class IngestionStats:
    """The resolved lines of a log, and their counts."""

    settings: Settings
    lines: DataFrame
    """Every line, with the columns of `resolve_users`, and a `reason` unless it is accepted."""
    group_counts: Sequence[Row]
    """Counts for each file, block and reason."""
    user_count: int

    @property
    def accepted_count(self) -> int:
        """The number of rows without a rejection reason."""
        return sum(group.rows for group in self.group_counts if group.reason is None)

    @property
    def rejected_counts(self) -> dict[str, int]:
        """The number of rows by rejection reason, most frequent first."""
        counts: Counter[str] = Counter()
        for group in self.group_counts:
            if group.reason not in (None, rejection_reasons.NOT_DATA):
                counts[group.reason] += group.rows
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    @property
    def row_count(self) -> int:
        """The number of data rows, accepted or rejected."""
        return self.accepted_count + sum(self.rejected_counts.values())

    @property
    def unreadable_count(self) -> int:
        """The number of rows whose rejection reason indicates a parsing error."""
        return sum(self.rejected_counts.get(reason, 0) for reason in rejection_reasons.UNREADABLE)

    @property
    def time_span(self) -> tuple[datetime, datetime] | None:
        """The first and last time of a search, or None if no row has one."""
        search_groups = (
            group for group in self.group_counts if group.reason != rejection_reasons.NOT_A_SEARCH
        )
        times = [
            value
            for group in search_groups
            for value in (group.first, group.last)
            if value is not None
        ]
        timestamps = [_EPOCH + timedelta(microseconds=value) for value in times]
        return (min(timestamps), max(timestamps)) if timestamps else None

    def count_accepted_rows(self, flag: str) -> int:
        """Count the accepted rows with `flag`: `no_account`, `dateless` or `on_the_minute`."""
        return sum(group[flag] for group in self.group_counts if group.reason is None)

    def count_capped_rows(self, group: Column) -> dict[Any, int]:
        """Count the accepted rows by `group`, capped per voter so that none dominates."""
        accepted_rows = self.lines.where(F.col("reason").isNull())
        counts = accepted_rows.groupBy(group.alias("group"), "voter").count()
        capped_count = F.least("count", F.lit(_MAX_COUNTED_ROWS_PER_VOTER))
        return {
            row[0]: row[1] for row in counts.groupBy("group").agg(F.sum(capped_count)).collect()
        }

    def build_sessions(self) -> ArrowChunks:
        """Split the accepted rows into the searches and sessions of the sessions table."""
        accepted_rows = self.lines.where(F.col("reason").isNull())
        has_coarse_times = 2 * self.count_accepted_rows("on_the_minute") > self.accepted_count
        return split_sessions(
            accepted_rows, self.settings.sessions.gap_minutes, in_file_order=has_coarse_times
        )

    def build_rejected_table(self) -> DataFrame:
        """Return the rejected table. Line numbers continue from the file's earlier blocks."""
        blocks: dict[tuple[int, int], list[Row]] = {}
        for group in self.group_counts:
            blocks.setdefault((group.source, group.block), []).append(group)
        preceding_line_counts: Counter[int] = Counter()
        offsets = []
        for (source, block), block_counts in sorted(blocks.items()):
            offset = preceding_line_counts[source] + 1 - min(group.start for group in block_counts)
            offsets.append({"source": source, "block": block, "offset": offset})
            preceding_line_counts[source] += sum(group.rows for group in block_counts)
        line_offsets = self.lines.sparkSession.createDataFrame(pa.Table.from_pylist(offsets))
        rejected_lines = self.lines.where(
            ~F.col("reason").isin(rejection_reasons.NOT_DATA, rejection_reasons.ERASED)
        )
        is_displayable = ~F.col("private")
        is_address = F.col("user").startswith(build_user_key(IdSpace.ADDRESS, ""))
        return rejected_lines.join(F.broadcast(line_offsets), ["source", "block"], "inner").select(
            "file",
            (F.col("index") + F.col("offset")).alias("line"),
            "reason",
            F.when(is_displayable & ~is_address, F.col("user")).alias("user"),
            F.when(is_displayable, F.coalesce("written_time", F.col("time").cast("string"))).alias(
                "time"
            ),
            F.col("text").alias("query"),
            "record",
        )

    def find_validation_error(self) -> str | None:
        """Return why a run must reject this log, judging by its counts, or None."""
        limit = self.settings.input.max_unreadable
        if (
            self.unreadable_count > limit * self.row_count
            and self._compute_unreadable_fraction() > limit
        ):
            reason = next(
                reason for reason in self.rejected_counts if reason in rejection_reasons.UNREADABLE
            )
            first_row = (
                self.build_rejected_table()
                .where(F.col("reason") == reason)
                .sort("file", "line")
                .head()
            )
            assert first_row is not None
            return (
                f"{self.unreadable_count:,} of {self.row_count:,} rows are unreadable, which is "
                f"more than {limit:.0%} (input.max_unreadable). The most frequent cause is "
                f"'{reason}', first at "
                f"{format_rejected_row(first_row)}. See {rejection_reasons.UNREADABLE[reason]}."
            )
        if not self.row_count:
            return "The log is empty: it has no rows of data."
        if not self.accepted_count:
            counts = ", ".join(
                f"{reason}: {count:,}" for reason, count in self.rejected_counts.items()
            )
            return f"No row of the log can be kept ({counts}). See input.user and input.query."
        return None

    def _compute_unreadable_fraction(self) -> float:
        """Weight voters equally and ignore the worst, since a misread log affects all of them."""
        is_unreadable = F.col("reason").isin(*rejection_reasons.UNREADABLE)
        has_user, fraction = F.col("has_user"), F.col("unreadable") / F.col("rows")
        voters = self.lines.groupBy(F.col("user").isNotNull().alias("has_user"), "voter").agg(
            F.count_if(is_unreadable).alias("unreadable"), F.count("*").alias("rows")
        )
        unattributed_count, voter_count, total, max_fraction = voters.agg(
            F.sum(F.when(has_user, 0).otherwise(F.col("unreadable"))),
            F.count_if(has_user),
            F.sum(F.when(has_user, fraction).otherwise(0)),
            F.max(F.when(has_user, fraction).otherwise(0)),
        ).collect()[0]
        attributed = (total - max_fraction) / (voter_count - 1) if voter_count > 1 else total
        return float(unattributed_count / self.row_count + attributed)


def format_rejected_row(rejected_row: Row) -> str:
    """Format the location and invalid value of `rejected_row`, escaped for a terminal."""
    is_time_error = rejected_row.reason in (rejection_reasons.BAD_TIME, FUTURE_TIME)
    value = rejected_row.record or (rejected_row.time if is_time_error else rejected_row.query)
    return f"{rejected_row.file} line {rejected_row.line}" + (f": {value[:80]!r}" if value else "")


def compute_ingestion_stats(
    lines: DataFrame,
    settings: Settings,
    past_logins: DataFrame | None = None,
    start: datetime | None = None,
) -> IngestionStats:
    """Resolve the users of the cleaned `lines`, reject bots, and count the rows from `start` on.

    `past_logins` is as for `resolve_users`. Logins before `start` still decide what is linked.
    """
    lines = blank_rows_before(resolve_users(lines, settings.sessions, past_logins), start)
    user_count, bots = detect_bots(lines, settings.sessions)
    if bots:
        bot_reasons = broadcast_users(lines.sparkSession, bots).withColumn(
            "bot_reason", F.lit(rejection_reasons.BOT)
        )
        lines = lines.join(bot_reasons, "user", "left")
        lines = lines.withColumn("reason", F.coalesce("reason", "bot_reason"))
    microseconds = F.unix_micros("time")
    group_counts = lines.groupBy("source", "block", "reason").agg(
        F.count("*").alias("rows"),
        F.min("index").alias("start"),
        F.min(microseconds).alias("first"),
        F.max(microseconds).alias("last"),
        F.count_if(F.col("vote_strength") < ACCOUNT_VOTE).alias("no_account"),
        F.count_if("dateless").alias("dateless"),
        F.count_if(microseconds % 60_000_000 == 0).alias("on_the_minute"),
    )
    return IngestionStats(settings, lines, group_counts.collect(), user_count)
