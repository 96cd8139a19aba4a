"""The graph that a default session runs: which QDQ groups fuse, and which fall back to float."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, FunctionNode, Node, Operands
from acl_explore.core.operator_schema import Category
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32
from acl_explore.operators.activations import RELUS
from acl_explore.runtimes.onnx_reference.node_attributes import (
    Form,
    get_source,
    restore_real_bias,
    rewrite_resolved,
)
from acl_explore.runtimes.onnx_reference.rules import get_data_types, has_8_bit_codes
from acl_explore.runtimes.onnxruntime import CASCADELAKE, TARGETS
from acl_explore.runtimes.onnxruntime.dynamic_offsets import add_offset_fast_path
from acl_explore.runtimes.onnxruntime.float_fallback import FALLBACKS, LEGACY_FALLBACKS
from acl_explore.runtimes.onnxruntime.low_bit_product import INT8_ACTIVATIONS
from acl_explore.runtimes.onnxruntime.uint8_activations import UINT8_VARIANTS
from acl_kernels.arithmetic import multiply_add

_LAYER_OPS = ("Conv", "MatMul", "Gemm")
_AVERAGE_OPS = ("AveragePool", "GlobalAveragePool")
_TABULATED_OPS = ("Concat", "Sigmoid", "LeakyRelu")  # their kernels give the float results
_FUSABLE_OPS = (*_LAYER_OPS, *_AVERAGE_OPS, *_TABULATED_OPS, "Add", "Mul", "Softmax")
_KERNELS = {op: f"QLinear{op}" for op in _FUSABLE_OPS} | {"Gemm": "QGemm"}
_UNCONVERTED_REASON = (
    "the quantised kernels on x86 need uint8, and an int8 tensor is not converted if it has "
    "several consumers or is a constant, a graph input or a graph output"
)
_UNMODELLED_NOTE = (
    "not bit-exact: a session may fuse or rewrite this pattern, which is not modelled"
)


class _Session:
    """Lowers the nodes of `graph`. `runtime` is `target`, or is derived from it."""

    def __init__(self, graph: Graph, runtime: Runtime, target: Runtime) -> None:
        self.graph, self.runtime, self.target = graph, runtime, target
        self.is_x86 = target in UINT8_VARIANTS

    def _is_written_by(self, index: int, op: str) -> bool:
        return get_source(self.graph.producers.get(index)).op == op

    def _count_uses(self, index: int) -> int:
        readers = self.graph.consumers[index]
        is_output = index in self.graph.outputs
        return is_output + sum(list(node.sources.values()).count(index) for node in readers)

    def _is_single_pair(self, index: int) -> bool:
        """Return whether QuantizeLinear writes the tensor, for one use of one DequantizeLinear."""
        writer, readers = get_source(self.graph.producers.get(index)), self.graph.consumers[index]
        if writer.form is not Form.QDQ and writer.op != "QuantizeLinear":
            return False
        if self._count_uses(index) != 1 or not readers:
            return False
        if (reader := get_source(readers[0])).op == "DequantizeLinear":
            return self._count_uses(readers[0].outputs[0]) <= 1
        return reader.form is Form.QDQ

    def _is_stored_as_uint8(self, index: int | None) -> bool:
        """On x86, the session converts a single pair of int8 conversions to uint8."""
        if not self.is_x86 or index is None or not self._is_single_pair(index):
            return False
        (reader,) = self.graph.consumers[index]
        if self._is_double_pair(reader):  # the session removes it
            return self._is_stored_as_uint8(reader.outputs[0])
        return get_source(self.graph.producers[index]).has_zero_points

    def _is_double_pair(self, node: Node) -> bool:
        """Return whether `node` lies between two chained pairs of conversions of one dtype."""
        source = get_source(node)
        return (
            (source.op, source.form) == ("QuantizeLinear", Form.QDQ)
            and isinstance(node, CaseNode)
            and len({dtype.storage for dtype in node.cases[0].dtypes}) == 1
            and node.outputs[0] not in self.graph.outputs
            and self._is_single_pair(node.sources.get("x", node.outputs[0]))
        )

    def _get_storage_types(self, node: CaseNode) -> dict[str, str]:
        """Return the NumPy type's name in the session, for each quantised tensor but the bias."""
        indices, storage_types = {**node.sources, "the output": node.outputs[0]}, {}
        for name, type in get_data_types(node.cases[0]).items():
            if type.dtype.is_quantized:
                storage_types[name] = np.dtype(type.dtype.storage).name
                is_convertible = storage_types[name] == "int8" and type.axis is None
                if is_convertible and self._is_stored_as_uint8(indices.get(name)):
                    storage_types[name] = "uint8"
        return storage_types

    def _describe_fusion_failure(self, node: CaseNode) -> str:
        """Return why the session does not fuse a QDQ group, or ""."""
        case, source = node.cases[0], get_source(node)
        storage_types = self._get_storage_types(node)
        if source.op not in _KERNELS:
            return f"there is no quantised {source.op} kernel"
        if not {*storage_types.values()} <= {"int8", "uint8"}:
            return "the quantised kernels need 8-bit integers"
        if case.attrs.get("activation") in RELUS:
            return "a Relu or Clip before its QuantizeLinear clips more than the saturation does"
        if case.output.dtype is F32 and (source.op == "Conv" or not source.is_bias_quantized):
            return "its output is not quantised"
        weight_storage = storage_types.pop(case.operator.weight_input or "", None)
        data_storage = {*storage_types.values()}
        needs_uint8 = self.is_x86 and source.op in ("Conv", "MatMul")
        if len(data_storage) > 1 or (needs_uint8 and data_storage == {"int8"}):
            is_all_int8 = all(case.types[name].dtype.low for name in storage_types)
            return _UNCONVERTED_REASON if is_all_int8 else "it mixes int8 and uint8"
        if data_storage == {"int8"} and weight_storage == "uint8":
            return "there is no kernel for int8 activations with uint8 weights"
        is_incomplete = source.op == "Gemm" and not source.has_zero_points
        return "QGemm needs every zero point" if is_incomplete else ""

    def _assign(self, node: Node, variant: Runtime | None, note: str) -> Node:
        runtime = variant and self.runtime.transfer_policies(variant)
        return replace(node, runtime=runtime, notes=(*node.notes, note))

    def _assign_fallback(self, node: CaseNode, note: str) -> Node:
        source = get_source(node)
        is_legacy = source.op == "AveragePool" and source.opset < 19
        # The session quantises a float bias if the output is quantised.
        if source.is_bias_quantized or node.cases[0].output.dtype is F32:
            node = restore_real_bias(node)
        return self._assign(node, (LEGACY_FALLBACKS if is_legacy else FALLBACKS)[self.target], note)

    def _lower_group(self, node: CaseNode) -> Node:
        case, source = node.cases[0], get_source(node)
        if reason := self._describe_fusion_failure(node):
            return self._assign_fallback(node, f"falls back to float32, because {reason}")
        has_float_output = source.op == "MatMul" and case.output.dtype is F32
        note = f"fused into {'MatMulIntegerToFloat' if has_float_output else _KERNELS[source.op]}"
        storage_types = self._get_storage_types(node)
        is_converted = {
            n: t == "uint8" and case.types[n].dtype.low < 0 for n, t in storage_types.items()
        }
        has_converted_weights = is_converted.pop(case.operator.weight_input or "", False)
        if not (has_converted_weights or any(is_converted.values())):
            return self._assign(node, None, note)
        if len({*is_converted.values()}) > 1:  # the file mixes int8 and uint8
            return self._mark_inexact(self._assign_fallback(node, note))
        note += ", with int8 activations converted to uint8"
        # A product of two uint8 operands has no saturating pairs, as on a CPU with VNNI.
        variant = UINT8_VARIANTS[CASCADELAKE if has_converted_weights else self.target]
        return self._assign(node, variant, note)

    def _may_be_fused(self, node: Node) -> bool:
        """Return whether a plain node lies in a QDQ pattern that the importer could not merge."""
        op = get_source(node).op
        is_dequantized = [self._is_written_by(i, "DequantizeLinear") for i in node.sources.values()]
        if op in _LAYER_OPS:
            return any(is_dequantized)
        if op not in _KERNELS or op in _TABULATED_OPS or not is_dequantized:
            return False
        return all(is_dequantized) and self._is_quantized_next(node)

    def _is_quantized_next(self, node: Node) -> bool:
        """Return whether QuantizeLinear reads the output, directly or after a Relu or a Clip."""
        readers = [(r, get_source(r).op) for r in self.graph.consumers[node.outputs[0]]]
        return any(
            op == "QuantizeLinear" or (op in ("Relu", "Clip") and self._is_quantized_next(reader))
            for reader, op in readers
        )

    @cached_property
    def _nchw_indices(self) -> set[int]:
        """The float tensors that follow from DequantizeLinear with no kernel that reorders them."""
        indices = set(self.graph.constants)
        for node in self.graph.nodes:
            op = get_source(node).op
            keeps_layout = op != "Conv" and not op.endswith("Pool") and op not in ("", "Pad")
            if op == "DequantizeLinear" or (keeps_layout and indices >= {*node.sources.values()}):
                indices.update(node.outputs)
        return indices

    def _is_unmodelled(self, node: Node) -> bool:
        """Return whether the session may rewrite `node` in a way that changes its bits."""
        source = get_source(node)
        if source.form is Form.PLAIN:
            return self._may_be_fused(node)
        if not isinstance(node, CaseNode):
            return False
        case = node.cases[0]
        if self._is_double_pair(node):  # the session replaces both types by their intersection
            return case.inputs["x"].type != case.output
        if source.op == "Add" and self.is_x86 and len(case.shape) > 3:
            # The kernel's operand order depends on the layout that the session selects.
            return case.inputs["a"].shape != case.shape
        if source.op not in _LAYER_OPS or source.form is Form.QLINEAR:
            return source.op == "ReduceMean"
        if case.attrs.get("transposed") and case.dtypes[0].bits != 8:  # it may become MatMulNBits
            return True
        reader_ops = {get_source(reader).op for reader in self.graph.consumers[node.outputs[0]]}
        return case.output.dtype is F32 and reader_ops == {"Add"}  # which may become the bias

    def _mark_inexact(self, node: Node) -> Node:
        notes = (*node.notes, _UNMODELLED_NOTE)
        if isinstance(node, FunctionNode):
            return replace(node, is_exact=False, notes=tuple(dict.fromkeys(notes)))
        if not isinstance(node, CaseNode):
            return node
        runtime = node.runtime or self.runtime

        def run_case(operands: Operands) -> list[np.ndarray]:
            arrays = {node.sources[name]: array for name, array in operands.items()}
            return [node.to_graph_layout(node.bind_case(node.cases[0], arrays).run(runtime).data)]

        fields = node.name, node.op, node.sources, node.outputs, run_case
        return FunctionNode(*fields, is_exact=False, notes=notes)

    def _is_weight_only_product(self, node: CaseNode) -> bool:
        """Return whether the session computes the node as MatMulNBits at accuracy level 4."""
        case, source = node.cases[0], get_source(node)
        if node.op != "fully_connected" or case.dtypes[0] is not F32:
            return False
        if source.op.endswith("MatMulNBits"):
            return source.accuracy_level == 4
        is_dequantized = self._is_written_by(node.sources.get("weights", -1), "DequantizeLinear")
        return (source.form is Form.QDQ or is_dequantized) and bool(case.attrs["transposed"])

    def lower_node(self, node: Node) -> Node:
        source, lowered = get_source(node), node
        if isinstance(node, FunctionNode) and source.op == "HardSigmoid" and not self.is_x86:
            return replace(node, function=_create_fused_hard_sigmoid(node, *source.parameters))
        if isinstance(node, CaseNode):
            if self._is_weight_only_product(node):
                note = "runs as MatMulNBits, which quantises its activations to int8"
                return self._assign(node, INT8_ACTIVATIONS[self.target], note)
            if source.form is Form.QDQ and not _keeps_codes(node.cases[0], source.op):
                lowered = self._lower_group(node)
            elif (
                source.op in _AVERAGE_OPS
                and node.cases[0].output.dtype is F32
                and node.sources.get("x") in self._nchw_indices
            ):
                lowered = self._assign_fallback(node, "runs in float32, as it is not quantised")
        return self._mark_inexact(lowered) if self._is_unmodelled(node) else lowered


def _keeps_codes(case: Case, op: str) -> bool:
    """Return whether a QDQ group only converts, or selects among its input's codes."""
    if op == "QuantizeLinear" or (
        case.operator.category is Category.DATA_MOVEMENT and op != "Concat"
    ):
        return True
    is_max = case.attrs.get("kind") == "MAX" and has_8_bit_codes(case.output.dtype)
    return is_max and case.inputs["x"].type == case.output


def _create_fused_hard_sigmoid(
    node: FunctionNode, alpha: float, beta: float
) -> Callable[[Operands], list[np.ndarray]]:
    """The arm64 build computes alpha × x + beta with one rounding."""

    def compute(operands: Operands) -> list[np.ndarray]:
        (x,) = operands.values()
        if x.dtype != np.float32:
            return list(node.function(operands))
        return [np.clip(multiply_add(x, np.float32(alpha), np.float32(beta)), 0, 1)]

    return compute


def _lower_graph(graph: Graph, runtime: Runtime, target: Runtime) -> Graph:
    if graph.format != "onnx":
        return graph
    lower_node = _Session(graph, runtime, target).lower_node
    lowered = graph.rewrite_nodes(
        lambda node: [add_offset_fast_path(rewrite_resolved(node, lower_node), runtime)]
    )
    return replace(lowered, falls_back_on_rejection=False)


for _target in TARGETS:
    _target.lowers(partial(_lower_graph, target=_target))
