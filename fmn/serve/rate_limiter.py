"""Limits the request rate of each user's tokens."""

import math
import time
from collections.abc import Hashable

from cachetools import TTLCache
from fastapi import HTTPException
from pyrate_limiter import Duration, Rate, TokenBucket
from pyrate_limiter.abstracts.algorithm import State

_MAX_TRACKED_KEYS = 100_000


class RateLimiter:
    """One token bucket per key, of `units_per_minute` units. Use it from the event loop only."""

    def __init__(self, units_per_minute: int) -> None:
        self._rates = [Rate(units_per_minute, Duration.MINUTE)]
        self._algorithm = TokenBucket()
        # A bucket that has been idle for a minute is full, and so equal to a new one.
        self._states: TTLCache[Hashable, State] = TTLCache(_MAX_TRACKED_KEYS, ttl=60)

    def consume_units(self, key: Hashable, unit_count: int) -> None:
        """Take `unit_count` units from the bucket of `key`, or raise HTTP 429."""
        state = self._states.get(key) or self._algorithm.initial(self._rates)
        now_ms = int(time.monotonic() * 1000)
        self._states[key], decision = self._algorithm.step(self._rates, state, now_ms, unit_count)
        if not decision.allowed:
            retry_after_seconds = math.ceil((decision.retry_after_ms or 60_000) / 1000)
            message = "This user's requests exceed serve.token_rate."
            raise HTTPException(429, message, {"Retry-After": str(retry_after_seconds)})
