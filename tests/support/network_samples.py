"""Small networks for the tests."""

from functools import cache

import numpy as np

import acl_explore as ax

LABELS = ("cat, tabby", "$\\frac{", "<b>dog</b>", "fish")


@cache
def build_float_network():
    """Return the common operators, with a branch, a constant operand and a fused ReLU6."""
    rng, builder, float_type = np.random.default_rng(1), ax.NetworkBuilder(), ax.F32

    def sample_weights(*shape):
        return rng.normal(0, 0.4, shape)

    x = builder.add(ax.pad(builder.input((1, 8, 8, 3)), [(0, 0), (1, 0), (0, 1), (0, 0)]))
    x = builder.add(
        ax.conv2d(
            x,
            sample_weights(8, 3, 3, 3),
            sample_weights(8),
            float_type,
            stride=2,
            padding="same",
            activation="RELU",
        ),
        "stem",
    )
    y = builder.add(
        ax.depthwise_conv2d(
            x, sample_weights(1, 3, 3, 8), sample_weights(8), float_type, padding="same"
        ),
        "depthwise",
    )
    y = builder.add(ax.activation(y, "HARD_SWISH"))
    y = builder.add(ax.add(x, y, float_type, activation="RELU6"), "residual")
    gate = builder.add(ax.activation(builder.add(ax.mean(y, keep_dims=True)), "LOGISTIC"))
    y = builder.add(
        ax.subtract(builder.add(ax.multiply(y, gate, float_type)), sample_weights(8), float_type)
    )
    y = builder.add(
        ax.concatenate([y, builder.add(ax.pool2d(x, "MAX", 3, stride=1, padding="same"))])
    )
    y = builder.add(ax.reshape(builder.add(ax.pool2d(y, "AVG", None)), (1, -1)))
    y = builder.add(
        ax.fully_connected(y, sample_weights(4, 16), sample_weights(4), float_type), "logits"
    )
    builder.add(ax.softmax(y))
    return builder.finish(labels=LABELS, preprocessing=ax.Preprocessing(mean=127.5, std=64))


@cache
def build_quantized_network(dtype="QASYMM8_SIGNED", edges="F32"):
    samples = [build_float_network().preprocess(name) for name in ("cat", "coffee", "rocket")]
    return build_float_network().quantize(samples, dtype, per_channel=False, edges=edges)


def generate_inputs(network, seed=0):
    """Return a list with one random array for each input."""
    rng = np.random.default_rng(seed)
    return [
        rng.normal(size=x.shape)
        if x.dtype.is_float
        else rng.integers(x.dtype.low, x.dtype.high, x.shape, x.data.dtype, endpoint=True)
        for x in network.inputs.values()
    ]
