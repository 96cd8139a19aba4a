"""The half of the ONNX Runtime oracle that runs in the real library's process."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime


def create_session(model, thread_count=1, optimized_path=""):
    """Return a CPU session with the default optimisations, for a serialised model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.optimized_model_filepath = optimized_path
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def run_model(arrays):
    """Run arrays["model"] on the other arrays, and return the outputs by name, in order."""
    inference_session = create_session(arrays.pop("model").tobytes())
    names = [output.name for output in inference_session.get_outputs()]
    return dict(zip(names, inference_session.run(names, arrays), strict=True))


def optimize_model(arrays):
    """Return the serialised graph that a default session runs for arrays["model"]."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "optimized.onnx")
        create_session(arrays["model"].tobytes(), optimized_path=str(path))
        return {"model": np.fromfile(path, np.uint8)}
