"""The smaller operand was broadcast along the wrong axis, or repeated through memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Literal

import numpy as np

from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.step import Indices, Inputs, Read, Step, Steps
from acl_explore.core.recipes.steps import Difference, Sum
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GatheredSource
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, format_tensor_name

# From output indices, the operand's shape and the output's shape to the operand's flat indices.
type IndexFunction = Callable[[Indices, Shape, Shape], np.ndarray]


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    if comparison.has_only_small_errors:
        return
    for name, data in case.arrays.items():
        is_broadcast = name == "bias" or case.operator.is_pointwise
        if is_broadcast and 1 < data.size < math.prod(case.shape):
            for phrase, cost, get_indices in _generate_index_functions(data.shape, case.shape):
                text = f"{format_tensor_name(name)} {phrase}"
                apply = partial(_misread, name, get_indices)
                yield FaultHypothesis(text, cost + 3 * (name == "bias"), apply)


def _generate_index_functions(
    operand_shape: Shape, output_shape: Shape
) -> Iterator[tuple[str, float, IndexFunction]]:
    yield "was tiled through memory, not broadcast along its axis", 8, _get_tiled_indices
    yield "had each element repeated in turn, not along its axis", 8.5, _get_repeated_indices
    yield "gave its first element to every output", 9, lambda indices, *_: 0 * indices[0]
    rank = len(output_shape)
    source_axes = tuple(a - len(operand_shape) for a, n in enumerate(operand_shape) if n > 1)
    output_axes = [axis for axis in range(-rank, 0) if output_shape[axis] > 1]
    for target_axes in permutations(output_axes, len(source_axes)):
        if target_axes == source_axes:
            continue
        pairs = tuple(zip(source_axes, target_axes, strict=True))
        has_same_lengths = all(operand_shape[s] == output_shape[t] for s, t in pairs)
        actual, expected = (", ".join(str(a + rank) for a in g) for g in (target_axes, source_axes))
        phrase = f"was aligned with axis {actual} of the output, not {expected}"
        yield phrase, 7.5 if has_same_lengths else 11, partial(_get_aligned_indices, pairs, "wrap")
        if not has_same_lengths:
            yield phrase, 11, partial(_get_aligned_indices, pairs, "clip")
    for axis in source_axes if len(source_axes) > 1 else ():
        pairs = tuple((other, other) for other in source_axes if other != axis)
        phrase = f"was also broadcast along axis {axis + rank}"
        yield phrase, 11, partial(_get_aligned_indices, pairs, "wrap")


def _get_tiled_indices(indices: Indices, operand_shape: Shape, output_shape: Shape) -> np.ndarray:
    return np.ravel_multi_index(indices, output_shape) % math.prod(operand_shape)


def _get_repeated_indices(
    indices: Indices, operand_shape: Shape, output_shape: Shape
) -> np.ndarray:
    flat_indices = np.ravel_multi_index(indices, output_shape)
    return flat_indices * math.prod(operand_shape) // math.prod(output_shape)


def _get_aligned_indices(
    axis_pairs: tuple[tuple[int, int], ...],
    mode: Literal["wrap", "clip"],
    indices: Indices,
    operand_shape: Shape,
    output_shape: Shape,
) -> np.ndarray:
    operand_indices = [0 * indices[0]] * len(operand_shape)
    for source_axis, target_axis in axis_pairs:
        operand_indices[source_axis] = indices[target_axis]
    return np.ravel_multi_index(operand_indices, operand_shape, mode)


@dataclass(frozen=True, eq=False)
class _RemappedRead(GatheredSource):
    input: str
    get_indices: IndexFunction

    @property
    def title(self) -> str:
        return f"read {self.input}"

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        data = inputs[self.input]
        return data.ravel()[self.get_indices(indices, data.shape, self.shape)]

    def show(self) -> str:
        return f"another element of {self.input}"


def _misread(
    name: str, get_indices: IndexFunction, configuration: KernelConfiguration
) -> KernelConfiguration:
    case = configuration.case
    read = _RemappedRead(case.shape, name, get_indices)

    def replace_read(steps: Steps) -> Iterator[Step]:
        return (read if isinstance(s, Read) and s.input == name else s for s in steps)

    def add_difference(steps: Steps) -> Steps:
        """A layer's first step includes the bias, so the difference is added after it."""
        dtype = np.float64 if case.inputs[name].dtype.is_float else np.int32
        return steps[0], read, Read(name), Difference(dtype), Sum(dtype), *steps[1:]

    is_layer = case.operator.category is Category.LAYER
    return configuration.with_steps(add_difference if is_layer else replace_read)


CAUSE = Cause(
    "broadcast",
    _generate_hypotheses,
    "Check the shape with which the smaller operand reached the kernel. NumPy aligns shapes from "
    "the last axis; ACL lists its dimensions in reverse, and aligns them from the first.",
)
