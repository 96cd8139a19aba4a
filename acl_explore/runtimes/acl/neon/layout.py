"""NEReshapeLayer, NEPadLayer and NEConcatenateLayer."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.types.dtypes import ASYMMETRIC_8
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.layout import get_concatenation_axis
from acl_explore.runtimes.acl.common import LAYER_DTYPES, build_scalar_quantization
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import build_vector_quantization
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.layout_common import (
    build_copy_recipe,
    build_requantizing_concatenation,
    check_same_dtype,
    check_same_quantization,
)

_AXIS_NAMES = ("Width", "Height", "Depth", "Batch")  # in ACL's order
_LANES = 16


@NEON.rules("reshape")
def check_reshape(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_same_dtype(case)
    if case.inputs["x"].dtype.is_quantized:
        yield check_same_quantization(case)
    yield check_acl_shapes(case, platform)


@NEON.rules("pad")
def check_padding(case: Case, platform: Platform) -> Iterator[Check]:
    padding = case.attrs["padding"]
    pads_outer_axis = any(map(any, padding[:-4]))
    yield Check("only the last 4 axes are padded", not pads_outer_axis, f"padding is {padding}")
    yield check_same_dtype(case)


@NEON.rules("concatenate")
def check_concatenation(case: Case, platform: Platform) -> Iterator[Check]:
    yield Check("there are at least 2 inputs", len(case.inputs) > 1, f"{len(case.inputs)} given")
    axis = _get_acl_axis(case)
    yield Check("the axis is one of the last 4", axis < 4, f"it is axis {axis} in ACL's order")
    if axis == 2:
        yield check_dtype("x0", case.dtypes[0], LAYER_DTYPES)
    yield check_same_dtype(case)


@NEON.models("reshape", "pad")
def build_data_movement_recipe(case: Case, platform: Platform) -> Recipe:
    return build_copy_recipe(case, "NEPadLayerKernel" if case.op == "pad" else "CpuReshapeKernel")


@NEON.models("concatenate")
def build_concatenation_recipe(case: Case, platform: Platform) -> Recipe:
    axis, output_type = _get_acl_axis(case), case.output
    kernel = f"CpuConcatenate{_AXIS_NAMES[axis]}Kernel"
    if output_type.dtype not in ASYMMETRIC_8:
        return build_copy_recipe(case, kernel)

    def build_requantization(name: str, x: Tensor) -> Recipe:
        if axis == 3 and x.shape[-1] >= 2 * _LANES:
            raise NotModelled(
                f"{kernel} requantises only the first vector of each row, so with rows of "
                f"{x.shape[-1]} the real library leaves part of its output unwritten"
            )
        dequantization = build_dequantization(name, x)
        body = *dequantization, *build_vector_quantization(output_type)
        tail = Tail((*dequantization, *build_scalar_quantization(output_type)), _LANES)
        return Recipe(body, x.shape, tail=tail)

    return build_requantizing_concatenation(case, kernel, build_requantization)


def _get_acl_axis(case: Case) -> int:
    return case.inputs["x0"].data.ndim - 1 - get_concatenation_axis(case)
