"""Opens an exported ONNX graph."""

from pathlib import Path

import onnxruntime


def open_graph(path: Path) -> onnxruntime.InferenceSession:
    """Return a single-threaded CPU session for the graph at `path`."""
    # For a host program that imported ONNX Runtime before `disable_telemetry` could run.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Requests are tiny, and workers give the parallelism; idle threads would only spin.
    options.intra_op_num_threads = 1
    # A plan for each shape of input would be made by nearly every call, and kept.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False  # an arena never shrinks
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
