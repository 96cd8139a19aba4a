"""Gives tensors other types, and rebuilds the cases that read or write them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, FunctionNode, Node, create_placeholder
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import F32, S32, S64, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.float_program import (
    FLOAT_TYPE,
    get_float_origin,
    get_real_constants,
    has_category,
    has_float_form,
    is_real_type,
)
from acl_explore.operators.layout import get_padding_code
from acl_explore.operators.weighted import encode_bias
from acl_explore.runtimes.onnx_reference.node_attributes import Form, get_source

BIAS_CORRECTION = "bias_correction"  # a key of `Node.attributes`: real values added to the bias


def change_node[N: Node](node: N, **changes: Any) -> N:
    """Return `node` with other fields, linked to its origin; or the origin, if equivalent."""
    origin: Any = node.origin or node
    changed = replace(node, origin=origin, **changes)
    return origin if changed.is_equivalent(origin) else changed


def preserves_type(node: Node | None) -> bool:
    return isinstance(node, CaseNode) and node.cases[0].operator.preserves_quantization


def keeps_quantization(node: Node | None) -> bool:
    """Return whether `node` copies or pools its inputs into a type with the same levels."""
    if not (
        isinstance(node, CaseNode)
        and (preserves_type(node) or has_category(node, Category.CONVERSION))
    ):
        return False
    case = node.cases[0]
    types = [case.output, *(case.inputs[name].type for name in node.sources if name in case.inputs)]
    real_types = [type for type in types if is_real_type(type)]
    if not all(type.dtype.is_quantized and type.axis is None for type in real_types):
        return False
    return len({(t.scale, t.offset - t.dtype.low, t.dtype.bits) for t in real_types}) == 1


def find_type_groups(
    graph: Graph, joins: Callable[[Node], bool] = preserves_type
) -> dict[int, set[int]]:
    """Return, for each tensor, the tensors that the nodes that `joins` selects connect it to."""
    groups = {index: {index} for index in graph.tensors}
    for node in filter(joins, graph.nodes):
        indices = [i for i in (*node.sources.values(), *node.outputs) if i in groups]
        members = [groups[i] for i in indices if is_real_type(graph.tensors[i].type)]
        merged = set[int]().union(*members)
        groups.update(dict.fromkeys(merged, merged))
    return groups


def find_copied_tensor(graph: Graph, node: Node) -> int | None:
    """If `node` quantises what was dequantised from the same type and then only moved, as a QDQ
    model does around a reshape, return the tensor that was dequantised."""
    type, producer = graph.tensors[node.outputs[0]].type, node
    if not (has_category(node, Category.CONVERSION) and type and type.dtype.is_quantized):
        return None
    while (
        isinstance(producer, FunctionNode)
        or preserves_type(producer)
        or has_category(producer, Category.CONVERSION)
    ):
        specs = ((i, graph.tensors.get(i)) for i in producer.sources.values())
        indices = [
            i for i, spec in specs if spec and is_real_type(spec.type) and i not in graph.constants
        ]
        if len(indices) != 1:
            break
        if (source_type := graph.tensors[indices[0]].type) != FLOAT_TYPE:
            return indices[0] if source_type == type else None
        if indices[0] not in graph.producers:
            break
        producer = graph.producers[indices[0]]
    return None


def _find_moved_tensor(graph: Graph, node: Node) -> int | None:
    """If `node` is a function that moves the codes of one quantised tensor, return that tensor."""
    if (
        not isinstance(node, FunctionNode)
        or len(types := {graph.tensors[i].type for i in node.outputs}) != 1
    ):
        return None
    if (type := types.pop()) is None or not type.dtype.is_quantized:
        return None
    specs = {i: spec for i in node.sources.values() if (spec := graph.tensors.get(i))}
    indices = [
        i
        for i, spec in specs.items()
        if spec.type and spec.type.dtype.storage is type.dtype.storage
    ]
    return indices[0] if len(indices) == 1 and specs[indices[0]].type == type else None


def find_quantization_groups(graph: Graph) -> dict[int, set[int]]:
    """Return, for each tensor, the tensors that have the same levels because one is copied or
    pooled from another."""
    groups = find_type_groups(graph, keeps_quantization)
    for node in graph.nodes:
        if not node.outputs:
            continue
        for index in {find_copied_tensor(graph, node), _find_moved_tensor(graph, node)} - {None}:
            merged = groups[index].union(*(groups[i] for i in node.outputs))  # type: ignore[index]
            groups.update(dict.fromkeys(merged, merged))
    return groups


def change_output_types(
    graph: Graph, indices: Iterable[int], scale: float | None, offset: int | None
) -> Graph:
    """Return the graph with another scale or offset for these tensors and any that share a type."""
    type_groups, groups = find_type_groups(graph), find_quantization_groups(graph)
    types: dict[int, TensorType] = {}
    for index in indices:
        if (old := graph.tensors[index].type) is None:
            raise ValueError(f"the type of tensor {index} is known only at run time")
        parameters = old.scale if scale is None else scale, old.offset if offset is None else offset
        if (new := TensorType(old.dtype, *parameters, old.axis, old.block_size)) != old:
            group = type_groups[index] | groups[index]
            types |= {i: new for i in group if graph.tensors[i].type == old}
    return apply_types(graph, types) if types else graph


def change_policies(
    graph: Graph, indices: Iterable[int], policies: Mapping[str, str | None]
) -> Graph:
    """Return the graph with another `rounding` or `overflow` for the writers of these tensors."""
    changed = {
        node: change_node(node, **policies)
        for node in (graph.producers[index] for index in indices)
        if any(getattr(node, name) != value for name, value in policies.items())
    }
    return graph.rewrite_nodes(lambda node: [changed.get(node, node)]) if changed else graph


def apply_types(
    graph: Graph, types: Mapping[int, TensorType], weights: Mapping[Node, Tensor] | None = None
) -> Graph:
    """Return the graph with other `types` for some tensors, and other `weights` for some nodes.

    Biases and constant operands are quantised again from each node's origin.
    """
    weights = weights or {}

    def retype_node(node: Node) -> Node:
        if node not in weights and types.keys().isdisjoint((*node.outputs, *node.sources.values())):
            return node
        if (index := _find_moved_tensor(graph, node)) is not None:
            new_types = {types.get(i) for i in (index, *node.outputs)}
            if len(new_types) == 1 and types[index].dtype is graph.tensors[index].type.dtype:  # type: ignore[union-attr]
                return node
        if not isinstance(node, CaseNode):
            raise ValueError(f"cannot change a type that {node.op} ({node.name!r}) reads or writes")
        cases = tuple(
            _retype_case(node, i, types, weights.get(node)) for i in range(len(node.cases))
        )
        changes: dict[str, Any] = {"cases": cases, "op": cases[0].op}
        if _list_storage_types(cases[0]) != _list_storage_types(node.cases[0]):
            # The file's record of the operator no longer applies.
            changes["metadata"] = None
            changes["attributes"] = {
                k: v for k, v in node.attributes.items() if k == BIAS_CORRECTION
            }
        elif (source := get_source(node)).form is Form.QDQ and "bias" in cases[0].inputs:
            # The float operator that a runtime may fall back to adds the new bias too.
            bias = Tensor(np.float32(get_real_constants(node, cases[0])["bias"]))
            changes["attributes"] = {**node.attributes, "onnx": replace(source, real_bias=bias)}
        return change_node(node, **changes)

    specs = {i: replace(spec, type=types.get(i, spec.type)) for i, spec in graph.tensors.items()}
    return replace(graph, tensors=specs, nodes=tuple(map(retype_node, graph.nodes)))


def _list_storage_types(case: Case) -> list[object]:
    return [type.dtype.storage for name, type in case.types.items() if name != "bias"]


def create_conversion(shape: tuple[int, ...], input_type: TensorType, out: TensorType) -> Case:
    op = "dequantize" if out.dtype is F32 else "quantize"
    return Case(op, {"x": create_placeholder(shape, input_type)}, out)


def _retype_case(
    node: CaseNode, output_index: int, types: Mapping[int, TensorType], weights: Tensor | None
) -> Case:
    case, origin = node.cases[output_index], node.origin or node
    assert isinstance(origin, CaseNode)
    origin_case = origin.cases[output_index]
    out, inputs = types.get(node.outputs[output_index], case.output), dict(case.inputs)
    for name, index in node.sources.items():
        if name in inputs:
            inputs[name] = create_placeholder(
                inputs[name].shape, types.get(index, inputs[name].type)
            )
    if has_category(node, Category.CONVERSION) and node.sources:
        return create_conversion(case.shape, inputs["x"].type, out)
    has_new_dtype = out.dtype is not case.output.dtype
    constants = get_real_constants(origin, origin_case)
    if BIAS_CORRECTION in node.attributes and out.dtype is not F32:
        constants["bias"] = constants.get("bias", 0) + node.attributes[BIAS_CORRECTION]
    for name, real in constants.items():
        if out.dtype is F32 and node.outputs[output_index] in types:
            inputs[name] = Tensor(np.float32(real))
        elif name == case.operator.weight_input:
            inputs[name] = inputs[name] if weights is None else weights
        elif name == "bias" and "weights" in inputs:
            if (x := inputs["x"]).dtype.is_quantized:
                inputs[name] = encode_bias(
                    real, x, inputs["weights"], S64 if x.dtype.bits > 8 else S32
                )
            else:
                inputs[name] = Tensor(np.float32(real))
        elif preserves_type(node):
            inputs[name] = encode(real, out)
        elif has_new_dtype:
            inputs[name] = encode(real, out.dtype)
    attrs = {}
    may_lose_activation = has_new_dtype and case.attrs.get("activation", "") is None
    if may_lose_activation and has_float_form(node) and not preserves_type(node):
        attrs["activation"] = get_float_origin(node).cases[0].attrs["activation"]  # if folded
    if case.attrs.get("value") is not None:
        border = origin_case.inputs["x"].type.to_real(get_padding_code(origin_case))
        attrs["value"] = encode(border, inputs["x"].type).data.item()
    return case.replace(out=out, **inputs, **attrs)
