"""The settings that a user chose for an output directory, and how a command changes them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, SecretStr

from fmn.errors import UserError
from fmn.settings import (
    PRESETS,
    Settings,
    flatten_settings,
    get_preset,
    parse_assignments,
    read_config,
    unflatten_settings,
    validate_layers,
)

_REDIS_KEY = "memory.url"


class Choices(BaseModel, frozen=True):
    """Three layers over the defaults, lowest precedence first. Keys are `section.key`."""

    preset: str = "default"
    config: dict[str, Any] = {}
    """The values of the latest `--config` file."""
    assignments: dict[str, Any] = {}
    """The values of every `--set` so far."""
    uses_redis: bool = False
    """Whether `memory.url` is set. The URL is a secret, and is not stored."""

    def apply_options(
        self, config: Path | None = None, assignments: Iterable[str] = (), preset: str | None = None
    ) -> Self:
        """Return these choices updated by one command's options. Omitted options change nothing.

        `config` replaces the previous file entirely, and a key whose value it adds or changes
        supersedes an earlier assignment. `assignments` are `section.key=value` pairs.
        """
        file_values = _resolve_paths(read_config(config)) if config else self.config
        edited_keys = {key for key, value in file_values.items() if self.config.get(key) != value}
        return self.model_copy(
            update={
                "preset": preset or self.preset,
                "config": file_values,
                "assignments": _omit_keys(self.assignments, edited_keys)
                | _resolve_paths(parse_assignments(assignments)),
            }
        )

    def unset_keys(self, names: Iterable[str]) -> Self:
        """Return these choices without `names`, each a `section.key` or a whole section."""
        chosen_keys = [*self.config, *self.assignments, *([_REDIS_KEY] if self.uses_redis else [])]
        removed_keys = set()
        for name in names:
            if not (keys := {key for key in chosen_keys if name in (key, key.partition(".")[0])}):
                raise UserError(f"Cannot unset '{name}': neither --config nor --set has set it.")
            removed_keys |= keys
        uses_redis = self.uses_redis and _REDIS_KEY not in removed_keys
        return self._without_keys(removed_keys).model_copy(update={"uses_redis": uses_redis})

    def build_settings(self) -> Settings:
        """Validate the layers and merge them over the defaults."""
        layers = map(unflatten_settings, (self.config, self.assignments))
        return validate_layers(get_preset(self.preset), *layers)

    def prepare_for_storage(self) -> Self:
        """Return these choices without secrets, and without a one-run `--set gate.max_fall=1`."""
        settings = self.build_settings()
        values = flatten_settings(dict(settings))
        choices = self._without_keys(
            {key for key, value in values.items() if isinstance(value, SecretStr)}
        )
        # Error messages offer this value as an override. Stored, it would disable the check.
        one_run_keys = {"gate.max_fall"} if settings.gate.max_fall == 1 else set()
        # Only an empty memory.url switches Redis off. An absent one may have been forgotten.
        uses_redis = bool(settings.memory.redis_url) or (
            self.uses_redis and settings.memory.url is None
        )
        assignments = _omit_keys(choices.assignments, one_run_keys)
        return choices.model_copy(update={"assignments": assignments, "uses_redis": uses_redis})

    def get_sources(self) -> dict[str, str]:
        """Return the option that decides each chosen key."""
        return (
            dict.fromkeys(flatten_settings(PRESETS[self.preset]), f"--preset {self.preset}")
            | dict.fromkeys(self.config, "--config")
            | dict.fromkeys(self.assignments, "--set")
        )

    def dump_values(self) -> dict[str, Any]:
        """Return the effective JSON value for every key that is not a secret."""
        settings = self.build_settings()
        experiment = settings.experiment.model_dump(mode="json")
        return flatten_settings(settings.model_dump(mode="json") | {"experiment": experiment})

    def _without_keys(self, keys: set[str]) -> Self:
        config, assignments = _omit_keys(self.config, keys), _omit_keys(self.assignments, keys)
        return self.model_copy(update={"config": config, "assignments": assignments})


def format_value(value: object) -> str:
    """Return a JSON `value` of a setting as text for messages and tables."""
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _omit_keys(values: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _resolve_paths(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `layer` and make its paths absolute, for jobs in other working directories."""
    values = flatten_settings(layer)
    for key, value in values.items():
        if isinstance(value, str) and _is_path(key, value):
            values[key] = str(Path(value).expanduser().absolute())
    return values


def _is_path(key: str, value: str) -> bool:
    if key == "model.pretrained":  # otherwise a hub id
        return bool(value) and Path(value).is_dir()
    section, _, name = key.partition(".")
    schema = getattr(Settings(), section, None)
    if not isinstance(schema, BaseModel):
        return False
    field = schema.model_json_schema()["properties"].get(name, {})
    return any(option.get("format") == "path" for option in (field, *field.get("anyOf", ())))
