"""The token bucket that limits each user's requests."""

import time

import pytest
from fastapi import HTTPException

from fmn.serve.rate_limiter import RateLimiter


def test_bucket_refills_steadily_and_reports_the_wait(monkeypatch):
    limiter = RateLimiter(units_per_minute=60)
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    limiter.consume_units("ann", 60)
    monkeypatch.setattr(time, "monotonic", lambda: 1010.0)
    limiter.consume_units("ann", 10)
    limiter.consume_units("ann", 0)
    for unit_count, expected_wait in [(3, "3"), (1, "1"), (61, "60")]:
        with pytest.raises(HTTPException, match="429") as error:
            limiter.consume_units("ann", unit_count)
        assert error.value.headers == {"Retry-After": expected_wait}
    limiter.consume_units("bob", 60)
