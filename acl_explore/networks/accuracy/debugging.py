"""The entry point, `debug_accuracy`."""

from dataclasses import replace
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.io.files import PathLike
from acl_explore.core.runtime import RuntimeLike, find_runtime
from acl_explore.networks.accuracy.report import AccuracyReport
from acl_explore.networks.datasets import Dataset
from acl_explore.networks.network import Network
from acl_explore.networks.preprocessing import Preprocessing


def debug_accuracy(
    network: Network | PathLike,
    dataset: Any,
    reference: Network | PathLike | None = None,
    runtime: RuntimeLike | None = None,
    *,
    labels: Any = None,
    max_samples: int = 32,
) -> AccuracyReport:
    """Measure a quantised network's error over a dataset, and find the layers that cause it.

    Parameters
    ----------
    network : Network or path
    dataset : array, iterable or path
        An array with a leading sample axis, or a dict of them by input name; an .npy file, an .npz
        file or a directory of images; or an iterable of inputs, batches, photos or
        `(input, label)` pairs. It is read once, in constant memory.
    reference : Network or path, optional
        The float original. A network that was quantised here already has it. Without one, only
        the activations' error can be measured.
    runtime : str or Runtime, optional
        Default: onnxruntime-x86 for an .onnx file, otherwise litert-reference.
    labels : iterable or path, optional
        Each sample's class index or name.
    max_samples : int
        How many samples are retained for the experiments and the fixes.

    Returns
    -------
    AccuracyReport
        Its `ranking` and `fixes` are computed when they are first used.

    Raises
    ------
    ValueError
        If the two models, or the dataset and the model, do not match.
    """
    network = network if isinstance(network, Network) else Network.load(network)
    if reference is not None:
        reference = reference if isinstance(reference, Network) else Network.load(reference)
        if network.preprocessing == Preprocessing():
            network = replace(network, preprocessing=reference.preprocessing)
        network = replace(network, labels=network.labels or reference.labels)
    default_runtime = "onnxruntime-x86" if network.graph.format == "onnx" else "litert-reference"
    capacity = parsing.parse_integer("max_samples", max_samples, 1)
    samples = Dataset(dataset, network, labels)
    return AccuracyReport(
        network, samples, reference, find_runtime(runtime or default_runtime), capacity
    )
