"""Executes one node of a lowered graph: selects its runtime and keeps its recipes."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import (
    Arrays,
    CaseNode,
    DeferredNode,
    FunctionNode,
    Node,
    OpaqueNode,
)
from acl_explore.core.runtime import Runtime, find_runtime, what_if

type NodeFunction = Callable[[Arrays], Sequence[np.ndarray]]
type CaseFunction = Callable[[Arrays], np.ndarray]


def get_parameter_names(case: Case) -> set[str | None]:
    """Return the names of the inputs whose data a recipe for `case` may contain."""
    return {case.operator.weight_input, *case.operator.constant_inputs}


class NodeExecutor:
    """`execute(arrays)` returns the node's outputs, or raises Rejected or NotModelled."""

    def __init__(self, node: Node, graph: Graph, network_runtime: Runtime) -> None:
        self.node, self._graph, self._network_runtime = node, graph, network_runtime
        self._resolved: tuple[object, NodeExecutor] | None = None

    def resolve(self, arrays: Arrays) -> NodeExecutor:
        """Return the executor of the node that a DeferredNode resolves to, otherwise `self`."""
        node = self.node
        if not isinstance(node, DeferredNode):
            return self
        operands = node.get_operands(arrays)
        key = [
            (array.shape, array.dtype, name in node.value_operands and array.tobytes())
            for name, array in operands.items()
        ]
        if (cached := self._resolved) is None or cached[0] != key:
            resolved = node.resolve(operands)
            resolved = replace(
                resolved,
                notes=tuple(dict.fromkeys((*node.notes, *resolved.notes))),
                runtime=resolved.runtime or node.runtime,
                rounding=node.rounding,
                overflow=node.overflow,
            )
            executor = NodeExecutor(resolved, self._graph, self._network_runtime)
            cached = self._resolved = key, executor
        return cached[1].resolve(arrays)

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.node.cases if isinstance(self.node, CaseNode) else ()

    @cached_property
    def preferred_runtime(self) -> Runtime:
        """The runtime that the lowering pass assigned, before any fallback."""
        return self.node.runtime or self._network_runtime

    @cached_property
    def rejections(self) -> list[str]:
        """Why `preferred_runtime` rejects the node. Empty if it accepts it."""
        reasons = (r for case in self.cases for r in case.validate(self.preferred_runtime))
        return list(dict.fromkeys((*self.node.rejections, *reasons)))

    @cached_property
    def fallback(self) -> tuple[Runtime, str] | None:
        """The runtime that executes the node in place of `preferred_runtime`, and the reason."""
        if not self.cases:
            return None
        if not all(map(self.preferred_runtime.has_model, self.cases)):
            features = " and ".join(sorted(self.cases[0].features))
            reason = f"{self.preferred_runtime} has no model of {self.node.op}"
            reason += f" with {features}" if features else ""
        elif self._graph.falls_back_on_rejection and self._is_rejected():
            reason = f"{self.preferred_runtime} rejects it. {self.rejections[0].removesuffix('.')}"
        else:
            return None
        for runtime in map(find_runtime, self._graph.fallback_runtimes):
            if self._has_recipes(runtime):
                return runtime, reason
        return None

    @cached_property
    def unmodelled_reason(self) -> str:
        """Why `preferred_runtime`'s result for an accepted node is unknown; "" if it is known."""
        if isinstance(self.node, OpaqueNode):
            return self.node.reason
        if self.fallback:
            return f"{self.fallback[1]}, so it runs on {self.fallback[0]}"
        reasons = (case.validate(self.preferred_runtime).not_modelled for case in self.cases)
        return next(filter(None, reasons), "")

    def _is_rejected(self) -> bool:
        # A case keeps its recipes, so after the first run this evaluates no rule.
        return not self._has_recipes(self.preferred_runtime) and bool(self.rejections)

    def _has_recipes(self, runtime: Runtime) -> bool:
        try:
            for case in self.cases:
                case.recipe(runtime)
        except Rejected, NotModelled:
            return False
        return True

    @cached_property
    def runtime(self) -> Runtime:
        """The runtime that executes the node, with the node's own policies."""
        runtime = self.fallback[0] if self.fallback else self.preferred_runtime
        if self.node.rounding is None and self.node.overflow is None:
            return runtime
        return what_if(runtime, rounding=self.node.rounding, overflow=self.node.overflow)

    @cached_property
    def execute(self) -> NodeFunction:
        node = self.node
        if node.rejections and not self.fallback:
            raise Rejected(self.preferred_runtime.name, self.rejections)
        match node:
            case CaseNode(cases=(case,)):
                function = _compile_case(node, case, self.runtime)
                return lambda arrays: (function(arrays),)
            case CaseNode():
                functions = [_compile_case(node, case, self.runtime) for case in node.cases]
                return lambda arrays: [function(arrays) for function in functions]
            case FunctionNode():
                return lambda arrays: [*map(np.asarray, node.function(node.get_operands(arrays)))]
            case DeferredNode():
                return lambda arrays: (
                    (node.fast_path and node.fast_path(node.get_operands(arrays)))
                    or self.resolve(arrays).execute(arrays)
                )
        raise NotModelled(node.reason if isinstance(node, OpaqueNode) else f"cannot execute {node}")


def _compile_case(node: CaseNode, case: Case, runtime: Runtime) -> CaseFunction:
    parameter_indices = [i for name, i in node.sources.items() if name in get_parameter_names(case)]
    if not parameter_indices:
        return _compile_recipe(node, case, runtime)
    compiled: tuple[list[np.ndarray], CaseFunction] | None = None

    def run_with_computed_parameters(arrays: Arrays) -> np.ndarray:
        """Rebuild the recipe unless the parameters are the same arrays, as folded constants are."""
        nonlocal compiled
        parameters, current = [arrays[index] for index in parameter_indices], compiled
        if current is None or not all(map(operator.is_, parameters, current[0], strict=True)):
            function = _compile_recipe(node, node.bind_case(case, arrays), runtime)
            current = compiled = parameters, function
        return current[1](arrays)

    return run_with_computed_parameters


def _compile_recipe(node: CaseNode, case: Case, runtime: Runtime) -> CaseFunction:
    run_recipe, constants = case.recipe(runtime).run, case.arrays
    sources = [
        (name, index, None if name in node.input_axes else case.inputs[name].shape)
        for name, index in node.sources.items()
        if name in case.inputs and name not in get_parameter_names(case)
    ]

    def run(arrays: Arrays) -> np.ndarray:
        inputs = constants.copy()
        for name, index, ready_shape in sources:
            array = arrays[index]
            is_ready = array.shape == ready_shape and array.flags.c_contiguous
            inputs[name] = array if is_ready else node.to_case_layout(name, array, case)
        return node.to_graph_layout(run_recipe(inputs))

    def run_with_conversions(arrays: Arrays) -> np.ndarray:
        """Graph tensors have the storage types; a recipe takes and returns the compute types."""
        inputs = {
            i: arrays[i].astype(case.inputs[name].dtype.compute_type) for name, i, _ in sources
        }
        return run(inputs).astype(case.output.dtype.storage)

    return run if all(d.storage is d.compute_type for d in case.dtypes) else run_with_conversions
