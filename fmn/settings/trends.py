"""Settings for live trends."""

from pydantic import Field

from fmn.settings.base import Section


class TrendSettings(Section):
    """The `trends` section: what posted searches change for other users between releases."""

    enabled: bool = True
    """Count posted searches, and rank by them. Otherwise counts change only with a release."""
    min_users: int | None = Field(None, ge=3)
    """Minimum number of accounts that must have just typed a query before it is suggested although
    it is not in the pool. Unset means twice the privacy threshold, and at least 6. It is always
    above that threshold."""
    days: float = Field(7, gt=0, le=365)
    """Time for which a search counts and is kept, at most `memory.days`."""
    max_votes: int = Field(50_000, ge=1, le=1_000_000)
    """Maximum number of recent searches that each worker keeps for counting."""
