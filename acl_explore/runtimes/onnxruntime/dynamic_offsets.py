"""Runs MatMulInteger with one recipe, although its input's offset changes in every run.

Σ (a − offset) × b = Σ a × b − offset × Σ b, and only the second term depends on the offset.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acl_explore.core.graph_nodes import CaseNode, DeferredNode, Node, Operands
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.step import FastPathSteps
from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.onnx_reference.node_attributes import get_source

type _Product = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]  # from a and its offset


def add_offset_fast_path(node: Node, runtime: Runtime) -> Node:
    """Return `node` with a fast path if it is a MatMulInteger with a run-time input offset."""
    if not isinstance(node, DeferredNode) or get_source(node).op != "MatMulInteger":
        return node
    if len(node.sources) < 3:
        return node
    input_name, _, offset_name, *_ = node.sources
    if node.value_operands != (offset_name,):
        return node
    products: dict[object, _Product | None] = {}

    def run_product(operands: Operands) -> list[np.ndarray] | None:
        a, offset = operands[input_name], operands[offset_name]
        if offset.size != 1 or offset.dtype != a.dtype:
            return None
        if (key := (a.shape, a.dtype)) not in products:
            products.clear()
            raw_node = node.resolve({**operands, offset_name: np.zeros_like(offset)})
            products[key] = _compile_product(raw_node, node.sources[input_name], runtime)
        return product(a, offset) if (product := products[key]) else None

    return replace(node, fast_path=run_product)


def _compile_product(node: Node, input_index: int, runtime: Runtime) -> _Product | None:
    """Return None unless `node`, whose input offset is 0, only multiplies by a constant matrix."""
    if not isinstance(node, CaseNode) or list(node.sources.values()) != [input_index]:
        return None
    (case,), (name,) = node.cases, node.sources
    recipe = case.recipe(runtime)
    steps = recipe.steps
    sums, *later_steps = steps.fast_path if isinstance(steps, FastPathSteps) else steps
    if later_steps or not isinstance(sums, Accumulate) or sums.filters.ndim != 2:
        return None
    column_sums = np.int32(sums.filters.sum(0, np.int64) - sums.depth * sums.weight_offset)

    def multiply(a: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
        result = recipe.run({name: node.to_case_layout(name, a, case)})
        result -= offset.item() * column_sums
        return [node.to_graph_layout(result)]

    return multiply
