"""Exports a float Network of the common CNN operators as an NCHW ONNX model."""

import numpy as np
import onnx

from tests.support.onnx_builder import ModelBuilder


def export_float_network(network):
    """Return the ModelProto. Its input is named "image"."""
    builder, names = ModelBuilder(), {network.graph.inputs[0]: "image"}
    for layer in network.layers:
        name = _add_layer(builder, layer.case, [names[i] for i in layer.sources.values()])
        if layer.case.attrs.get("activation") == "RELU6":
            name = builder.add_node("Clip", name, np.float32(0), np.float32(6))
        elif layer.case.attrs.get("activation"):
            name = builder.add_node("Relu", name)
        names[layer.output] = name
    batch, height, width, channels = network.input.shape
    model = builder.build_model({"image": (batch, channels, height, width)}, [name], opset=17)
    return onnx.shape_inference.infer_shapes(model)


def _add_layer(builder, case, inputs):
    attrs, arrays = case.attrs, case.arrays
    match case.op:
        case "conv2d" | "depthwise_conv2d":
            weights = arrays["weights"].transpose(
                (0, 3, 1, 2) if case.op == "conv2d" else (3, 0, 1, 2)
            )
            attributes = {
                "strides": attrs["stride"],
                "pads": np.transpose(attrs["padding"]).ravel().tolist(),
                "group": arrays["x"].shape[-1] // weights.shape[1],
            }
            return builder.add_node("Conv", *inputs, weights, arrays["bias"], **attributes)
        case "fully_connected":
            return builder.add_node("Gemm", *inputs, arrays["weights"], arrays["bias"], transB=1)
        case "pool2d" if case.shape[1:3] == (1, 1):
            return builder.add_node("GlobalAveragePool", *inputs)
        case "pool2d":
            window = {"kernel_shape": attrs["size"], "strides": attrs["stride"]}
            return builder.add_node("AveragePool", *inputs, **window)
        case "reshape":
            return builder.add_node(
                "Flatten", builder.add_node("Transpose", *inputs, perm=(0, 2, 3, 1))
            )
    return builder.add_node(case.op.title(), *inputs)
