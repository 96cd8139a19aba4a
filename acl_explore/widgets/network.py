"""`explore_network`, which checks its arguments and opens the network explorer."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.io.files import PathLike
from acl_explore.core.runtime import DEFAULT_RUNTIME, RuntimeLike, find_runtime
from acl_explore.networks.labels import read_labels
from acl_explore.networks.mobilenet import mobilenet
from acl_explore.networks.network import Network
from acl_explore.networks.predictions import is_scores, validate_labels
from acl_explore.networks.preprocessing import Preprocessing
from acl_explore.widgets.items import Notice
from acl_explore.widgets.network_explorer import NetworkExplorer
from acl_explore.widgets.network_input import NOISE, InputSource
from acl_explore.widgets.network_state import NetworkState


def explore_network(
    network: Network | PathLike | None = None,
    x: Any = None,
    *,
    runtime: RuntimeLike | None = None,
    compare: RuntimeLike | None = None,
    layer: int | str | None = None,
    labels: Any = None,
    top: int = 5,
    supplied: Mapping[Any, Any] | None = None,
    **preprocessing: Any,
) -> NetworkExplorer:
    """Open a widget that shows a network's outputs and the statistics of each layer.

    Parameters
    ----------
    network : Network or path, optional
        The default is `mobilenet()`.
    x : optional
        A photo (a sample's name, a path or pixels), an .npy or .npz file, or what `Network.run`
        takes. The default is a sample photo, or noise.
    runtime, compare : Runtime or str, optional
        The runtime, by default acl-neon, and a second one to compare it with.
    layer : int or str, optional
        The layer to select. The default is the first that differs, or the first with weights.
    labels : list of str or path, optional
        Class names. The default is the network's own.
    top : int
        The number of classes to show.
    supplied : dict, optional
        The outputs of opaque layers, as in `Network.run`. They belong to `x`.
    **preprocessing
        `mean`, `std`, `resize`, `crop` and `filter`: see `Preprocessing`.

    Returns
    -------
    NetworkExplorer
    """
    keywords = [field.name for field in fields(Preprocessing)]
    parsing.reject_unknown_keys("explore_network", "keyword", preprocessing, keywords)
    if not isinstance(network, Network):
        network = mobilenet() if network is None else Network.load(network)
    source, notices = InputSource(network, preprocessing), []
    name = source.names[0] if x is None else source.add_value(x)
    try:
        source.get_inputs(name)
    except ValueError as error:
        if x is not None:
            raise
        name, notices = NOISE, [Notice(f"Using noise, not a photo: {error}.", "warning")]
    runtimes = [find_runtime(r) for r in (runtime or DEFAULT_RUNTIME, compare) if r is not None]
    weighted = (
        i for i, each in enumerate(network.layers) if each.case and each.case.operator.weight_input
    )
    state = NetworkState(
        original=network,
        network=network,
        input_source=source,
        input_name=name,
        inputs=source.get_inputs(name),
        runtime=runtimes[0],
        baseline=runtimes[1] if compare else None,
        user_runtimes=tuple(runtimes),
        layer_index=next(weighted, 0) if layer is None else network.get_layer_index(layer),
        output_index=network.outputs[0],
    )
    options = _parse_labels(network, labels), parsing.parse_integer("top", top, 1, 100), supplied
    return NetworkExplorer(state, *options, notices, selects_first_cause=layer is None)


def _parse_labels(network: Network, labels: Any) -> list[str] | None:
    """A classifier needs one label for each score; a mask's labels are by class index."""
    if labels is None:
        return list(network.labels) if network.labels else None
    output = network.tensors.get(network.outputs[0])
    if len(network.outputs) == 1 and output is not None and is_scores(output.shape):
        return validate_labels(labels, output.data.size)
    return list(map(str, labels)) if isinstance(labels, list | tuple) else read_labels(labels)
