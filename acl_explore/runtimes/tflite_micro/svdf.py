"""SVDF. Unlike LiteRT's, the integer kernel also supports an int8 state, and a state offset."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_output_conversion,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Add, Cast, Narrow, Subtract
from acl_explore.core.validation import Check
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import (
    RescaleBuilder,
    compute_real_multiplier,
    list_shift_overflows,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.schemes import create_type_error
from acl_explore.runtimes.litert.svdf import MemorySum
from acl_explore.runtimes.shared_steps import build_bias_addition
from acl_explore.runtimes.tflite_micro.common import (
    FLOAT_OR_INT8,
    check_storage,
    register_model,
    register_rules,
)

MAX_BIAS_SCALE_ERROR = 1e-5
_INTEGER_STORAGE = {
    "feature_weights": ("int8",),
    "time_weights": ("int8", "int16"),
    "state": ("int8", "int16"),
    "bias": ("int32",),
    "the output": ("int8",),
}


def check_types(case: Case) -> Iterator[Check]:
    """Check the other tensors' types against x's."""
    for name, allowed in _INTEGER_STORAGE.items():
        if name in case.types:
            is_float = case.dtypes[0].is_float
            yield check_storage(name, case.types[name].dtype, ("float32",) if is_float else allowed)


def check_bias_scale(case: Case, bias_scale: float) -> Check:
    expected = (case.inputs["state"].scale or 0) * (case.inputs["time_weights"].scale or 0)
    return Check(
        f"the bias's scale is within {MAX_BIAS_SCALE_ERROR} of the state's times time_weights'",
        abs(bias_scale - expected) < MAX_BIAS_SCALE_ERROR,
        f"it is {bias_scale:g}",
        f"a bias scale of {expected:g}",
    )


@register_rules("svdf")
def check_svdf(case: Case) -> Iterator[Check]:
    yield check_storage("x", case.dtypes[0], FLOAT_OR_INT8)
    yield from check_types(case)
    bias, rule = case.inputs.get("bias"), "the layer has a bias (or TFLite Micro crashes)"
    yield Check(rule, bias is not None, "it has none" * (bias is None), "a bias of zeros")
    if bias is not None and bias.scale and not case.shape_error:
        yield check_bias_scale(case, bias.scale)


def build_integer_svdf(case: Case, kernel: str, build_rescale: RescaleBuilder) -> Recipe:
    """A feature saturates before the state's offset is added, so the sum can wrap around."""
    x, state = case.inputs["x"], case.inputs["state"]
    weights, time_weights = case.inputs["feature_weights"], case.inputs["time_weights"]
    has_scales = all(type.scale for name, type in case.types.items() if name != "bias")
    if not has_scales or weights.offset or time_weights.offset:
        raise create_type_error(case)
    if state.data.dtype != time_weights.data.dtype:
        raise NotModelled("the kernel reads the state as if it had the type of time_weights")

    layer = Case("fully_connected", {"x": x, "weights": weights}, state.type)
    multiplier = quantize_multiplier(compute_real_multiplier(layer, "x", "weights"))
    features: Steps = accumulate(layer), *build_rescale(*multiplier), Narrow(state.dtype.storage)
    corrections: Steps = ()
    if offset := np.int32(state.offset):
        features += Add(offset, name="add the state's offset"), Cast(state.dtype.storage)
        totals = time_weights.codes.reshape(case.shape[-1], -1).sum(1, np.int32)
        corrections += (Subtract(offset * totals, name="subtract the state's offsets"),)
    sums = MemorySum(Recipe(features, layer.shape), time_weights.codes.astype(np.int16), case.shape)
    multiplier = quantize_multiplier(compute_real_multiplier(case, "state", "time_weights"))
    steps = sums, *corrections, *build_bias_addition(case), *build_rescale(*multiplier)

    bugs = *list_shift_overflows(features, layer.shape), *list_shift_overflows(steps, case.shape)
    activation = case.attrs["activation"]
    if activation and (activation != "RELU" or case.output.offset > -128):
        bugs += (KnownBug(f"the integer kernel does not apply {activation}."),)
    return Recipe((*steps, *build_output_conversion(case.output)), case.shape, kernel, faults=bugs)


@register_model("svdf")
def build_svdf(case: Case) -> Recipe:
    if case.dtypes[0].is_float:
        return REFERENCE.build_unchecked_recipe(case)
    return build_integer_svdf(case, "EvalIntegerSvdfReference", build_double_rounding_rescale)
