"""BATCH_MATMUL. Every build runs the reference kernel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.matrix_product import MatrixProduct, orient_matrices
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Detail, Inputs, Source, Steps
from acl_explore.core.recipes.steps import Cast, Multiply, Narrow, Product
from acl_explore.core.types.dtypes import F32, S32
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check
from acl_explore.operators.matmul import build_matrix_product, get_matrix_shape
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import REFERENCE, rules
from acl_explore.runtimes.litert.common import (
    compute_real_multiplier,
    finish_recipe,
    get_scale,
    is_per_channel,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.dynamic_range import DynamicScale, QuantizedRows, quantize_rows
from acl_explore.runtimes.litert.floats import MAX_FLOAT32, SMALLEST_NORMAL, ReadFinite
from acl_explore.runtimes.litert.int16_layers import build_int64_rescale
from acl_explore.runtimes.litert.schemes import FEATURES, require_offsets_in_range

MAX_RANK = 5
_KERNEL = "reference_ops::BatchMatMul"
# The storage types of the output, by those of a and b.
_OUTPUT_STORAGE = {
    ("float32", "float32"): ("float32",),
    ("float32", "int8"): ("float32",),
    ("int8", "int8"): ("int8", "int32", "float32", "float16"),
    ("int16", "int16"): ("int16",),
    ("int16", "int8"): ("int16",),
}


@REFERENCE.rules("matmul")
def check_matmul(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    a, b = case.inputs.values()
    rank = max(a.data.ndim, b.data.ndim)
    yield Check(f"a and b have at most {MAX_RANK} dimensions", rank <= MAX_RANK, f"{rank}")
    allowed = _OUTPUT_STORAGE.get((a.dtype.storage_name, b.dtype.storage_name))
    pairs = ", ".join(map(" × ".join, _OUTPUT_STORAGE))
    actual = f"{a.dtype} × {b.dtype}"
    yield Check(f"a × b is one of {pairs}", bool(allowed), actual, "both as QASYMM8_SIGNED")
    if allowed:
        yield rules.check_storage("the output", case.output.dtype, allowed)
    if a.dtype is F32 or a.dtype.bits == 16 or case.output.dtype is S32:
        types = ", ".join(str(type) for type in case.types.values() if np.any(type.offset))
        yield Check("with a float or int16 a, or an S32 output, offsets are 0", not types, types)


@REFERENCE.models("matmul", features=FEATURES)
def build_matmul(case: Case) -> Recipe:
    (a, b), out = case.inputs.values(), case.output
    require_offsets_in_range(case)
    if b.dtype is F32:
        return build_float_matmul(case, f"{_KERNEL}, float32")
    is_quantized = b.dtype.is_quantized and not b.type.block_size
    if a.dtype is F32 and is_quantized:
        _require_valid_row_indices(case)
        return build_dynamic_range_matmul(case, "EvalHybrid", case.attrs["asymmetric_inputs"])
    if out.dtype is S32 and not is_per_channel(b.type) and out.scale is None:
        return Recipe((accumulate(case), Narrow(np.int32)), case.shape, _KERNEL)
    has_output_type = out.dtype.is_float or (out.dtype.is_quantized and out.axis is None)
    if not (is_quantized and a.dtype.is_quantized and has_output_type) or is_per_channel(b.type):
        raise NotModelled(f"LiteRT's matmul is not modelled for {a.type} × {b.type} → {out}")
    if out.dtype.is_float:
        return _build_dequantized_product(case)
    multiplier = quantize_multiplier(compute_real_multiplier(case, "a", "b"))
    steps: Steps = accumulate(case), *build_double_rounding_rescale(*multiplier)
    if a.dtype.bits == 16:
        steps = build_matrix_product(case), Cast(np.int64), *build_int64_rescale(*multiplier)
    return finish_recipe(case, _KERNEL, steps)


def _build_dequantized_product(case: Case) -> Recipe:
    sums, (a, b) = accumulate(case), case.inputs.values()
    if sums.depth * 255**2 >= 2**31:
        raise NotModelled(f"a sum of {sums.depth:,} products can exceed 32 bits")
    scale = np.float64(get_scale(a.type)) * get_scale(b.type)
    if scale < SMALLEST_NORMAL:
        raise NotModelled(f"the product of the scales, {scale:g}, is subnormal in float32")
    steps: Steps = sums, Multiply(scale, name="multiply in float64"), Cast(np.float32)
    steps += () if case.output.dtype is F32 else (Cast(np.float16),)
    return Recipe(steps, case.shape, f"{_KERNEL}Int8ToFloat")


def build_float_matmul(case: Case, kernel: str) -> Recipe:
    """Whatever the order of the sum, each term is rounded at most once for each other term."""
    product, depth = build_matrix_product(case), get_matrix_shape(case, "a")[-1]

    def compute_bound(inputs: Inputs) -> np.ndarray:
        magnitudes = {name: np.abs(inputs[name]) for name in "ab"}
        total = product.values(magnitudes)
        flushed = (
            depth * float(SMALLEST_NORMAL) * (2 + max(map(float, map(np.max, magnitudes.values()))))
        )
        error = np.expm1((depth + 3) * ROUNDING_ERROR) * total + flushed
        return np.where(total < MAX_FLOAT32 / 2, error, np.inf)

    return Recipe((product, Cast(np.float32)), case.shape, kernel, bound=compute_bound)


def _require_valid_row_indices(case: Case) -> None:
    """The hybrid kernel advances by one matrix's scales and row sums on every batch axis."""
    a, b = (list(x.shape[:-2]) for x in case.inputs.values())
    if a and b and b[-1] == 1 and not case.attrs["transpose_a"]:  # that axis joins a's rows
        a, b = a[:-1], b[:-1]
    has_wrong_scales = sum(n > 1 for n in a) > 1
    has_wrong_sums = sum(n > 1 for n in b) > 1 or (len(b) == 3 and b[0] > 1)
    if has_wrong_scales or (has_wrong_sums and case.attrs["asymmetric_inputs"]):
        raise NotModelled(
            "with several batch axes, the kernel for a float a and an int8 b reads the scales or "
            "the row sums of another matrix"
        )


@dataclass(frozen=True, eq=False)
class QuantizedProduct(Source):
    """Σ (code − offset) × b, where each row of a is first quantised."""

    transpose_a: bool
    transpose_b: bool
    is_asymmetric: bool
    label = "quantise a and accumulate"

    def quantize(self, inputs: Inputs) -> QuantizedRows:
        a = orient_matrices(ReadFinite("a").values(inputs), self.transpose_a)
        return quantize_rows(a, math.prod(a.shape[:-1]), self.is_asymmetric)

    @property
    def product(self) -> MatrixProduct:
        return MatrixProduct(False, self.transpose_b)

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.product.values({**inputs, "a": self.quantize(inputs).codes})

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return self.product.get_details({**inputs, "a": self.quantize(inputs).codes}, index)

    def show(self) -> str:
        return "Σ round(a's row ÷ its scale) × b's column"


def build_dynamic_range_matmul(case: Case, kernel: str, is_asymmetric: bool) -> Recipe:
    """The integer sum is exact, except for the codes of a that lie on a rounding boundary."""
    sums = QuantizedProduct(case.attrs["transpose_a"], case.attrs["transpose_b"], is_asymmetric)
    scales = DynamicScale(sums.quantize, (*get_matrix_shape(case, "a")[:-1], 1), name="a's scale")
    b_scales = np.float64(get_scale(case.inputs["b"].type))
    rescale = Product(np.float64), Multiply(b_scales, name="multiply by b's scale")

    def compute_bound(inputs: Inputs) -> np.ndarray:
        codes, _, is_ambiguous = sums.quantize(inputs)
        b = np.abs(inputs["b"].astype(np.int16))
        # The offset's term is computed in float32, so its rounding error does not cancel.
        rounding = 12 * ROUNDING_ERROR * (np.abs(codes) + 256 * is_asymmetric)
        errors = sums.product.values({"a": is_ambiguous + rounding, "b": b})
        flushed = (errors / ROUNDING_ERROR + 4) * float(SMALLEST_NORMAL)
        return np.asarray(errors * scales.values(inputs) * b_scales + flushed)

    return Recipe(
        (sums, scales, *rescale, Cast(np.float32)), case.shape, kernel, bound=compute_bound
    )
