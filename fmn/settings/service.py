"""Settings for the HTTP service. Secrets are excluded from serialization."""

import json
import zlib
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, SecretStr, StringConstraints, model_validator

from fmn.settings.base import Section, reveal_secret

Origin = Annotated[str, StringConstraints(pattern=r"^(\*|https?://[^/\s*]+)$", to_lower=True)]


class ServeSettings(Section):
    """The `serve` section: authentication, CORS and access logging."""

    api_key: SecretStr | None = Field(None, exclude=True)
    """The key that callers present and that signs tokens, or `FMN_API_KEY`. 32+ characters.
    Without one, `fmn serve` generates the file `api_key` in the output directory."""
    origins: tuple[Origin, ...] = ()
    """CORS origins that may call the service, such as `["https://shop.example"]`."""
    token_minutes: float = Field(15, gt=0, le=1440)
    """Lifetime of a browser token. A token with a later expiry is rejected."""
    token_rate: int = Field(600, ge=1)
    """Rate limit on one user's tokens, in requests per minute per worker."""
    access_log: bool = False
    """Log each request's method, route, status and duration."""

    @property
    def resolved_api_key(self) -> str | None:
        return reveal_secret(self.api_key, "FMN_API_KEY")


def _derive_experiment_name(fields: dict[str, Any]) -> str:
    return f"experiment-{zlib.crc32(json.dumps(fields, sort_keys=True).encode()):08x}"


class ExperimentSettings(Section):
    """The `experiment` section: the arms of an A/B test."""

    arms: dict[str, str] = Field({})
    """Each arm's name, and what it serves: `current`, a release's name, `cooccurrence`, `popular`
    or `network`. With none, there is no experiment."""
    weights: dict[str, PositiveFloat] = Field({})
    """The arms' relative sizes. An arm's default weight is 1."""
    name: str = Field(default_factory=_derive_experiment_name)
    """Seeds the assignment of users, and separates experiments' results. By default it changes
    with the arms and their weights; if you set it, change it when they do."""

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        if len(self.arms) == 1:
            raise ValueError("an experiment needs at least two arms")
        if unknown_arms := self.weights.keys() - self.arms.keys():
            raise ValueError(f"there is a weight but no arm for {', '.join(sorted(unknown_arms))}")
        return self

    @property
    def allocations(self) -> dict[str, float]:
        """Each arm's fraction of users, sorted by name so that their order does not matter."""
        weights = {arm: self.weights.get(arm, 1.0) for arm in sorted(self.arms)}
        return {arm: weight / sum(weights.values()) for arm, weight in weights.items()}
