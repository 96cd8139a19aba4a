"""The statistics pass of `debug_accuracy` on MobileNet v2, against ONNX Runtime's qdq_loss_debug.

Both get the same pair of .onnx files and 100 photos. The times are CPU time on one thread.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import qdq_loss_debug

import acl_explore as ax
from acl_explore.core.photos import PHOTOS
from acl_explore.networks.mobilenet import load_float_mobilenet
from benchmarks.timing import Measurement
from tests.support.onnx_float_export import export_float_network
from tests.support.onnx_networks import quantize_model

PHOTO_COUNT = 100
PEER_BATCH_SIZE = 10  # qdq_loss_debug keeps every tensor of every input: about 150 MB a photo


def run_qdq_loss_debug(paths: list[Path], photos: np.ndarray) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for batch in np.split(photos, len(photos) // PEER_BATCH_SIZE):
        activations = [
            qdq_loss_debug.collect_activations(str(path), ({"image": x} for x in batch), options)
            for path in paths
        ]
        qdq_loss_debug.compute_activation_error(
            qdq_loss_debug.create_activation_matching(*activations)
        )


def measure_cpu_time(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def run_benchmarks() -> Iterator[Measurement]:
    original, rng = load_float_mobilenet(), np.random.default_rng(0)
    names = np.resize(PHOTOS, PHOTO_COUNT).tolist()
    photos = np.array([original.preprocess(name, crop=rng.uniform(0.4, 1)) for name in names])
    photos = np.ascontiguousarray(photos.transpose(0, 1, 4, 2, 3))
    model = export_float_network(original)
    samples = [{"image": x} for x in photos[:10]]
    with tempfile.TemporaryDirectory() as directory:
        quantized, reference = paths = [Path(directory, n) for n in ("int8.onnx", "float.onnx")]
        quantized.write_bytes(quantize_model(model, samples, per_channel=True))
        onnx.save(model, reference)
        augmented_paths = [path.with_suffix(".debug.onnx") for path in paths]
        for path, augmented_path in zip(paths, augmented_paths, strict=True):
            qdq_loss_debug.modify_model_output_intermediate_tensors(path, augmented_path)
        ax.debug_accuracy(quantized, photos[:3], reference)  # compiles the kernels
        seconds = measure_cpu_time(lambda: ax.debug_accuracy(quantized, photos, reference))
        peer_seconds = measure_cpu_time(lambda: run_qdq_loss_debug(augmented_paths, photos))
    name = f"statistics of {PHOTO_COUNT} photos, MobileNet v2"
    yield Measurement(name, seconds, {"qdq_loss_debug": peer_seconds}, 2)
