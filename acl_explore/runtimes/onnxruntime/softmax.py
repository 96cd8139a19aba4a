"""QLinearSoftmax: exponentials from a table, summed in float32 and divided in float64."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum, Computed
from acl_explore.core.recipes.steps import Multiply, Quotient
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.validation import Check
from acl_explore.runtimes.onnx_reference.quantization import build_rounding, build_saturation
from acl_explore.runtimes.onnxruntime import COMMON
from acl_explore.runtimes.onnxruntime.common import require_quantized_input
from acl_explore.runtimes.onnxruntime.rules import check_qlinear_types
from acl_explore.runtimes.shared_steps import build_distance_lookup

_MIN_INEXACT_LOGF_LENGTH = 60594  # the shortest row for which glibc's logf is not correctly rounded


@COMMON.rules("softmax")
def check_softmax(case: Case) -> Iterator[Check]:
    if not case.dtypes[0].is_quantized:
        return
    yield from check_qlinear_types(case)
    beta, rule = case.attrs["beta"], "beta is positive, so that it can be folded into x's scale"
    yield Check(rule, beta > 0, f"beta is {format_float32(beta)}", "beta=1")


def _compute_max_exponent(row_length: int) -> float:
    """Return the exponent at which the row's sum stays a factor of e^5 below float32's maximum."""
    exact = math.log(np.finfo(np.float32).max / np.float32(row_length))
    is_near_tie = np.float32(exact - 4e-9) != np.float32(exact + 4e-9)
    if row_length >= _MIN_INEXACT_LOGF_LENGTH and is_near_tie:
        raise NotModelled(f"for a row of {row_length:,} the table depends on the C library's logf")
    return float(np.float32(exact)) - 5


def _build_exponential_table(scale: float, row_length: int) -> np.ndarray:
    """Return exp(max exponent − scale × distance) for each distance below the row's maximum."""
    shift = _compute_max_exponent(row_length) / scale
    return np.array([math.exp((shift - distance) * scale) for distance in range(256)], np.float32)


@COMMON.models("softmax")
@require_quantized_input
def build_softmax_recipe(case: Case) -> Recipe:
    scale = float(np.float32(case.inputs["x"].scale) * np.float32(case.attrs["beta"]))
    level_count = np.float64(np.floor(1 / np.float32(case.output.scale)))
    if not (0 < scale < math.inf and level_count < math.inf):
        raise NotModelled(
            "beta × x's scale and 1 ÷ the output's scale must be positive and finite in float32; "
            f"they are {scale:g} and {level_count:g}"
        )
    table = _build_exponential_table(scale, case.shape[-1])
    exponential = build_distance_lookup(case, table, "exp, from a table")
    exponentials = Computed(Recipe((exponential,), case.shape), name="exps")
    steps = (
        exponential,
        Multiply(level_count, name="multiply by floor(1 ÷ the output's scale)"),
        AxisSum(exponentials, name="sum of the row's exps"),
        Quotient(np.float64),
        *build_rounding(case.output),
        *build_saturation(case),
    )
    return Recipe(steps, case.shape, "QLinearSoftmax")
