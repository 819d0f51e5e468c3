"""Determines when a day's log is ready, and which days an output directory lacks."""

import glob
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from fmn.storage import filesystem

QUIET_PERIOD = timedelta(minutes=10)
"""How long after its last write, and after the day's end, a file counts as complete."""

_ONE_DAY = timedelta(days=1)


def find_wait_reason(log: str, day: date, timezone: str, now: datetime) -> str | None:
    """Return why `log` is not ready at `now`, or None if it is.

    `log` is a path, a glob or a URI. It is ready once `day` has ended in `timezone`, each
    directory contains `_SUCCESS`, and each file has been unchanged for `QUIET_PERIOD`.
    """
    day_end = datetime.combine(day + _ONE_DAY, time(), ZoneInfo(timezone))
    if now < day_end:
        return f"{day} has not ended in {timezone} (input.timezone)"
    for path in map(filesystem.parse_path, glob.glob(log, recursive=True) or [log]):  # noqa: PTH207
        if not path.exists():
            return f"{path} does not exist"
        if path.is_dir():
            if not (path / "_SUCCESS").exists():
                return f"{path} has no _SUCCESS file"
        elif now < (
            ready_time := max(filesystem.get_file_info(path).mtime, day_end) + QUIET_PERIOD
        ):
            return (
                f"{path} may still be growing, and is ready at {ready_time:%F %T %z} if unchanged"
            )
    return None


def find_gaps(days: Collection[date]) -> list[tuple[date, date]]:
    """Return the first and last date of each run of dates that is missing between `days`."""
    return [
        (earlier + _ONE_DAY, later - _ONE_DAY)
        for earlier, later in pairwise(sorted(days))
        if later - earlier > _ONE_DAY
    ]


def describe_gaps(gaps: Collection[tuple[date, date]]) -> str:
    """Return a message that names `gaps`, as `find_gaps` returns them."""
    ranges = (str(first) if first == last else f"{first} to {last}" for first, last in gaps)
    return f"No log was added for {', '.join(ranges)}. Run each missing day with --day."
