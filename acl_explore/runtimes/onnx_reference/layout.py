"""The operators that copy codes. Concat requantises the inputs of another type."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.runtimes.layout_common import (
    build_copy_recipe,
    build_rearrangement_recipe,
    build_requantizing_concatenation,
    check_same_dtype,
    check_same_quantization,
)
from acl_explore.runtimes.onnx_reference import SPECIFICATION
from acl_explore.runtimes.onnx_reference.quantization import build_quantization
from acl_explore.runtimes.onnx_reference.rules import check_offsets

_REARRANGEMENT_KERNELS = {"transpose": "Transpose", "tile": "Tile"}


@SPECIFICATION.rules("reshape", "pad")
def check_copy(case: Case) -> Iterator[Check]:
    yield check_same_dtype(case)
    yield check_same_quantization(case)


@SPECIFICATION.rules(*_REARRANGEMENT_KERNELS)
def check_rearrangement(case: Case) -> Iterator[Check]:
    x_type = case.inputs["x"].type
    actual, fix = f"{x_type} → {case.output}", f"the output as {x_type}"
    yield Check("the output has x's type", x_type == case.output, actual, fix)


@SPECIFICATION.models(*_REARRANGEMENT_KERNELS)
def build_indexing_recipe(case: Case) -> Recipe:
    return build_rearrangement_recipe(case, _REARRANGEMENT_KERNELS[case.op])


@SPECIFICATION.rules("concatenate")
def check_concatenation(case: Case) -> Iterator[Check]:
    if not all(dtype.is_quantized for dtype in case.dtypes):
        yield check_same_dtype(case)
    yield from check_offsets(case)


@SPECIFICATION.models("reshape", "pad")
def build_movement_recipe(case: Case) -> Recipe:
    return build_copy_recipe(case, case.op.title())


@SPECIFICATION.models("concatenate")
def build_concatenation_recipe(
    case: Case, kernel: str = "DequantizeLinear, Concat, QuantizeLinear"
) -> Recipe:
    if not case.output.dtype.is_quantized:
        return build_copy_recipe(case, "Concat")

    def build_requantization(name: str, x: Tensor) -> Recipe:
        return Recipe((*build_dequantization(name, x), *build_quantization(case.output)), x.shape)

    return build_requantizing_concatenation(case, kernel, build_requantization)
