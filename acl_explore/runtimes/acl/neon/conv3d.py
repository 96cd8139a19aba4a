"""CpuDirectConv3d."""

from collections.abc import Callable, Iterator

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import F16, F32, QASYMM8, QASYMM8_SIGNED
from acl_explore.core.types.shapes import format_shape
from acl_explore.core.validation import SHAPE_RULE, Check, check_dtype
from acl_explore.operators.convolutions import check_weights, compute_output_shape, get_layout
from acl_explore.operators.weighted import check_bias, get_output_channel_count
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_fp16_support
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.weighted import build_scalar_layer_recipe, check_bias_dtype
from acl_explore.runtimes.float_layers import build_float_layer_recipe

_DTYPE_NAMES = {F16: "fp16", F32: "fp32", QASYMM8: "qasymm8", QASYMM8_SIGNED: "qasymm8_signed"}


@NEON.rules("conv3d")
def check_conv3d(case: Case, platform: Platform) -> Iterator[Check]:
    """Yield the rules in the order of CpuDirectConv3dKernel's validate_arguments()."""
    x_dtype, weight_dtype = case.dtypes[:2]
    layout, dilation = get_layout(case, "x"), case.attrs["dilation"]
    other_layouts = {name: get_layout(case, name) for name in ("weights", "the output")}
    yield Check("every tensor is given", True, ", ".join(case.inputs))
    yield Check("the layout is NDHWC", layout == "NDHWC", f"x is {layout}", "layout=NDHWC")
    actual = ", ".join(f"{name}: tagged {other}" for name, other in other_layouts.items())
    actual += "; the weights' axes are DHWIO under any tag"
    has_one_layout = set(other_layouts.values()) == {layout}
    yield Check("the layouts are the same", has_one_layout, actual, f"all {layout}")
    yield from check_fp16_support(x_dtype, platform)
    yield check_dtype("x", x_dtype, LAYER_DTYPES)
    rule = f"weights has x's type, {x_dtype}"
    yield check_dtype("weights", weight_dtype, [x_dtype])._replace(rule=rule)
    yield Check("dilation is 1", dilation == (1, 1, 1), f"dilation is {dilation}", "dilation=1")

    shape_check = check_acl_shapes(case, platform)
    weight_check = _run_shape_check("the weights' shape matches x", lambda: check_weights(case))
    yield weight_check._replace(passed=weight_check.passed or shape_check.passed)
    yield from check_bias_dtype(case)
    if weight_check.passed and "bias" in case.inputs:
        rule = "bias has one value for each output channel"
        check = _run_shape_check(rule, lambda: check_bias(case, get_output_channel_count(case)))
        yield check._replace(passed=check.passed or shape_check.passed)
    if shape_check.passed or not case.shape_error:
        yield shape_check
    elif weight_check.passed:  # the bias and the layouts have their own rules
        yield _run_shape_check(
            SHAPE_RULE, lambda: f"the output has shape {format_shape(compute_output_shape(case))}"
        )
    else:
        yield Check(SHAPE_RULE, False, "the output's shape is unknown until the weights match x")
    yield check_dtype("the output", case.output.dtype, [x_dtype])


def _run_shape_check(rule: str, check: Callable[[], str | None]) -> Check:
    """Return `rule`, failed if `check` raises ShapeError. `check` may return the actual value."""
    try:
        return Check(rule, True, check() or "")
    except ShapeError as error:
        return Check(rule, False, str(error))


@NEON.models("conv3d")
def build_conv3d_recipe(case: Case, platform: Platform) -> Recipe:
    kernel = f"CpuDirectConv3dKernel/neon_{_DTYPE_NAMES[case.output.dtype]}_directconv3d"
    if case.output.dtype.is_float:
        return build_float_layer_recipe(case, kernel)
    return build_scalar_layer_recipe(case, platform, accumulate(case), kernel)
