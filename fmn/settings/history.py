"""Settings for the store of user histories."""

from pydantic import Field, SecretStr

from fmn.settings.base import Section, reveal_secret


class MemorySettings(Section):
    """The `memory` section, which configures the history store."""

    url: SecretStr | None = Field(None, exclude=True)
    """The Redis URL of the history store, or `FMN_MEMORY_URL`. Unset means SQLite in the output
    directory."""
    max_events: int = Field(1000, ge=1)
    """Maximum number of searches in a user's history."""
    days: float = Field(90, gt=0, le=36_500)
    """Retention of a search in a history. A backfilled search's age counts from its event time."""
    load_log: bool = True
    """Backfill histories from the log at each publication. Not needed once the site posts its
    events."""
    timeout_ms: int = Field(100, ge=1, le=60_000)
    """Redis timeout, after which a request is answered without the user's history."""

    @property
    def redis_url(self) -> str | None:
        return reveal_secret(self.url, "FMN_MEMORY_URL")

    @property
    def retention_seconds(self) -> float:
        return self.days * 86_400
