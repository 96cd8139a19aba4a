"""The first step of every runtime's weighted layers and matrix products."""

from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.matrix_product import BatchedAccumulate, orient_matrices
from acl_explore.core.recipes.transposed_accumulate import TransposedAccumulate
from acl_explore.operators.weighted import build_windows, get_filters

_SOURCE_TYPES = {"matmul": BatchedAccumulate, "transpose_conv2d": TransposedAccumulate}


def accumulate(case: Case, **changes: Any) -> Accumulate:
    """Build the int32 sums of a quantised layer or product. `changes` override its fields."""
    x, weights, *_ = case.inputs.values()
    sign = case.operator.offset_sign
    fields: dict[str, Any] = {
        "windows": build_windows(case),
        "shape": case.inferred_shape,
        "input_type": np.dtype(x.dtype.compute_type),
        "input_offset": sign * x.offset,
        "weight_offset": sign
        * (np.ravel(weights.offset) if np.ndim(weights.offset) else weights.offset),
    }
    if "weights" in case.inputs:
        fields |= {"filters": get_filters(case, weights.codes), "bias": case.arrays.get("bias")}
    else:
        filters = orient_matrices(weights.codes, case.attrs.get("transpose_b", False))
        fields |= {"filters": filters, "input": "a", "symbol": "b"}
    if case.attrs.get("transpose_a"):
        fields["transposes_input"] = True
    return _SOURCE_TYPES.get(case.op, Accumulate)(**fields | changes)
