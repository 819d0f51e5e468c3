"""Keeps dependencies from contacting third parties.

Great Expectations and FastAPI have no environment switch here: their callers turn them off.
"""

import os

_OPT_OUT_VARIABLES = (
    "ORT_DISABLE_TELEMETRY",  # ONNX Runtime uploads trace events and a device id
    "HF_HUB_DISABLE_TELEMETRY",
    # Transformers asks a hosted service to convert a model that has no safetensors weights.
    "DISABLE_SAFETENSORS_CONVERSION",
)


def disable_telemetry() -> None:
    """Set each opt-out variable that is unset. The libraries read them when they are imported."""
    for name in _OPT_OUT_VARIABLES:
        os.environ.setdefault(name, "1")
