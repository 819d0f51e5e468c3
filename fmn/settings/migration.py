"""Recovers a user's choices from a release manifest, which records defaults and choices alike."""

from collections.abc import Mapping
from typing import Any

from fmn.settings import PRESETS, flatten_settings
from fmn.settings.choices import Choices

# Frozen: a value that was the default in version 1 is no choice, whatever the default is now.
_VERSION_1_DEFAULTS = flatten_settings(
    {
        "seed": 0,
        "input": {
            "profile_columns": [],
            "timezone": "UTC",
            "multiline": False,
            "max_unreadable": 0.1,
        },
        "sessions": {
            "gap_minutes": 30.0,
            "max_per_minute": 40,
            "max_per_hour": 400,
            "max_per_day": 1500,
            "max_rows": 100000,
        },
        "split": {"validation": 0.15, "test": 0.05},
        "safety": {"builtin_blocklist": True},
        "vocab": {"min_count": 6, "max_words": 200000},
        "triples": {
            "min_session": 2,
            "max_session": 200,
            "memory_slots": 64,
            "most_alike": 0,
            "feedback": ["suggestions", "results", "dwell", "profile"],
            "random_negatives": 4,
            "hard_negatives": 4,
        },
        "model": {
            "dimension": 64,
            "ngram_buckets": 32768,
            "feedback": "learned",
            "attention_norm": False,
            "pointer": True,
            "newcomer_head": True,
        },
        "train": {
            "loss": "softmax",
            "margin": 0.1,
            "empty_memory_weight": 3.0,
            "epochs": 2,
            "min_steps": 400,
            "patience": 2,
            "batch_size": 128,
            "learning_rate": 0.015,
            "warmup": 0.05,
            "clip_norm": 1.0,
            "warm_start": False,
            "device": "auto",
        },
        "index": {"kind": "auto", "min_recall": 0.95},
        "suggest": {"ranking": "learned", "recall_size": 30, "history_share": 0.5, "compose": True},
        "replay": {"fit_searches": 40000, "test_searches": 6000},
        "gate": {"max_fall": 0.5, "confidence": 0.995},
        "retention": {"release_days": 30.0},
        "memory": {"max_events": 1000, "days": 90.0, "load_log": True, "timeout_ms": 100},
        "serve": {"origins": [], "token_minutes": 15.0, "token_rate": 600, "access_log": False},
    }
)


def infer_choices(manifest_settings: Mapping[str, Any]) -> Choices:
    """Return the preset and the non-default values in `manifest_settings`.

    The values become assignments, so a `--config` file that lacks one does not reset it.
    """
    values = flatten_settings(manifest_settings)
    classic_values = flatten_settings(PRESETS["classic"])
    # Keys that were added to the preset later are absent from `values`.
    is_classic = all(values.get(key, value) == value for key, value in classic_values.items())
    preset = "classic" if is_classic else "default"
    defaults = Choices().dump_values() | _VERSION_1_DEFAULTS | flatten_settings(PRESETS[preset])
    assignments = {
        key: value for key, value in values.items() if value not in (None, defaults.get(key))
    }
    return Choices(preset=preset, assignments=assignments).prepare_for_storage()
