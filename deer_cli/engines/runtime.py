"""ONNX Runtime, set up once. Import it from here and nowhere else."""

import os
from pathlib import Path
from typing import Any

# The official builds report usage to Microsoft unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()

VERSION: str = onnxruntime.__version__


def open_session(graph: Path) -> Any:
    """Open a session that runs on its caller's thread. One window per core beats sharing a window between cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every window length
    options.log_severity_level = 4  # failures still arrive, as exceptions
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # on a CPU the fused kernel is slower than its two parts
    )
