"""The base class of settings sections, and the lookup of secrets."""

import os

from pydantic import BaseModel, ConfigDict, SecretStr


class Section(BaseModel):
    """A table of the settings file. The docstring under each field is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


def reveal_secret(secret: SecretStr | None, variable: str) -> str | None:
    """Return the value of `secret`, or of the environment `variable` if the setting is unset."""
    return (os.environ.get(variable) if secret is None else secret.get_secret_value()) or None
