"""Pooling, data movement, maximum and minimum. These functions have no quantisation parameters."""

from collections.abc import Iterator
from dataclasses import replace

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.validation import Check
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.runtimes.cmsis_nn.common import (
    INT8_OR_INT16,
    check_signature,
    has_empty_window,
    register_model,
    register_rules,
)
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import RescaleBuilder
from acl_explore.runtimes.tflite_micro.common import check_max_rank

_FUNCTIONS = {
    "reshape": "arm_reshape_s8",
    "pad": "arm_pad_s8",
    "transpose": "arm_transpose_s8",
    "concatenate": "arm_concatenation_s8",
    "maximum": "arm_maximum_s8",
    "minimum": "arm_minimum_s8",
}


@register_rules("pool2d")
def check_pool(case: Case) -> Iterator[Check]:
    yield from check_signature(case, INT8_OR_INT16, "x")
    if case.attrs["kind"] == "AVG" and not case.shape_error:
        actual = f"padding is {case.attrs['padding']}"
        passed = not has_empty_window(build_pool_windows(case))
        yield Check("no window lies wholly in the padding", passed, actual)


@register_model("pool2d")
def build_pool(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    if has_empty_window(build_pool_windows(case)):
        raise NotModelled("a window lies wholly in the padding, so its output is never written")
    function = "arm_avgpool" if case.attrs["kind"] == "AVG" else "arm_max_pool"
    kernel = f"{function}_s{case.output.dtype.bits}"
    return replace(REFERENCE.build_unchecked_recipe(case), kernel=kernel)


@register_rules(*_FUNCTIONS)
def check_layout(case: Case) -> Iterator[Check]:
    yield from check_signature(case, ("int8",), *case.inputs)
    if case.op != "reshape":
        yield check_max_rank(case, 4)
    if case.op == "concatenate":
        yield check_same_quantization(case)


@register_model(*_FUNCTIONS)
def build_layout(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    return replace(REFERENCE.build_unchecked_recipe(case), kernel=_FUNCTIONS[case.op])
