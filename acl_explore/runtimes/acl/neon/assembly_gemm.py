"""The quantised kernels of arm_gemm: their offsets, and the Requantize32 output stage."""

from dataclasses import dataclass, fields

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Detail, Inputs, Steps
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.dtypes import S32
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check
from acl_explore.runtimes.acl.neon.pair_overflow import StepsAndBugs
from acl_explore.runtimes.acl.requantization import (
    build_vector_rescale,
    compute_real_multiplier,
    encode_real_multiplier,
)
from acl_explore.runtimes.acl.weighted import build_clamped_output, compute_activation_bounds


@dataclass(frozen=True, eq=False)
class LowpCore(Accumulate):
    """The same sum, traced as ACL's layers configure it: GEMMLowp adds its negated offsets."""

    label = "GEMMLowp core"

    @classmethod
    def from_sums(cls, sums: Accumulate) -> LowpCore:
        return cls(**{field.name: getattr(sums, field.name) for field in fields(sums)})

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return (
            Detail("a_offset", -np.int64(self.input_offset), "x's offset, negated"),
            Detail("b_offset", -np.int64(self.weight_offset), "the weights' offset, negated"),
            *super().get_details(inputs, index),
        )


def build_requantize32_recipe(
    case: Case, accumulation: StepsAndBugs, is_single_rounding: bool, kernel: str
) -> Recipe:
    """Return `accumulation` and the assembly kernels' output stage, which clamps for a ReLU."""
    sums, bugs = accumulation
    multiplier, exponent = encode_real_multiplier(compute_real_multiplier(case))
    rescale = build_vector_rescale(multiplier, exponent, is_single_rounding)
    return Recipe((*sums, *rescale, *_build_fused_output(case)), case.shape, kernel, faults=bugs)


def _build_fused_output(case: Case) -> Steps:
    if (activation := case.attrs.get("activation")) is None:
        return build_output_conversion(case.output)
    bounds, dtype = compute_activation_bounds(case), case.output.dtype
    if activation == "RELU" and not case.output.is_offset_in_range:
        raise NotModelled(
            f"the output is {case.output}: RELU's lower bound is then outside the type, and the "
            "result depends on the kernel"
        )
    if activation != "RELU" and np.abs(bounds).max() >= 2**31:
        if case.op == "fully_connected":  # round() saturates to an int; the convolutions lround()
            offset = case.output.offset
            bounds = (bounds - offset).clip(S32.low, S32.high) + offset
        low, high = bounds = bounds.astype(np.int64).astype(np.int32)
        if (
            low.clip(dtype.low, dtype.high) > high.clip(dtype.low, dtype.high)
            or case.output.scale < 2**-50
        ):
            raise NotModelled(f"{activation}'s bounds overflow for an output of {case.output}")
    return build_clamped_output(case, bounds, f"clamp: {activation}")


def check_finite_multiplier(case: Case) -> list[Check]:
    """Return the rule of calculate_quantized_multiplier(), for a quantised layer."""
    x, weights, *_ = case.types.values()
    if not x.dtype.is_quantized or x.axis is not None or case.output.axis is not None:
        return []
    multiplier = compute_real_multiplier(case)
    rule = "x's scale × the weights' ÷ the output's is finite in float32"
    actual = f"it is {'at most ' * (weights.axis is not None)}{format_float32(np.max(multiplier))}"
    return [Check(rule, bool(np.isfinite(multiplier).all()), actual)]
