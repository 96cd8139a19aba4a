"""Applies quantisation options to some nodes of a graph, or to the whole of a float graph."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.calibration import covering
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F32,
    QASYMM8,
    QSYMM16,
    DType,
    TensorType,
    as_dtype,
)
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.float_program import (
    FLOAT_TYPE,
    get_float_origin,
    has_category,
    has_float_form,
)
from acl_explore.networks.floats import has_float_origin
from acl_explore.networks.layer import get_activation_range
from acl_explore.networks.quantization import equalization, retyping, weights
from acl_explore.networks.quantization.calibration import Calibration
from acl_explore.networks.quantization.conversions import isolate_nodes, merge_conversions

type Calibrator = Callable[[Graph], Calibration]

RANGE_METHODS = ("minmax", "percentile", "mse", "kl")
LAYER_DTYPES = (*ASYMMETRIC_8, QSYMM16, F32)


@dataclass(frozen=True)
class Options:
    """The parameters of `Network.change`, which documents them. None keeps what a layer has."""

    dtype: DType | None = None
    method: str | None = None
    percentile: float = 99.99
    headroom: float = 1
    per_channel: bool | None = None
    weight_method: str | None = None
    equalize: bool = False
    correct_bias: bool = False

    def __post_init__(self) -> None:
        if self.dtype is not None:
            vars(self)["dtype"] = parsing.parse_choice("dtype", as_dtype(self.dtype), LAYER_DTYPES)
        for name, choices in (("method", RANGE_METHODS), ("weight_method", weights.WEIGHT_METHODS)):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = parsing.parse_choice(name, value, choices)
        if parsing.parse_float32("headroom", self.headroom) <= 0:
            raise ValueError(f"headroom must be above zero, not {self.headroom}")

    @property
    def needs_histograms(self) -> bool:
        return self.method not in (None, "minmax")

    @property
    def changes_weights(self) -> bool:
        return self.per_channel is not None or self.weight_method is not None


def apply_options(
    graph: Graph,
    indices: Collection[int],
    options: Options,
    calibrate: Calibrator | None,
    includes_edges: bool = False,
) -> Graph:
    """Return the graph with `options` applied to the nodes that write the tensors `indices`.

    With `includes_edges`, a new dtype extends to the graph's inputs and outputs. An option that
    applies to none of the nodes raises ValueError.
    """
    editor = _Editor(graph, indices, options, calibrate)
    if options.equalize:
        editor.equalize_outputs()
    if options.dtype:
        editor.convert_dtype(options.dtype, includes_edges)
    else:
        if options.method or options.headroom != 1:
            editor.recalibrate_outputs()
        if options.changes_weights:
            editor.requantize_weights()
    if options.correct_bias:
        editor.correct_biases()
    return editor.graph


def is_convertible(node: Node) -> bool:
    """Return whether `node` can be given another dtype."""
    if not has_float_form(node) or has_category(node, Category.CONVERSION):
        return False
    return weights.has_constant_weights(node) or not has_category(node, Category.LAYER)


class _Editor:
    def __init__(
        self, graph: Graph, indices: Collection[int], options: Options, calibrate: Calibrator | None
    ) -> None:
        self.graph, self.indices, self.options = graph, set(indices), options
        self._calibrate = calibrate
        self._calibration: Calibration | None = None

    @property
    def calibration(self) -> Calibration:
        if self._calibrate is None:
            raise ValueError("this change needs calibration inputs: give samples")
        self._calibration = self._calibration or self._calibrate(self.graph)
        return self._calibration

    def select_nodes(self, predicate: Callable[[Node], bool], requirement: str) -> list[CaseNode]:
        nodes = [
            node
            for node in self.graph.nodes
            if isinstance(node, CaseNode) and not self.indices.isdisjoint(node.outputs)
            if predicate(node)
        ]
        if not nodes:
            raise ValueError(f"this change needs a layer {requirement}")
        return nodes

    def select_weighted_nodes(self) -> list[CaseNode]:
        return _require_float_origins(
            self.select_nodes(_is_quantized_layer, "with quantised weights")
        )

    def encode_weights(self, node: CaseNode, x_type: TensorType | None = None) -> Tensor:
        inputs, options = node.cases[0].inputs, self.options
        x_type, per_channel = x_type or inputs["x"].type, options.per_channel
        if per_channel is None:
            is_float = inputs["weights"].dtype.is_float
            per_channel = x_type.dtype is not QASYMM8 if is_float else _is_per_channel(node)
        calibration = self.calibration if options.weight_method == "mse" else None
        return weights.encode_weights(node, x_type, per_channel, calibration)

    def requantize_weights(self, nodes: Iterable[CaseNode] | None = None) -> None:
        nodes = self.select_weighted_nodes() if nodes is None else nodes
        self._set_bias_corrections(dict.fromkeys(nodes), self.encode_weights)

    def correct_biases(self) -> None:
        nodes, calibration = self.select_weighted_nodes(), self.calibration
        corrections = {node: weights.compute_bias_correction(node, calibration) for node in nodes}
        self._set_bias_corrections(corrections, lambda node: node.cases[0].inputs["weights"])

    def _set_bias_corrections(
        self,
        corrections: Mapping[CaseNode, np.ndarray | None],
        get_weights: Callable[[CaseNode], Tensor],
    ) -> None:
        key, replacements = retyping.BIAS_CORRECTION, dict[Node, CaseNode]()
        for node, correction in corrections.items():
            attributes = {name: value for name, value in node.attributes.items() if name != key}
            attributes |= {} if correction is None else {key: correction}
            replacements[node] = replace(node, attributes=attributes)
        graph = self.graph.rewrite_nodes(lambda node: [replacements.get(node, node)])
        new_weights: dict[Node, Tensor] = {new: get_weights(new) for new in replacements.values()}
        self.graph = retyping.apply_types(graph, {}, new_weights)

    def equalize_outputs(self) -> None:
        layers = self.select_nodes(weights.has_constant_weights, "with weights")
        tensors, visited, origins, errors = set[int](), set[int](), dict[Node, CaseNode](), []
        for layer in layers:
            try:
                region = equalization.find_region(self.graph, layer.outputs[0], visited)
            except ValueError as error:
                errors.append(error)
                continue
            _require_float_origins([*region.producers, *region.consumers])
            if (per_channel := self.options.per_channel) is None:
                per_channel = _is_per_channel(region.producers[0])
            factors = equalization.compute_factors(region, origins, self.calibration, per_channel)
            origins |= equalization.scale_channels(region, origins, factors)
            tensors |= region.tensors
        if not tensors and not self.options.dtype:
            raise ValueError(f"cannot equalise the layer's output: {errors[0]}")
        self.graph, self._calibration = equalization.replace_origins(self.graph, origins), None
        if types := self._fit_existing_types(tensors):
            self.graph = retyping.apply_types(self.graph, types)
        changed_nodes = (self.graph.producers[node.outputs[0]] for node in origins)
        self.requantize_weights(
            [n for n in changed_nodes if isinstance(n, CaseNode) and _is_quantized_layer(n)]
        )

    def recalibrate_outputs(self) -> None:
        sources = {
            i for index in self.indices for i in self.graph.producers[index].sources.values()
        }
        if not (types := self._fit_existing_types(self.indices | sources & set(self.graph.inputs))):
            raise ValueError("this change needs a layer with a quantised output")
        self.graph = retyping.apply_types(self.graph, types)

    def _fit_existing_types(self, indices: Iterable[int]) -> dict[int, TensorType]:
        groups = retyping.find_quantization_groups(self.graph)
        types = {i: self.graph.tensors[i].type for index in indices for i in groups[index]}
        return self._fit_types(
            {i: t.dtype for i, t in types.items() if t and t.dtype.is_quantized}, groups
        )

    def _fit_types(
        self, dtypes: dict[int, DType], groups: dict[int, set[int]]
    ) -> dict[int, TensorType]:
        types: dict[int, TensorType] = {}
        for index, dtype in dtypes.items():
            members = sorted(groups[index] & dtypes.keys(), key=lambda i: (i != index, i))
            fixed = (self._find_fixed_type(member, dtype) for member in members)
            fitted = (types[i] for i in members if i in types and types[i].dtype is dtype)
            types[index] = (
                next(filter(None, fixed), None)
                or next(fitted, None)
                or self._fit_type(members, dtype)
            )
        return types

    def _find_fixed_type(self, index: int, dtype: DType) -> TensorType | None:
        if not isinstance(node := self.graph.producers.get(index), CaseNode):
            return None
        return node.cases[0].operator.get_fixed_output_type(node.cases[0], dtype)

    def _fit_type(self, indices: list[int], dtype: DType) -> TensorType:
        options, ranges, fitted = self.options, [], None
        if options.method and options.needs_histograms:
            fitted = self.calibration.fit_type(indices, dtype, options.method, options.percentile)
            if options.headroom == 1:
                return fitted
        for index in indices:
            node, old = self.graph.producers.get(index), self.graph.tensors[index].type
            if options.dtype and not options.method and old and old.dtype.is_quantized:
                ranges.append(_get_real_range(old))
                if self._calibrate is None:
                    continue
            limits = _get_real_range(fitted) if fitted else self.calibration.get_range(index)
            if isinstance(node, CaseNode) and not retyping.preserves_type(node):
                limits = limits * options.headroom
                if has_float_form(node):
                    limits = np.clip(limits, *get_activation_range(get_float_origin(node).cases[0]))
            ranges.append(limits)
        return covering(dtype, np.min(ranges), np.max(ranges))

    def convert_dtype(self, dtype: DType, includes_edges: bool) -> None:
        def needs_conversion(node: Node) -> bool:
            assert isinstance(node, CaseNode)
            case = node.cases[0]
            has_other_weights = dtype is F32 and _is_quantized_layer(node)
            return is_convertible(node) and (case.output.dtype is not dtype or has_other_weights)

        selected = self.select_nodes(needs_conversion, f"that can be converted to {dtype}")
        outputs, old_graph = {node.outputs[0] for node in selected}, self.graph
        calibration = self.calibration if self._calibrate and dtype is not F32 else None
        self.graph, inner = isolate_nodes(old_graph, set(selected), includes_edges)
        self._calibration = calibration and calibration.add_aliases(inner)
        new_indices = self.graph.tensors.keys() - old_graph.tensors.keys()
        new_weights: dict[Node, Tensor] = {}
        if dtype is F32:
            types = dict.fromkeys(inner, FLOAT_TYPE)
        else:
            groups = retyping.find_type_groups(self.graph)
            types = self._fit_types(dict.fromkeys(inner, dtype), groups)
            for node in (self.graph.producers[index] for index in outputs):
                if isinstance(node, CaseNode) and weights.has_constant_weights(node):
                    old = node.cases[0].inputs["weights"].dtype
                    is_usable = old.is_quantized and (old is QASYMM8) == (dtype is QASYMM8)
                    if self.options.changes_weights or not is_usable:
                        new_weights[node] = self.encode_weights(node, types[node.sources["x"]])
        self.graph = merge_conversions(
            retyping.apply_types(self.graph, types, new_weights), new_indices
        )


def _get_real_range(type: TensorType) -> np.ndarray:
    return type.to_real([type.dtype.low, type.dtype.high])


def _is_quantized_layer(node: Node) -> bool:
    if not (isinstance(node, CaseNode) and weights.has_constant_weights(node)):
        return False
    return node.cases[0].inputs["weights"].dtype.is_quantized


def _is_per_channel(node: CaseNode) -> bool:
    return node.cases[0].inputs["weights"].type.axis is not None


def _require_float_origins(nodes: list[CaseNode]) -> list[CaseNode]:
    if not all(map(has_float_origin, nodes)):
        raise ValueError(
            "this change needs the float weights: use network.with_reference(original)"
        )
    return nodes
