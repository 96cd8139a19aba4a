"""MEAN, SUM, REDUCE_MAX and ARG_MAX."""

import numpy as np
import tflite

from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import USUAL_VERSIONS, LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

_NAMES = {"mean": "MEAN", "reduce_sum": "SUM", "reduce_max": "REDUCE_MAX"}


@register_import(*_NAMES.values(), table="ReducerOptions", input_counts=(2,))
def import_reduction(operator: OperatorImport) -> Node:
    """LiteRT ignores the order of the axes, and repeats."""
    op = next(op for op, name in _NAMES.items() if name == operator.name)
    rank = len(operator.get_shape(0))
    if (type := operator.get_input_record(1).type) != "INT32":
        raise ValueError(f"its axes are {type}; expected INT32")
    axes = np.ravel(operator.get_integers(1, "list of axes")).tolist()
    attrs = {
        "axes": sorted({axis + rank if -rank <= axis < 0 else axis for axis in axes}),
        "keep_dims": bool(operator.get_option("KeepDims")),
    }
    return operator.create_node(op, {"x": 0}, attrs)


@register_export(*_NAMES)
def export_reduction(layer: LayerExport) -> None:
    attrs = layer.case.attrs
    inputs = [layer.add_operand("x"), layer.add_integers("axes", attrs["axes"])]
    options = {"KeepDims": attrs["keep_dims"]}
    layer.emit(_NAMES[layer.case.op], inputs, "ReducerOptions", options, versions=USUAL_VERSIONS)


@register_import("ARG_MAX", table="ArgMaxOptions", input_counts=(2,))
def import_arg_max(operator: OperatorImport) -> Node:
    if len(axes := np.ravel(operator.get_integers(1, "axis")).tolist()) != 1:
        raise ValueError(f"it has {len(axes)} axes; expected 1")
    type, code = operator.file_node.outputs[0].type, operator.get_option("OutputType")
    if getattr(tflite.TensorType, type, None) != code:
        raise ValueError(f"its output is {type}, but its output_type is number {code}")
    return operator.create_node("arg_max", {"x": 0}, {"axis": axes[0]})


@register_export("arg_max")
def export_arg_max(layer: LayerExport) -> None:
    inputs = [layer.add_operand("x"), layer.add_integers("axis", layer.case.attrs["axis"])]
    type = layer.state.tensors[layer.outputs[0]].type
    options = {"OutputType": getattr(tflite.TensorType, type)}
    layer.emit("ARG_MAX", inputs, "ArgMaxOptions", options, versions=USUAL_VERSIONS)
