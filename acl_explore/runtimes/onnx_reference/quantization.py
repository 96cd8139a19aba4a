"""QuantizeLinear and DequantizeLinear. Requantisation is one after the other."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step, Steps, evaluate_steps
from acl_explore.core.recipes.steps import Add, Cast, Clamp, Divide, Narrow
from acl_explore.core.types.dtypes import BF16, F16, F32, FP4_E2M1, FP8_E5M2, DType, TensorType
from acl_explore.core.types.float_formats import round_to_format
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.activations import get_relu_range
from acl_explore.runtimes.onnx_reference import SPECIFICATION
from acl_explore.runtimes.onnx_reference.rules import FEATURES, check_offsets, check_output_scales
from acl_kernels.arithmetic import Overflow, Rounding, Value

EVEN = Rounding.TO_NEAREST_EVEN
CONVERSION_FEATURES = FEATURES | {BF16}


@dataclass(frozen=True, eq=False)
class RoundToFormat(Step):
    """Rounds to the precision of a float format, with no limit on the exponent."""

    format: DType
    rounding: Rounding = EVEN
    label = "round"

    def apply(self, x: Value) -> Value:
        return round_to_format(x, self.format, self.rounding)

    def show(self, x: str) -> str:
        return f"{x} to the precision of {self.format}, {self.rounding}"


@dataclass(frozen=True, eq=False)
class NarrowToFormat(Narrow):
    """The overflow step of a type that NumPy lacks, whose codes are held in `dtype`.

    Without saturation, a float overflows to infinity, or to NaN in a format without infinities.
    FP4 has neither, and always saturates.
    """

    format: DType = field(kw_only=True)

    def apply(self, x: Value) -> Value:
        low, high = self.format.low, self.format.high
        if self.overflow == Overflow.SATURATE or self.format is FP4_E2M1:
            x = np.where(x < low, low, np.where(x > high, high, x))
        elif self.format.is_float:
            x = np.where(
                np.abs(x) > high, x * (np.inf if self.format in (BF16, FP8_E5M2) else np.nan), x
            )
        else:
            x = ((x - low) & (high - low)) + low
        return x.astype(self.dtype)

    def show(self, x: str) -> str:
        return f"{x} into {self.format}"


def _build_narrowing(dtype: DType, overflow: Overflow = Overflow.SATURATE) -> Narrow:
    if dtype.storage is dtype.compute_type:
        return Narrow(dtype.storage, overflow)
    return NarrowToFormat(dtype.compute_type, overflow, format=dtype)


def build_rounding(output: TensorType, shape: Shape = ()) -> Steps:
    """Return the steps from a float in units of the output's scale to an unsaturated code."""
    if output.dtype is FP4_E2M1:  # the offset is 0, but adding it changes −0 to +0
        return Add(np.float32(0), name="add the output's offset"), RoundToFormat(output.dtype)
    if output.dtype.is_float:
        return (RoundToFormat(output.dtype),)
    return RoundClamped(EVEN), Add(output.expand_offsets(shape), name="add the output's offset")


def build_quantization(output: TensorType, shape: Shape = ()) -> Steps:
    """Return the steps of QuantizeLinear. The last one is the saturation."""
    divide = Divide(output.expand_scales(shape), name="divide by the output's scale")
    return divide, *build_rounding(output, shape), _build_narrowing(output.dtype)


def apply_steps(steps: Steps, values: np.ndarray) -> np.ndarray:
    """Return `values` after `steps`, which contain no source."""
    with np.errstate(all="ignore"):
        *_, result = evaluate_steps((Read("values"), *steps), lambda _: values)
    return np.asarray(result)


def quantize_activation_range(case: Case) -> np.ndarray:
    """Return the int32 codes of a ReLU's bounds: on 8-bit codes, a ReLU is a Clip between them."""
    bounds = np.array(get_relu_range(case.attrs), np.float32)
    return apply_steps(build_quantization(case.output), bounds).astype(np.int32)


def build_saturation(case: Case) -> Steps:
    """Return the last steps of an integer kernel: any fused activation, and the saturation."""
    narrow = Narrow(case.output.dtype.storage)
    if not (activation := case.attrs.get("activation")):
        return (narrow,)
    return Clamp(*quantize_activation_range(case), name=f"clip for {activation}"), narrow


@SPECIFICATION.rules("quantize", features=CONVERSION_FEATURES)
def check_quantize(case: Case) -> Iterator[Check]:
    x, dtype = case.inputs["x"], case.output.dtype
    is_real = x.dtype.is_float or x.scale is not None
    yield Check("x is a float or has a scale", is_real, f"x is {x.type}", "x as F32")
    is_valid, actual = dtype.is_quantized or dtype is BF16, f"the output is {dtype}"
    yield Check("the output is quantised or BF16", is_valid, actual, "the output as QASYMM8")
    yield from check_offsets(case)
    yield check_output_scales(case)


@SPECIFICATION.rules("dequantize", features=CONVERSION_FEATURES)
def check_dequantize(case: Case) -> Iterator[Check]:
    x = case.inputs["x"]
    is_valid = x.scale is not None or x.dtype is BF16
    yield Check("x has a scale or is BF16", is_valid, f"x is {x.type}", "x as QASYMM8")
    yield check_dtype("the output", case.output.dtype, (F32, F16, BF16))
    yield from check_offsets(case)


@SPECIFICATION.models("quantize", "dequantize", features=CONVERSION_FEATURES)
def build_conversion_recipe(case: Case) -> Recipe:
    """The scales are float32, so the arithmetic is too. BF16 has no scale, and needs only Cast."""
    x, output = case.inputs["x"], case.output
    steps = build_dequantization("x", x)
    kernels = ["DequantizeLinear"] * (x.scale is not None)
    if output.dtype.is_quantized:
        steps += build_quantization(output, case.shape)
        kernels.append("QuantizeLinear")
    elif output.dtype is BF16:
        steps += RoundToFormat(BF16), _build_narrowing(BF16, Overflow.WRAP)
    elif output.dtype is F16:
        steps += (Cast(np.float16),)
    return Recipe(steps, case.shape, ", ".join(kernels) or "Cast")
