"""Rejects a day's files that belong to another date, or that would replace unrelated rows.

Each voter has the same weight and bots have none, so no visitor can make a check fail.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import accumulate
from typing import Self
from zoneinfo import ZoneInfo

from pyspark.sql import Window
from pyspark.sql import functions as F

from fmn.errors import UserError
from fmn_pipelines.ingestion.statistics import IngestionStats

_BUCKET_SECONDS = 900  # divides every UTC offset
_TRIMMED_FRACTION = 0.02
# A site's day may be that of another zone, so up to this fraction of it may fall on the next date.
_MAX_OTHER_DATE_FRACTION = 2 / 3
_DAY = timedelta(days=1)
_REPLACEMENT_TOLERANCE = timedelta(hours=2)


@dataclass(frozen=True)
class TimeDistribution:
    """The distribution of accepted rows over time. Each voter's rows have a total weight of 1."""

    weights: dict[datetime, float]
    """By the start of each quarter of an hour, ascending, in `input.timezone`."""

    @classmethod
    def from_stats(cls, stats: IngestionStats) -> Self:
        """Compute the distribution of the accepted rows of `stats`."""
        epoch_seconds = F.unix_seconds("time")
        bucket = (epoch_seconds - epoch_seconds % _BUCKET_SECONDS).alias("bucket")
        counts = stats.lines.where(F.col("reason").isNull()).groupBy("voter", bucket).count()
        weight = F.col("count") / F.sum("count").over(Window.partitionBy("voter"))
        buckets = counts.withColumn("weight", weight).groupBy("bucket").sum("weight").collect()
        zone = ZoneInfo(stats.settings.input.timezone)
        return cls({datetime.fromtimestamp(start, zone): total for start, total in sorted(buckets)})

    def get_trimmed_span(self) -> tuple[datetime, datetime]:
        """Return the first and last time, ignoring 2% of the weight, or one voter, at each end."""
        total = sum(self.weights.values())
        trimmed_weight = max(_TRIMMED_FRACTION * total, 1.001 if round(total) >= 3 else 0)

        def find_bound(times: list[datetime]) -> datetime:
            cumulative_weights = accumulate(self.weights[time] for time in times)
            return next(
                time
                for time, weight in zip(times, cumulative_weights, strict=True)
                if weight > trimmed_weight
            )

        return find_bound(list(self.weights)), find_bound(list(reversed(self.weights)))


def check_date(day: date, distribution: TimeDistribution) -> None:
    """Raise `UserError` unless the rows of `distribution` belong to `day`."""
    weights: dict[date, float] = defaultdict(float)
    for time, weight in distribution.weights.items():
        weights[time.date()] += weight
    busiest_date = max(weights, key=weights.__getitem__)
    start, end = distribution.get_trimmed_span()
    # One day of any zone within 12 hours has its midpoint on its own date, wherever its peak is.
    likeliest_date = (start + (end - start) / 2).date() if end - start <= _DAY else day
    is_dominant = weights[busiest_date] > _MAX_OTHER_DATE_FRACTION * sum(weights.values())
    if likeliest_date == day and (day not in weights or is_dominant):
        likeliest_date = busiest_date
    if likeliest_date != day:
        raise UserError(
            f"--day is {day}, but these rows belong to {likeliest_date}: most are from "
            f"{start:%F %R} to {end:%F %R} in {start.tzinfo} (input.timezone)."
        )


def check_replacement_times(day: date, new: TimeDistribution, old: TimeDistribution) -> None:
    """Raise `UserError` if the `new` rows of `day` are of other times than its `old` rows."""
    if not old.weights:
        return
    (new_start, new_end), (old_start, old_end) = new.get_trimmed_span(), old.get_trimmed_span()
    combined_length = max(new_end, old_end) - min(new_start, old_start)
    if (
        combined_length
        > max(new_end - new_start, old_end - old_start, _DAY) + _REPLACEMENT_TOLERANCE
    ):
        raise UserError(
            f"These rows, from {new_start:%F %R} to {new_end:%F %R}, would replace rows of other "
            f"times that {day} has, from {old_start:%F %R} to {old_end:%F %R}. Check --day. If "
            "the stored rows have the wrong day, allow this with gate.max_fall=1, then add their "
            "files again."
        )


def check_replacement_volume(day: date | None, new: IngestionStats, old: IngestionStats) -> None:
    """Raise `UserError` if `new` has far fewer rows than `old`, which it replaces for `day`."""
    new_count, old_count = (sum(stats.count_capped_rows(F.lit(0)).values()) for stats in (new, old))
    if new_count < (1 - new.settings.gate.max_fall) * old_count:
        old_rows_description = f"that {day} has" if day else "that were given without a day"
        recommendation = (
            "Name all of that day's files" if day else "Give --day, name those files too"
        )
        raise UserError(
            f"These {new_count:,} rows would replace the {old_count:,} {old_rows_description}. "
            f"{recommendation}, or allow it with gate.max_fall=1."
        )
