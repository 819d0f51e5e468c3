"""Tests that telemetry is disabled before the libraries that read the opt-outs are imported."""

import os
import subprocess
import sys

import pytest

# Stops at the import of the library, so that it never runs with telemetry enabled.
SCRIPT = """
import importlib, os, sys

module, library, *variables = sys.argv[1:]

class ImportInterceptor:
    def find_spec(self, name, path, target=None):
        if name == library:
            print(*map(os.environ.get, variables), flush=True)
            os._exit(0)

sys.meta_path.insert(0, ImportInterceptor())
importlib.import_module(module)
"""


@pytest.mark.parametrize(
    ("module", "library", "variables"),
    [
        ("fmn.model.inference", "onnxruntime", ["ORT_DISABLE_TELEMETRY"]),
        ("fmn.model.onnx_session", "onnxruntime", ["ORT_DISABLE_TELEMETRY"]),
        (
            "fmn.train.backbone",
            "torch",  # which it imports before Transformers
            ["HF_HUB_DISABLE_TELEMETRY", "DISABLE_SAFETENSORS_CONVERSION"],
        ),
    ],
)
def test_telemetry_is_disabled_before_library_is_imported(module, library, variables):
    environment = {name: value for name, value in os.environ.items() if name not in variables}
    command = [sys.executable, "-c", SCRIPT, module, library, *variables]
    output = subprocess.check_output(command, env=environment, text=True)
    assert output.split() == ["1"] * len(variables)
