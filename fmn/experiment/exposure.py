"""Assigns users to arms, and defines the log record of one displayed list."""

import hashlib
from bisect import bisect
from itertools import accumulate

from pydantic import BaseModel

from fmn import text
from fmn.events.event import AwareDatetime
from fmn.settings.service import ExperimentSettings


def assign_arm(user_key: str, settings: ExperimentSettings) -> str:
    """Return the arm of `user_key` in the experiment that `settings` describes.

    The result is the same on every worker and replica, and independent between experiments.
    """
    digest = hashlib.sha256(f"{settings.name}\n{user_key}".encode()).digest()
    allocations = settings.allocations
    index = bisect(list(accumulate(allocations.values())), int.from_bytes(digest[:6]) / 2**48)
    return list(allocations)[min(index, len(allocations) - 1)]


def mask_suggestion(suggestion: str) -> str:
    """Return a short hash that stands for `suggestion` in the exposure log."""
    return "#" + hashlib.sha256(text.normalize_query(suggestion).encode()).hexdigest()[:6]


class Exposure(BaseModel):
    """One list that was displayed to a user in an experiment.

    The input text is omitted, since a prefix may be the first half of a phone number.
    """

    user: str
    time: AwareDatetime
    request_id: str
    experiment: str
    arm: str
    share: float
    """The fraction of users allocated to the arm."""
    release: str
    task: str
    shown: list[str]
    """The suggestions' texts. A composed one repeats the input text, so it is masked."""
    segments: list[str]
    latency_ms: float

    def contains_query(self, normalized_query: str) -> bool:
        """Return whether the list had `normalized_query`, masked or not."""
        return mask_suggestion(normalized_query) in self.shown or normalized_query in map(
            text.normalize_query, self.shown
        )
