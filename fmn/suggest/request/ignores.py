"""Which suggestions a user saw and passed over."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fmn.events.search import Search, SuggestionRecord
from fmn.suggest.request.user_history import DAY_SECONDS, UserHistory

type IgnoredRanks = dict[str, list[int]]
"""For each normalized suggestion, the 1-based ranks at which it was ignored."""

_MAX_AGE_SECONDS = 30 * DAY_SECONDS
_MAX_LISTS = 30


def find_ignored_related(events: Sequence[Search], history: UserHistory) -> IgnoredRanks:
    """Return the related searches that `events` ignored, and `history` has not taken since."""
    return _collect_ranks([(e, e.suggestions) for e in events if e.suggestions], history)


def find_ignored_completions(events: Sequence[Search], history: UserHistory) -> IgnoredRanks:
    """Return the completions that `events` ignored, and `history` has not taken since."""
    return _collect_ranks([(e, e.completions.shown) for e in events if e.completions], history)


def _collect_ranks(
    lists: Sequence[tuple[Search, Iterable[SuggestionRecord]]], history: UserHistory
) -> IgnoredRanks:
    ranks: IgnoredRanks = defaultdict(list)
    for event, shown in lists[-_MAX_LISTS:]:
        if not 0 <= history.timestamp - event.timestamp <= _MAX_AGE_SECONDS:
            continue
        for rank, suggestion in enumerate(shown, 1):
            # Typing a query counts as taking it, and outweighs every earlier ignore.
            index = history.query_index.get(query := suggestion.identity)
            is_typed = (
                index is not None and history.get_last_event(index).timestamp >= event.timestamp
            )
            if suggestion.clicked or is_typed:
                ranks.pop(query, None)
            else:
                ranks[query].append(rank)
    return dict(ranks)
