"""The axis-by-axis mean that ACL's kernels and its reference share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import AxisSum, Computed
from acl_explore.core.recipes.step import Context, Detail, Inputs, Read, Source
from acl_explore.core.recipes.steps import Divide
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check
from acl_explore.operators.reductions import get_reduced_axes
from acl_kernels.arithmetic import Value


def build_division_by_count(count: Value) -> Divide:
    return Divide(np.asarray(count, np.float32)[()], name="divide by the count")


def check_innermost_axes(case: Case) -> Check:
    """Return the rule that ACL reduces only its first four dimensions, which are NumPy's last."""
    rank = case.inputs["x"].data.ndim
    axes = get_reduced_axes(case)
    actual = f"axes is {axes}, of {rank} dimensions"
    return Check("each axis is among the last four", min(axes) >= rank - 4, actual)


@dataclass(frozen=True, eq=False)
class _FinalSum(AxisSum):
    """The last sum of a mean, reshaped from `unsqueezed_shape` to the output's `shape`."""

    all_axes: Shape = ()
    unsqueezed_shape: Shape = ()
    shape: Shape = ()

    def compute(self, context: Context) -> np.ndarray:
        return super().compute(context).reshape(self.shape)

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        flat_index = np.ravel_multi_index(index, self.shape)
        index = tuple(map(int, np.unravel_index(flat_index, self.unsqueezed_shape)))
        window = AxisSum(Read("x"), self.all_axes).get_details(inputs, index)
        return window + (
            super().get_details(inputs, index) if isinstance(self.of, Computed) else ()
        )


class MeanPass(NamedTuple):
    """The mean over one axis."""

    total: AxisSum
    input_type: TensorType
    input_shape: Shape
    output_shape: Shape

    @property
    def element_count(self) -> int:
        return self.input_shape[self.total.axes[0]]


def build_mean_recipe(case: Case, build_pass: Callable[[MeanPass], Recipe]) -> Recipe:
    """Return a mean that reduces one axis at a time, and rounds to the output type after each."""
    x, all_axes = case.inputs["x"], get_reduced_axes(case)
    *earlier_axes, last_axis = all_axes
    source: Source = Read("x")
    shape, input_type = x.shape, x.type

    def get_reduced_shape(axis: int) -> Shape:
        return *shape[:axis], 1, *shape[axis + 1 :]

    for axis in earlier_axes:
        total = AxisSum(source, (axis,))
        recipe = build_pass(MeanPass(total, input_type, shape, get_reduced_shape(axis)))
        source = Computed(recipe, name=f"means over axis {axis}")
        shape, input_type = recipe.shape, case.output
    total = _FinalSum(
        source,
        (last_axis,),
        all_axes=all_axes,
        unsqueezed_shape=get_reduced_shape(last_axis),
        shape=case.shape,
    )
    recipe = build_pass(MeanPass(total, input_type, shape, case.shape))
    if not (earlier_axes and x.dtype.is_quantized):
        return recipe

    def has_saturated_intermediate(inputs: Inputs) -> bool:
        codes = case.output.to_codes(x.type.to_real(inputs["x"]).mean(earlier_axes[0]))
        dtype = case.output.dtype
        return bool(codes.min() < dtype.low - 1 or codes.max() > dtype.high + 1)

    text = "the means along the first axis are stored in the output's type, where some saturate."
    return replace(recipe, faults=(KnownBug(text, has_saturated_intermediate),))
