"""All settings, and how a preset, a TOML file and `--set` pairs combine into them."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from fmn.errors import UserError
from fmn.settings import ingestion, publishing, service, training
from fmn.settings.base import Section
from fmn.settings.catalogue import CatalogueSettings
from fmn.settings.history import MemorySettings
from fmn.settings.trends import TrendSettings


class Settings(Section):
    """Every setting, by section."""

    seed: int = Field(0, ge=0)
    """Fixes every random choice."""
    input: ingestion.InputSettings = ingestion.InputSettings()
    catalogue: CatalogueSettings = CatalogueSettings()
    sessions: ingestion.SessionSettings = ingestion.SessionSettings()
    window: ingestion.WindowSettings = ingestion.WindowSettings()
    split: ingestion.SplitSettings = ingestion.SplitSettings()
    privacy: ingestion.PrivacySettings = ingestion.PrivacySettings()
    safety: ingestion.SafetySettings = ingestion.SafetySettings()
    vocab: training.VocabSettings = training.VocabSettings()
    triples: training.TripleSettings = training.TripleSettings()
    model: training.ModelSettings = training.ModelSettings()
    train: training.TrainSettings = training.TrainSettings()
    index: publishing.IndexSettings = publishing.IndexSettings()
    suggest: publishing.SuggestSettings = publishing.SuggestSettings()
    replay: publishing.ReplaySettings = publishing.ReplaySettings()
    gate: publishing.GateSettings = publishing.GateSettings()
    retention: publishing.RetentionSettings = publishing.RetentionSettings()
    memory: MemorySettings = MemorySettings()
    trends: TrendSettings = TrendSettings()
    serve: service.ServeSettings = service.ServeSettings()
    # An experiment belongs to a service. A release that recorded one would restart it.
    experiment: service.ExperimentSettings = Field(service.ExperimentSettings(), exclude=True)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "classic": {
        "triples": {
            "min_session": 3,
            "max_session": 50,
            "co_clicks": False,
            "feedback": ["suggestions", "results", "dwell"],
        },
        "model": {
            "ngram_buckets": 0,
            "feedback": "scalar",
            "pointer": False,
            "newcomer_head": False,
            "decoder": False,
        },
        "train": {"loss": "hinge", "empty_memory_weight": 0.3},
        "suggest": {"ranking": "network"},
    },
}


def load_settings(
    config: Path | None = None,
    assignments: Iterable[str] = (),
    preset: str = "default",
    base: Mapping[str, Any] | None = None,
) -> Settings:
    """Return `base`, overridden by `preset`, then by the file `config`, then by `assignments`."""
    layers = get_preset(preset), read_config(config) if config else {}
    return validate_layers(base or {}, *layers, parse_assignments(assignments))


def get_preset(name: str) -> dict[str, Any]:
    """Return the nested values of the preset `name`."""
    if name not in PRESETS:
        raise UserError(f"There is no preset '{name}'. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]


def validate_layers(*layers: Mapping[str, Any]) -> Settings:
    """Merge nested `layers`, lowest precedence first, over the defaults."""
    values = _merge_layers(layers)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        details = (
            detail for detail in error.errors() if detail["type"] != "default_factory_not_called"
        )
        raise UserError("\n".join(map(_describe_error, details))) from None


def flatten_settings(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `sections` by `section.key`. A table-valued key stays nested."""
    values: dict[str, Any] = {}
    for name, section in sections.items():
        if isinstance(section, Mapping | Section):
            values |= {f"{name}.{key}": value for key, value in dict(section).items()}
        else:
            values[name] = section
    return values


def unflatten_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values`, whose keys are dotted paths, as nested tables."""
    return _merge_layers(_nest_value(key, value) for key, value in values.items())


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return `section.key=value` pairs as nested tables. A later pair overrides an earlier one."""
    return _merge_layers(map(_parse_assignment, assignments))


def read_config(config: Path) -> dict[str, Any]:
    """Return the nested tables of the TOML file `config`."""
    try:
        return tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the settings in {config}: {error}") from None


def _merge_layers(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            is_nested = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
            result[name] = _merge_layers([result[name], value]) if is_nested else value
    return result


def _parse_assignment(assignment: str) -> dict[str, Any]:
    name, separator, raw_value = assignment.partition("=")
    if not separator:
        raise UserError(f"--set takes section.key=value, not '{assignment}'.")
    # Scalars stay text, which each field converts, so that a column named `007` keeps its name.
    value: Any = raw_value
    if raw_value.startswith(("[", "{")):
        try:
            value = tomllib.loads(f"value = {raw_value}")["value"]
        except ValueError as error:
            raise UserError(f"{name} is not a TOML list or table: {error}") from None
    return _nest_value(name.strip(), value)


def _nest_value(dotted_key: str, value: Any) -> dict[str, Any]:
    for part in reversed(dotted_key.split(".")):
        value = {part: value}
    return dict(value)


def _describe_error(detail: Mapping[str, Any]) -> str:
    name = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        matches = get_close_matches(
            name, [*Settings.model_fields, *flatten_settings(dict(Settings()))], 1
        )
        hint = "".join(f"Did you mean {match}? " for match in matches)
        return f"Unknown setting '{name}'. {hint}docs/settings.md lists them all."
    return f"Setting '{name}': {detail['msg'].removeprefix('Value error, ')}."
