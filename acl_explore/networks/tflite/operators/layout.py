"""RESHAPE, SQUEEZE, EXPAND_DIMS, PAD, PADV2 and CONCATENATION."""

from collections.abc import Sequence

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Node
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.tflite.deferred_operands import defer_if_computed
from acl_explore.networks.tflite.layer_export import USUAL_VERSIONS, LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.operators.layout import CONCATENATE_INPUTS, get_padding_code


@register_import("RESHAPE", table="ReshapeOptions", input_counts=(1, 2))
def import_reshape(operator: OperatorImport) -> Node:
    """The shape is the operand if that is an INT32 vector, else the option; never the output's."""
    rank = len(operator.get_shape(1)) if operator.has_input(1) else 0
    if rank == 1 and operator.get_input_record(1).type == "INT32":
        return _import_reshape_with_operand(operator)
    option = operator.get_option("NewShape") or ()
    if not option and rank > 1:
        raise NotModelled("its shape operand is not a vector, which only XNNPACK reads")
    return _create_reshape(operator, () if option == (0,) else option)  # (0,) encodes a scalar


@defer_if_computed(1)
def _import_reshape_with_operand(operator: OperatorImport) -> Node:
    return _create_reshape(operator, operator.get_integers(1, "shape"))


def _create_reshape(operator: OperatorImport, shape: Sequence[int]) -> Node:
    return operator.create_node("reshape", {"x": 0}, {"new_shape": shape}, rejects_shape_error=True)


@register_import("SQUEEZE", table="SqueezeOptions")
def import_squeeze(operator: OperatorImport) -> Node:
    shape = operator.get_shape(0)
    axes = operator.get_option("SqueezeDims") or [axis for axis, n in enumerate(shape) if n == 1]
    if not all(-len(shape) <= axis < len(shape) and shape[axis] == 1 for axis in axes):
        raise ValueError(f"axes {axes} of an input of shape {shape} must all have length 1")
    removed_axes = {axis % len(shape) for axis in axes}
    new_shape = [n for axis, n in enumerate(shape) if axis not in removed_axes]
    return operator.create_node("reshape", {"x": 0}, {"new_shape": new_shape})


@register_import("EXPAND_DIMS", input_counts=(2,))
def import_expand_dims(operator: OperatorImport) -> Node:
    shape, axes = operator.get_shape(0), np.ravel(operator.get_integers(1, "axis")).tolist()
    if len(axes) != 1 or not -len(shape) - 1 <= axes[0] <= len(shape):
        raise ValueError(f"its axis, {axes}, is not valid for an input of shape {shape}")
    axis = axes[0] % (len(shape) + 1)
    return operator.create_node(
        "reshape", {"x": 0}, {"new_shape": (*shape[:axis], 1, *shape[axis:])}
    )


@register_export("reshape")
def export_reshape(layer: LayerExport) -> None:
    layer.emit("RESHAPE", [layer.add_operand("x"), layer.add_integers("shape", layer.case.shape)])


@register_import("PAD", "PADV2", input_counts=(2, 3))
def import_pad(operator: OperatorImport) -> Node:
    attrs = {"padding": operator.get_integers(1, "padding")}
    if operator.has_input(2):
        value = operator.get_constant(2, "padding value")
        if value.size != 1 or operator.get_tensor(2).type != operator.get_output_type():
            raise ValueError("its padding value must be one element of the output's type")
        attrs["value"] = value.item()
    return operator.create_node("pad", {"x": 0}, attrs)


@register_export("pad")
def export_pad(layer: LayerExport) -> None:
    case = layer.case
    inputs = [layer.add_operand("x"), layer.add_integers("padding", case.attrs["padding"])]
    if case.attrs["value"] is not None:
        value = Tensor.wrap(get_padding_code(case).reshape(1), case.output)
        inputs.append(layer.add_constant("value", value))
    layer.emit("PAD" if len(inputs) == 2 else "PADV2", inputs, versions=USUAL_VERSIONS)


@register_import("CONCATENATION", table="ConcatenationOptions", input_counts=range(1, 2**31))
def import_concatenation(operator: OperatorImport) -> Node:
    if operator.input_count > len(CONCATENATE_INPUTS):
        raise NotModelled(
            f"it has {operator.input_count} inputs; the limit is {len(CONCATENATE_INPUTS)}"
        )
    if activation := operator.get_activation():
        raise NotModelled(f"XNNPACK ignores its fused {activation}, and LiteRT's kernel rejects it")
    if None in operator.file_node.inputs:
        raise ValueError("one of its inputs is missing")
    positions = dict(zip(CONCATENATE_INPUTS, range(operator.input_count), strict=False))
    return operator.create_node(
        "concatenate", positions, {"axis": operator.get_option("Axis")}, rejects_shape_error=True
    )


@register_export("concatenate")
def export_concatenation(layer: LayerExport) -> None:
    inputs = list(map(layer.add_operand, layer.case.inputs))
    options = {"Axis": layer.case.attrs["axis"]}
    layer.emit("CONCATENATION", inputs, "ConcatenationOptions", options, versions=USUAL_VERSIONS)
