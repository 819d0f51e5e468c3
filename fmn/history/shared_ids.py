"""Detects an id that many people share, such as a placeholder missing from `PLACEHOLDER_IDS`."""

from collections.abc import Collection, Iterable

from fmn.events.identity import IdSpace, get_id_space
from fmn.history.user_record import Header
from fmn.settings.ingestion import SessionSettings

_DAY_SECONDS = 86_400


def detect_shared_id(header: Header, new_times: Collection[float], limits: SessionSettings) -> bool:
    """Add `new_times` to `header.search_times`, and return whether the id exceeds `limits`.

    Distinct event times are counted, so neither a retry nor an import of a long period raises
    the rate.
    """
    times = sorted({*header.search_times, *new_times})
    if new_times:
        latest = max(new_times)
        header.search_times = [
            timestamp for timestamp in times if abs(timestamp - latest) < _DAY_SECONDS
        ]
    session_logins = {
        key: time for key, time in header.logins.items() if get_id_space(key) is IdSpace.SESSION
    }
    other_times = (time for key, time in header.logins.items() if key not in session_logins)
    return (
        _exceeds_rate(times, limits.max_per_minute, 60)
        or _exceeds_rate(times, limits.max_per_hour, 3600)
        or _exceeds_rate(times, limits.max_per_day, _DAY_SECONDS)
        or _exceeds_rate(other_times, limits.max_linked_ids_per_day, _DAY_SECONDS)
        or _exceeds_rate(session_logins.values(), limits.max_linked_ids, _DAY_SECONDS)
    )


def _exceeds_rate(timestamps: Iterable[float], max_count: int, window_seconds: float) -> bool:
    times = sorted(timestamps)
    windows = zip(times, times[max_count:], strict=False)
    return any(last - first < window_seconds for first, last in windows)
