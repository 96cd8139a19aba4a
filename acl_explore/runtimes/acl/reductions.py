"""The single-axis reductions that ACL's kernels and its reference share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.arg_max import AxisArgMax
from acl_explore.core.recipes.reductions import AxisMax, AxisReduction
from acl_explore.core.recipes.step import Inputs, Read
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_output_has_input_dtype
from acl_explore.runtimes.acl.mean import check_innermost_axes

REDUCTIONS = "reduce_sum", "reduce_max", "arg_max"


def check_reduction(case: Case, checks_output_dtype: bool = True) -> Iterator[Check]:
    if not case.shape_error:
        axes = get_reduced_axes(case)
        yield Check("there is one axis", len(axes) == 1, f"axes is {axes}", "one call for each")
        yield check_innermost_axes(case)
    yield check_dtype("x", case.dtypes[0], (*LAYER_DTYPES, S32))
    if case.op == "arg_max":
        yield check_dtype("the output", case.output.dtype, [S32])
    elif checks_output_dtype:
        yield check_output_has_input_dtype(case)


@dataclass(frozen=True, eq=False)
class _ReadOrdered(Read):
    """Floats among which the maximum is the same for FMAX and for a scalar comparison."""

    rejects_negative_zero: bool = False

    def values(self, inputs: Inputs) -> np.ndarray:
        x = super().values(inputs)
        if np.isnan(x.max()) or (self.rejects_negative_zero and np.signbit(x[x == 0]).any()):
            raise NotModelled("x has a NaN or −0, and ACL's maximum then depends on its position")
        return x


def build_maximum(case: Case) -> AxisReduction:
    """Return the source of a reduce_max or an arg_max, on x's codes."""
    is_index = case.op == "arg_max"
    read = _ReadOrdered("x", not is_index) if case.dtypes[0].is_float else Read("x")
    keep_dims = case.attrs.get("keep_dims", False)
    return (AxisArgMax if is_index else AxisMax)(read, get_reduced_axes(case), keep_dims)
