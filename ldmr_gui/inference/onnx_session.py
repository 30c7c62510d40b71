"""Opening ONNX Runtime sessions."""

import os
from typing import Any

FEATURE_OUTPUT = "ldmr_pooled_features"
"""The output that `graph_rewrite` adds for a network's intermediate activations."""


def open_session(model: bytes, thread_count: int = 1) -> Any:
    """Return a CPU session for the serialized `model`, with telemetry off. It is safe to share between threads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # dequantizes 8-bit weights once, at load time
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
