"""Gives the results that a site reports only by id their titles from the catalogue."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from fmn.caches import IdentityCache
from fmn.events.search import ResultRecord, Search


class ResultTitleFiller:
    """Fills in titles with `get_title`, which maps a result's id to its title, or to None."""

    def __init__(self, get_title: Callable[[str], str | None]) -> None:
        self._get_title = get_title
        # Later steps cache by identity too, so an event must give the same copy each time.
        self._copies = IdentityCache[Search, tuple[Search, ...]]()

    def fill_titles(self, events: Sequence[Search]) -> list[Search]:
        """Return `events`, with a copy in place of each one that gains a title."""
        return [self._fill_event(event) if event.results else event for event in events]

    def _fill_event(self, event: Search) -> Search:
        if (copies := self._copies.get(event)) is None:
            results = tuple(map(self._fill_result, event.results))
            is_changed = results != event.results
            copies = (replace(event, results=results),) if is_changed else ()
            self._copies.set(event, copies)
        return copies[0] if copies else event

    def _fill_result(self, result: ResultRecord) -> ResultRecord:
        title = result.id and not result.title and self._get_title(result.id)
        return replace(result, title=title) if title else result
