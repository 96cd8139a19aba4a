"""Selects the kind of graph node for one Operation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import (
    CaseNode,
    DeferredNode,
    FunctionNode,
    Node,
    Operands,
    create_placeholder,
)
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.onnx import evaluation
from acl_explore.networks.onnx.case_builder import (
    CONVERSIONS,
    CaseBuilder,
    describe_source,
    get_channels_last_axes,
    get_output_storage,
)
from acl_explore.networks.onnx.operation import Operand, Operation, Value, get_op
from acl_explore.networks.onnx.reader import Declaration
from acl_explore.runtimes.onnx_reference.node_attributes import Form

type Values = Mapping[str, Value]  # an operation's inputs and outputs, by name


class NeedsExpansion(Exception):
    """The operation has no Case, and its `protos` should be imported one by one."""


def rename_input(operation: Operation, name: str) -> Operation:
    """Return a plain operation with another first input."""
    node = onnx.NodeProto()
    node.CopyFrom(operation.protos[0])
    node.input[0] = name
    return replace(operation, inputs=[Operand(name), *operation.inputs[1:]], protos=[node])


def get_static_shape(declaration: Declaration) -> Shape | None:
    shape = declaration.shape
    return None if shape is None or min(shape, default=0) < 0 else shape


def build_node(operation: Operation, values: Values, opset: int) -> tuple[Node, list[Value]]:
    """Return the node and its outputs. Raises NotModelled if it cannot be computed."""
    inputs = [values[name] for name in operation.input_names]
    if operation.op in CONVERSIONS:
        is_static = all(value.shape is not None and value.dtype is not None for value in inputs)
        if not is_static or any(values[name].data is None for name in operation.parameter_names):
            return _build_deferred_node(operation, values, opset)
        try:
            node = _convert_to_case(operation, values, opset)
        except NotModelled, ValueError:
            if not _is_self_contained(operation):
                raise
        else:
            return node, [_describe_case_output(node)]
    if len(operation.protos) > 1:
        raise NeedsExpansion
    function_node, outputs = build_function_node(operation, values, opset)
    return function_node, [_inherit_from_input(operation, values, opset, y) for y in outputs]


def _describe_case_output(node: CaseNode) -> Value:
    (case,), (index,), axes = node.cases, node.outputs, node.output_axes or ()
    array = node.to_graph_layout(create_placeholder(case.shape, case.output).data)
    is_channels_last = tuple(np.argsort(axes)) == get_channels_last_axes(len(axes))
    return Value(index, array.dtype, array.shape, None, case.output, is_channels_last)


def _inherit_from_input(operation: Operation, values: Values, opset: int, output: Value) -> Value:
    """A copy of codes has their type, and NumPy keeps the layout in an elementwise operator."""
    if not operation.inputs or (x := values.get(operation.inputs[0].name)) is None:
        return output
    if operation.op not in (*evaluation.MOVEMENT_OPS, "Resize", "Pad"):
        return replace(output, is_channels_last=x.is_channels_last and x.shape == output.shape)
    if operation.inputs[0].scale:
        return replace(output, type=CaseBuilder(operation, values, opset).get_input_type(0))
    return replace(output, type=x.type) if x.type and x.type.axis is None else output


def _convert_to_case(operation: Operation, values: Values, opset: int) -> CaseNode:
    try:
        with np.errstate(all="ignore"):
            return CONVERSIONS[operation.op](CaseBuilder(operation, values, opset))
    except (TypeError, IndexError, ZeroDivisionError, OverflowError) as error:
        raise ValueError(f"an attribute or an operand is invalid: {error}") from error


def _is_self_contained(operation: Operation) -> bool:
    """Return whether `operation.protos` compute its outputs from its inputs."""
    protos = operation.protos
    is_standard = all("." not in get_op(node) for node in protos)
    return (
        bool(protos)
        and is_standard
        and protos[-1].output[0] == operation.outputs[0].name
        and (operation.form is not Form.QDQ or protos[0].input[0] == operation.inputs[0].name)
    )


def build_function_node(
    operation: Operation, values: Values, opset: int
) -> tuple[FunctionNode, list[Value]]:
    """Return a node that the `onnx` package evaluates, and its outputs."""
    protos, names = operation.protos, operation.output_names
    if not protos:
        raise NotModelled(f"this form of {operation.op} is not modelled")
    if reason := evaluation.describe_unsupported(protos[0], opset):
        raise NotModelled(reason)
    input_names = [n for n in operation.input_names if any(n in p.input for p in protos)]
    declarations = evaluation.infer_outputs(protos[0], values, opset) if len(protos) == 1 else {}
    outputs = [
        Value(values[name].index, declaration.dtype, get_static_shape(declaration))
        for name in names
        for declaration in [declarations.get(name, Declaration())]
    ]
    if operation.op == "Conv" and 0 in (outputs[0].shape or ())[2:]:
        raise ValueError(f"x of shape {values[input_names[0]].shape} is smaller than the kernel")
    inputs, attributes = [values[name] for name in input_names], operation.attributes
    parameters: tuple[float, ...] = ()
    if operation.op == "HardSigmoid":
        parameters = attributes.get("alpha", 0.2), attributes.get("beta", 0.5)
    node = FunctionNode(
        operation.name,
        protos[0].op_type if len(protos) == 1 else operation.op,
        {name: values[name].index for name in input_names},
        tuple(value.index for value in outputs),
        evaluation.NodeFunction(protos, opset),
        attributes=describe_source(operation, opset, parameters=parameters),
        is_exact=len(protos) == 1 and evaluation.is_exact(protos[0], inputs, outputs),
    )
    return node, outputs


def _build_deferred_node(
    operation: Operation, values: Values, opset: int
) -> tuple[Node, list[Value]]:
    names, parameter_names = operation.input_names, operation.parameter_names
    variable_names = tuple(name for name in parameter_names if values[name].data is None)

    def resolve(operands: Operands) -> Node:
        actual_values = dict(values)
        for name, array in operands.items():
            data = array if name in variable_names else values[name].data
            actual_values[name] = replace(
                values[name], dtype=array.dtype, shape=array.shape, data=data
            )
        try:
            return _convert_to_case(operation, actual_values, opset)
        except NotModelled, ValueError:
            if not _is_self_contained(operation):
                raise
        return build_function_node(operation, actual_values, opset)[0]

    if _is_self_contained(operation):
        outputs = build_function_node(operation, values, opset)[1]
    else:
        is_quantized = operation.outputs[0].scale
        dtype = get_output_storage(operation, values) if is_quantized else np.dtype(np.float32)
        outputs = [Value(values[operation.outputs[0].name].index, dtype)]
    node = DeferredNode(
        operation.name,
        operation.op,
        {name: values[name].index for name in names},
        tuple(value.index for value in outputs),
        resolve,
        attributes=describe_source(operation, opset),
        value_operands=variable_names,
    )
    return node, outputs
