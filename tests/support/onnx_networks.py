"""Float CNNs as ONNX models, and their quantisation by `onnxruntime.quantization`."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from tests.support.onnx_builder import ModelBuilder


def add_residual_block(builder, x, channels):
    y = builder.add_node("Relu", builder.add_conv(x, channels, channels))
    return builder.add_node(
        "Relu", builder.add_node("Add", builder.add_conv(y, channels, channels), x)
    )


def add_inverted_residual_block(builder, x, channels):
    bounds, width = (np.float32(0), np.float32(6)), 2 * channels
    y = builder.add_node("Clip", builder.add_conv(x, channels, width, 1), *bounds)
    size = int(builder.rng.choice([3, 3, 5]))
    y = builder.add_node("Clip", builder.add_conv(y, width, width, size, group=width), *bounds)
    return builder.add_node("Add", x, builder.add_conv(y, width, channels, 1))


def add_squeeze_excite_block(builder, x, channels):
    gate = builder.add_conv(builder.add_node("GlobalAveragePool", x), channels, channels // 2, 1)
    gate = builder.add_conv(builder.add_node("Relu", gate), channels // 2, channels, 1)
    gate = builder.add_node(builder.rng.choice(["Sigmoid", "Sigmoid", "HardSigmoid"]), gate)
    return builder.add_node("Mul", *builder.rng.permutation([x, gate]))


def add_inception_block(builder, x, channels):
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    pooled = builder.add_node(builder.rng.choice(["MaxPool", "AveragePool"]), x, **window)
    y = builder.add_node("LeakyRelu", builder.add_conv(x, channels, channels // 2), alpha=0.1)
    return builder.add_conv(
        builder.add_node("Concat", y, pooled, axis=1), channels * 3 // 2, channels, 1
    )


def add_grouped_block(builder, x, channels):
    y = builder.add_conv(x, channels, channels, group=int(builder.rng.choice([2, 4, channels])))
    return builder.add_node("LeakyRelu", y) if builder.rng.random() < 0.7 else y


def add_swish_block(builder, x, channels):
    y = builder.add_conv(x, channels, channels, 1)
    if builder.rng.random() < 0.3:
        return builder.add_node("HardSwish", y)
    return builder.add_node("Mul", y, builder.add_node("Sigmoid", y))


def add_pooling_block(builder, x, channels):
    """Halve the image by pooling, then restore its size by nearest-neighbour resizing."""
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
    y = builder.add_node(builder.rng.choice(["MaxPool", "AveragePool"]), x, **window)
    return builder.add_node("Resize", y, "", np.float32([1, 1, 2, 2]))


BLOCKS = (
    add_residual_block,
    add_inverted_residual_block,
    add_squeeze_excite_block,
    add_inception_block,
    add_grouped_block,
    add_swish_block,
    add_pooling_block,
)


def build_random_cnn(seed, blocks=None, image_size=24):
    """Return a float classifier with a symbolic batch size. By default it has every block once."""
    builder = ModelBuilder(seed)
    rng = builder.rng
    channels = int(rng.choice([8, 16, 24, 64]))
    x = builder.add_node("Relu", builder.add_conv("image", 3, channels, stride=2))
    for add_block in rng.permutation(BLOCKS) if blocks is None else blocks:
        x = add_block(builder, x, channels)
    x = builder.add_node("Flatten", builder.add_node("GlobalAveragePool", x))
    weights, bias = builder.draw_weights(10, channels), builder.draw_weights(10)
    if rng.random() < 0.7:
        x = builder.add_node("Gemm", x, weights, bias, transB=1)
    else:
        x = builder.add_node("Add", builder.add_node("MatMul", x, weights.T), bias)
    outputs = [builder.add_node("Softmax", x) if rng.random() < 0.3 else x]
    model = builder.build_model({"image": ("batch", 3, image_size, image_size)}, outputs, opset=17)
    return onnx.shape_inference.infer_shapes(model)


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantize_model(model, samples, form="QDQ", dtype="uint8", per_channel=False, **options):
    """Return the bytes of `model` after static quantisation, or dynamic if `form` is "dynamic".

    `form` is otherwise "QDQ" or "QOperator". `dtype` is the activations'; weights are int8 unless
    `options` has a `weight_type`.
    """
    logging.disable(logging.WARNING)  # the quantiser recommends preprocessing on every call
    with tempfile.TemporaryDirectory() as directory:
        source, destination = Path(directory, "float.onnx"), Path(directory, "quantized.onnx")
        onnx.save(model, source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, destination, per_channel=per_channel, **options)
        else:
            quantization.quantize_static(
                source,
                destination,
                _CalibrationReader(samples),
                quantization.QuantFormat[form],
                per_channel=per_channel,
                activation_type=quantization.QuantType[{"uint8": "QUInt8", "int8": "QInt8"}[dtype]],
                **options,
            )
        logging.disable(logging.NOTSET)
        return destination.read_bytes()


def build_resnet18(parameters=None, image_size=224):
    """Return ResNet-18 with folded batch normalisation.

    `parameters` maps torchvision's names to trained arrays. By default the weights are random.
    """
    builder = ModelBuilder()

    def add_conv(x, name, norm, input_count, output_count, size, stride):
        if parameters is None:
            return builder.add_conv(x, input_count, output_count, size, stride)
        gain, shift, mean, variance = (
            parameters[f"{norm}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
        )
        factor = gain / np.sqrt(variance + np.float32(1e-5))
        weights = parameters[f"{name}.weight"] * factor[:, None, None, None]
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
        return builder.add_node("Conv", x, weights, shift - mean * factor, **window)

    x = builder.add_node("Relu", add_conv("image", "conv1", "bn1", 3, 64, 7, 2))
    x = builder.add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    input_count = 64
    for stage, block in np.ndindex(4, 2):
        name, count = f"layer{stage + 1}.{block}", 64 << stage
        stride = count // input_count
        y = add_conv(x, f"{name}.conv1", f"{name}.bn1", input_count, count, 3, stride)
        y = add_conv(
            builder.add_node("Relu", y), f"{name}.conv2", f"{name}.bn2", count, count, 3, 1
        )
        if stride > 1:
            x = add_conv(
                x, f"{name}.downsample.0", f"{name}.downsample.1", input_count, count, 1, 2
            )
        x, input_count = builder.add_node("Relu", builder.add_node("Add", y, x)), count
    x = builder.add_node("Flatten", builder.add_node("GlobalAveragePool", x))
    classifier = builder.draw_weights(1000, 512), builder.draw_weights(1000)
    if parameters is not None:
        classifier = parameters["fc.weight"], parameters["fc.bias"]
    y = builder.add_node("Gemm", x, *classifier, transB=1)
    model = builder.build_model({"image": ("batch", 3, image_size, image_size)}, [y], opset=17)
    return onnx.shape_inference.infer_shapes(model)
