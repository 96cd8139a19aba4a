"""A FloatProgram: a graph's float evaluation, compiled for repeated runs in float32."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, Node, OpaqueNode, create_placeholder
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.types.dtypes import F32, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks import floats
from acl_explore.networks.layer import get_activation_range
from acl_explore.operators import weighted
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.layout import get_padding_code
from acl_kernels.float_layers import Float32Layer

type NodeFunction = Callable[[Arrays], Sequence[np.ndarray]]
type Perturbation = Callable[[np.ndarray, Arrays], np.ndarray]  # from a tensor and all the others

FLOAT_TYPE = TensorType(F32)
_ACTIVATIONS = {bounds: name for name, bounds in ACTIVATION_RANGES.items()}


def is_real_type(type: TensorType | None) -> bool:
    """Return whether `type` represents real values, as opposed to plain integers."""
    return type is not None and (type.dtype.is_float or type.scale is not None)


def has_category(node: Node | None, *categories: Category) -> bool:
    return isinstance(node, CaseNode) and node.cases[0].operator.category in categories


def has_float_form(node: Node) -> bool:
    """Return whether `node` is a CaseNode whose meaning does not depend on its types."""
    if not isinstance(node, CaseNode) or has_category(
        node, Category.OUTPUT_STAGE, Category.RECURRENT
    ):
        return False
    case = node.cases[0]
    return (
        case.operator.uses_scales
        and is_real_type(case.output)
        and not case.attrs.get("bounds")
        and all(n in case.inputs and is_real_type(case.inputs[n].type) for n in node.sources)
    )


def get_real_constants(node: CaseNode, case: Case) -> dict[str, np.ndarray]:
    """Return the real values of `case`'s constant inputs in float64, except plain integers."""
    constants = {name: x for name, x in case.inputs.items() if name not in node.sources}
    real = {name: x.real for name, x in constants.items() if is_real_type(x.type)}
    if "bias" in constants and "weights" in case.inputs:
        real["bias"] = constants["bias"].real * weighted.get_bias_scale(case)
    return real


def create_float_node(node: CaseNode, restores_activation: bool = True) -> CaseNode:
    """Return `node` in F32, with dequantised constants, and the activation its range implies."""

    def convert_case(case: Case) -> Case:
        changes: dict[str, object] = {
            name: Tensor(np.float32(real)) for name, real in get_real_constants(node, case).items()
        }
        for name in node.sources:
            changes[name] = create_placeholder(case.inputs[name].shape, FLOAT_TYPE)
        if restores_activation and (bounds := floats.find_implied_bounds(case)):
            changes["activation"] = _ACTIVATIONS[bounds]
        if case.attrs.get("value") is not None:
            changes["value"] = float(case.inputs["x"].type.to_real(get_padding_code(case)))
        return case.replace(out=FLOAT_TYPE, **changes)

    if all(dtype is F32 for case in node.cases for dtype in case.dtypes):
        return replace(node, origin=None) if node.origin else node
    return replace(node, cases=tuple(map(convert_case, node.cases)), origin=None)


def get_float_origin(node: CaseNode) -> CaseNode:
    """Return the node's origin in F32. `has_float_form(node)` must hold."""
    origin = node.origin or node
    assert isinstance(origin, CaseNode)
    return create_float_node(origin)


def compile_node(node: Node, types: floats.Types) -> NodeFunction:
    """Return `evaluate_node` for `node`, compiled if it has a float form."""
    if isinstance(node, CaseNode) and has_float_form(node):
        return compile_float_node(create_float_node(node))
    return partial(floats.evaluate_node, node, types=types)


def compile_float_node(node: CaseNode) -> NodeFunction:
    """Return the function that computes the outputs of a node from `create_float_node`."""
    functions = [(case, _compile_case(node, case)) for case in node.cases]

    def compute_outputs(tensors: Arrays) -> list[np.ndarray]:
        outputs = []
        for case, function in functions:
            inputs = {n: node.to_case_layout(n, tensors[i], case) for n, i in node.sources.items()}
            result = np.asarray(function(inputs), np.float32).reshape(case.shape)
            outputs.append(node.to_graph_layout(result))
        return outputs

    return compute_outputs


def _compile_case(node: CaseNode, case: Case) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    operator = case.operator
    if operator.category is Category.CONVERSION:
        return lambda inputs: inputs.get("x", case.arrays["x"])
    is_standard_layer = (
        operator.category is Category.LAYER
        and operator.build_windows is weighted.LAYER_TRAITS["build_windows"]
    )
    if is_standard_layer and list(node.sources) == ["x"] and weighted.get_group_count(case) == 1:
        filters = weighted.get_filters(case, case.arrays["weights"])
        bias = case.arrays.get("bias", np.zeros(filters.shape[-1]))
        layer = Float32Layer(
            filters, bias, get_activation_range(case), weighted.build_windows(case)
        )
        return lambda inputs: layer(inputs["x"])
    if reference := operator.reference:
        constants = {name: x.real for name, x in case.inputs.items() if name not in node.sources}
        dtype = np.float32 if operator.category is Category.DATA_MOVEMENT else np.float64
        return lambda inputs: reference(
            case,
            {
                n: inputs[n].astype(dtype, copy=False) if n in inputs else constants[n]
                for n in case.inputs
            },
        )
    assert operator.formula
    reads = [step for name in case.inputs for step in (Read(name), Cast(np.float64))]
    recipe = Recipe((*reads, *operator.formula(case), Cast(np.float32)), case.shape)
    return lambda inputs: recipe.run(case.arrays | inputs)


class FloatProgram:
    """`compute_float_tensors` for a graph without DeferredNodes, but faster.

    Nodes that are opaque, or depend on an opaque node, are omitted.
    """

    def __init__(self, graph: Graph) -> None:
        types = floats.get_quantized_types(graph)
        self.constants = floats.dequantize_constants(graph)
        self.steps: list[tuple[Node, NodeFunction]] = []
        self.computed_indices = {*graph.inputs, *graph.constants}
        for node in floats.list_origins(graph):
            if isinstance(node, OpaqueNode) or set(node.sources.values()) - self.computed_indices:
                continue
            self.computed_indices.update(node.outputs)
            self.steps.append((node, compile_node(node, types)))
        self._input_indices = graph.inputs
        self._last_consumers = {i: node for node, _ in self.steps for i in node.sources.values()}

    def run(self, inputs: Arrays) -> dict[int, np.ndarray]:
        """Return every tensor for the real `inputs`."""
        tensors = {**self.constants, **inputs}
        with np.errstate(all="ignore"):
            for node, function in self.steps:
                tensors.update(zip(node.outputs, function(tensors), strict=True))
        return tensors

    def iterate_tensors(self, inputs: Arrays) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each computed tensor with its index. Unlike `run`, it releases a tensor after its
        last use, which keeps the working set in the CPU's caches."""
        tensors = {**self.constants, **inputs}
        for node, function in self.steps:
            with np.errstate(all="ignore"):
                tensors.update(zip(node.outputs, function(tensors), strict=True))
            yield from ((index, tensors[index]) for index in node.outputs)
            for index in node.sources.values():
                if self._last_consumers[index] is node:
                    tensors.pop(index, None)

    def rerun(self, base: Arrays, perturbations: Mapping[int, Perturbation]) -> Arrays:
        """Return `base`, from `run`, with some tensors perturbed and their consumers recomputed."""
        tensors, changed_indices, pending = dict(base), set[int](), dict(perturbations)

        def perturb_tensors(indices: Sequence[int]) -> None:
            for index in pending.keys() & indices:
                tensors[index] = pending.pop(index)(tensors[index], tensors)
                changed_indices.add(index)

        with np.errstate(all="ignore"):
            perturb_tensors(self._input_indices)
            for node, function in self.steps:
                if not changed_indices.isdisjoint(node.sources.values()):
                    tensors.update(zip(node.outputs, function(tensors), strict=True))
                    changed_indices.update(node.outputs)
                perturb_tensors(node.outputs)
        return tensors
