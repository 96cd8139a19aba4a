"""Float networks and their quantised forms, with one planted cause of lost accuracy."""

from typing import NamedTuple

import numpy as np

import acl_explore as ax

CHANNEL_COUNT = 12
INPUT_SHAPE = (1, 12, 12, 3)
FAULTS = ("weight outlier", "activation outlier", "narrow range")


class PlantedFault(NamedTuple):
    reference: ax.Network
    network: ax.Network
    inputs: np.ndarray
    layer_index: int  # in `network`
    source: str


def build_cnn(rng, edit_parameters=lambda weights, biases: None, dilation=1):
    """Return five convolutions, a residual addition, an average pool and a classifier."""
    shapes = [(CHANNEL_COUNT, 3, 3, count) for count in (3, *[CHANNEL_COUNT] * 4)]
    weights = [rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape) for shape in shapes]
    biases = [rng.normal(0, 0.1, CHANNEL_COUNT) for _ in shapes]
    edit_parameters(weights, biases)
    builder = ax.NetworkBuilder()
    x = builder.input(INPUT_SHAPE)
    for i, (filters, bias) in enumerate(zip(weights, biases, strict=True)):
        attrs = {"padding": "same", "activation": "RELU", "dilation": dilation if i == 2 else 1}
        y = builder.add(ax.conv2d(x, filters, bias, ax.F32, **attrs), f"conv{i}")
        x = builder.add(ax.add(y, x, ax.F32), "residual") if i == 4 else y
    x = builder.add(ax.reshape(builder.add(ax.pool2d(x, "AVG", 4, stride=4)), (1, -1)))
    classifier = rng.normal(0, 0.15, (10, x.shape[-1]))
    builder.add(ax.fully_connected(x, classifier, np.zeros(10), ax.F32), "logits")
    return builder.finish()


def plant_fault(fault, seed=0, **options):
    """Return a PlantedFault. The quantised network has been saved and loaded, as a file is."""
    rng = np.random.default_rng(seed)
    target = int(rng.integers(1, 3))

    def edit_parameters(weights, biases):
        if fault == "weight outlier":  # on an input channel that is always zero
            weights[target - 1][0], biases[target - 1][0] = 0, -1
            weights[target][..., 0] = 60 * np.abs(weights[target]).max()
        if fault == "activation outlier":  # a channel that the next layer scales back
            weights[target][0] *= 80
            biases[target][0] *= 80
            weights[target + 1][..., 0] = 0

    reference = build_cnn(rng, edit_parameters)
    calibration, inputs = (rng.normal(size=(n, *INPUT_SHAPE)).astype("f4") for n in (40, 16))
    network = reference.quantize(calibration, edges=ax.F32, **options)
    layer_index = network.get_layer_index(f"conv{target}")
    if fault == "narrow range":
        network = network.change(
            layer_index, scale=network.layers[layer_index].case.output.scale / 6
        )
    source = "weights" if fault == "weight outlier" else "activations"
    return PlantedFault(
        reference, ax.Network.load(network.to_tflite()), inputs, layer_index, source
    )
