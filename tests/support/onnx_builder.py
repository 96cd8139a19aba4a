"""Builds ONNX models with random weights for the tests."""

import numpy as np

from acl_explore.networks.onnx.graph_builder import GraphBuilder


class ModelBuilder(GraphBuilder):
    def __init__(self, seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def add_qdq(self, x, scale, zero_point):
        """Add QuantizeLinear and DequantizeLinear."""
        parameters = self.add_value(np.float32(scale)), self.add_value(zero_point)
        codes = self.add_node("QuantizeLinear", x, *parameters)
        return self.add_node("DequantizeLinear", codes, *parameters)

    def draw_weights(self, *shape):
        deviation = (2 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1
        return self.rng.normal(0, deviation, shape).astype(np.float32)

    def add_conv(self, x, input_count, output_count, size=3, stride=1, group=1):
        weights = self.draw_weights(output_count, input_count // group, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        bias = self.draw_weights(output_count)
        return self.add_node("Conv", x, weights, bias, group=group, **window)
