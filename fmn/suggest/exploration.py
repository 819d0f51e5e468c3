"""Gives an occasional last position to a related search that users have not yet been shown."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from fmn.release.click_through import ClickThrough
from fmn.suggest.candidates import Candidate
from fmn.suggest.request import Request, Task
from fmn.suggest.request.user_history import HOUR_SECONDS


@dataclass(frozen=True)
class Explorer:
    """Explores in the fraction `rate` of requests, for the queries that `click_through` knows."""

    click_through: ClickThrough
    rate: float

    def choose_candidate(
        self, request: Request, unlisted: Iterable[tuple[Candidate, float]]
    ) -> tuple[Candidate, float] | None:
        """Return one of the scored candidates in `unlisted` to show for `request`, or None.

        A user's choice for a query stays the same for an hour, and an anonymous one for a minute.
        """
        if request.task is not Task.RELATED:
            return None
        if not (shown_queries := self.click_through[request.topic.pool_query]):
            return None
        user = request.history.events[0].user
        period = request.history.timestamp // (HOUR_SECONDS if user else 60)
        rng = random.Random(f"{user} {request.normalized_query} {period}")
        if rng.random() >= self.rate:
            return None
        unseen = [
            (candidate, score)
            for candidate, score in unlisted
            if candidate.normalized_query not in shown_queries and not candidate.has_weak_evidence
        ]
        return rng.choice(unseen) if unseen else None
