"""Assembles an ONNX model from nodes and constants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"

type Value = Any  # a tensor's name, or an array or a scalar that becomes a constant


class GraphBuilder:
    """Collects nodes and constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_value(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add_node(self, op: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node with one output, and return that output's name."""
        name, input_names = f"{op}_{len(self.nodes)}", list(map(self.add_value, inputs))
        self.nodes.append(helper.make_node(op, input_names, [name], name, **attributes))
        return name

    def build_model(
        self, inputs: Mapping[str, Any], outputs: Sequence[str], opset: int = 21
    ) -> onnx.ModelProto:
        """Return the ModelProto. `inputs` maps each name to an array, or to a float32 shape."""
        declarations = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value)
            if isinstance(value, tuple)
            else helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in inputs.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "model", declarations, results, self.constants)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
