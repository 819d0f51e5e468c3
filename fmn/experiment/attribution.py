"""Attributes clicks, dwell time and conversions to exposures, from the service's logs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.experiment.exposure import Exposure
from fmn.storage.jsonl import read_json_lines
from fmn.storage.output_layout import OutputLayout

# A landing search is the one that a click on a suggestion starts. It follows the exposure within
# the window, by the site's clock, which may be behind the service's.
_ATTRIBUTION_WINDOW_SECONDS = 1800
_CLOCK_SKEW_SECONDS = 5


class Outcome(NamedTuple):
    """An `exposure`, and the user's actions that are attributed to it."""

    exposure: Exposure
    clicked: bool
    dwell_seconds: float | None
    """The total dwell time on the results of the landing searches, if any was reported."""
    converted: bool


def read_exposures(output_directories: Sequence[OutputLayout]) -> Iterator[Exposure]:
    """Yield the exposures logged in `output_directories`, of all experiments."""
    return _read_records([directory.exposures for directory in output_directories], Exposure)


def attribute_outcomes(
    output_directories: Sequence[OutputLayout], experiment: str
) -> Iterator[Outcome]:
    """Yield the outcome of each exposure of `experiment` in `output_directories`.

    RAM use grows with the number of clicks, not of exposures.
    """
    log_directories = [output_directory.events for output_directory in output_directories]
    # (user key, request id) -> the normalized queries of the clicked suggestions
    clicks: dict[tuple[str, str | None], set[str]] = {}
    for event in _read_records(log_directories, Event):
        shown_lists = [(event.request_id, event.suggestions)]
        if event.completions:
            shown_lists.append((event.completions.request_id, event.completions.shown))
        for request_id, shown in shown_lists:
            if clicked := {item.identity for item in shown if item.clicked}:
                clicks.setdefault((_get_user_key(event), request_id), set()).update(clicked)
    clicked_pairs = {
        (user_key, query) for (user_key, _), queries in clicks.items() for query in queries
    }
    # (user key, normalized query) -> timestamp -> the search, merged with its updates
    landing_searches: dict[tuple[str, str], dict[float, Event]] = defaultdict(dict)
    for event in _read_records(log_directories, Event):
        if (_get_user_key(event), event.normalized_query) in clicked_pairs:
            searches = landing_searches[_get_user_key(event), event.normalized_query]
            existing = searches.get(event.timestamp)
            searches[event.timestamp] = existing.merge_updates(event) if existing else event

    for exposure in read_exposures(output_directories):
        if exposure.experiment != experiment:
            continue
        clicked_queries = clicks.get((exposure.user, exposure.request_id), ())
        queries = sorted(filter(exposure.contains_query, clicked_queries))
        matches = (
            _pop_landing_search(landing_searches[exposure.user, query], exposure)
            for query in queries
        )
        attributed_searches = [search for search in matches if search]
        dwell_times = [
            result.dwell_s
            for search in attributed_searches
            for result in search.results
            if result.dwell_s is not None
        ]
        converted = any(search.converted for search in attributed_searches)
        yield Outcome(exposure, bool(queries), sum(dwell_times) if dwell_times else None, converted)


def _pop_landing_search(searches: dict[float, Event], exposure: Exposure) -> Event | None:
    """Remove and return the first of `searches` after `exposure`, or else the last just before.

    The removal ensures that a search is attributed to one exposure only.
    """
    exposure_time = exposure.time.timestamp()
    timestamps = [
        timestamp
        for timestamp in searches
        if -_CLOCK_SKEW_SECONDS <= timestamp - exposure_time <= _ATTRIBUTION_WINDOW_SECONDS
    ]
    if not timestamps:
        return None
    later_timestamps = [timestamp for timestamp in timestamps if timestamp >= exposure_time]
    return searches.pop(min(later_timestamps, default=max(timestamps)))


def _get_user_key(event: Event) -> str:
    return resolve_user_key(event.user, event.anonymous_id, event.session_id) or ""


def _read_records[Record: BaseModel](
    log_directories: Sequence[Path], model: type[Record]
) -> Iterator[Record]:
    for path in sorted(path for directory in log_directories for path in directory.glob("*.jsonl")):
        yield from read_json_lines(path, model)
