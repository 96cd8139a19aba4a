"""Which cases the delegate takes, and which of those XNNPACK then rejects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Model, Runtime
from acl_explore.core.types.dtypes import F16, F32, QASYMM8
from acl_explore.core.validation import Check
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert.common import (
    WEIGHTED_OPS,
    compute_real_multiplier,
    get_scale,
    is_per_channel,
)
from acl_explore.runtimes.litert.output_stage import check_output_stage
from acl_explore.runtimes.litert.rules import (
    check_offset_ranges,
    check_storable,
    check_symmetric_weights,
)
from acl_explore.runtimes.litert.schemes import FEATURES, Scheme, find_scheme, is_4_bit, is_8_bit

type Predicate = Callable[[Case], bool]
type Rules = Callable[[Case], Iterable[Check]]

MAX_RANK = 6  # XNN_MAX_TENSOR_DIMS

_QUANTIZATION_PRESERVING_OPS = (
    *("pool2d", "reduce_max", "resize_bilinear", "pad", "concatenate"),
    *("transpose", "strided_slice", "space_to_depth", "depth_to_space"),
)
_PREDICATES: dict[str, Predicate] = {}
_MODELS: dict[tuple[Runtime, str], dict[Scheme | None, Model]] = {}


def register_support(*ops: str) -> Callable[[Predicate], Predicate]:
    """Return a decorator for the function that says whether the delegate takes a case of `ops`."""

    def register(predicate: Predicate) -> Predicate:
        _PREDICATES.update(dict.fromkeys(ops, predicate))
        return predicate

    return register


def supports_case(case: Case) -> bool:
    """Return whether the delegate takes `case`, if its weights and bias are constants."""
    if case.shape_error or case.op not in _PREDICATES:
        return False
    with np.errstate(all="ignore"):
        return _PREDICATES[case.op](case)


def _has_unmodelled_types(case: Case) -> bool:
    """Return whether the delegate may take `case` with types that LiteRT's kernel rejects."""
    if case.op == "resize_bilinear":
        return is_8_bit(case.dtypes[0]) and case.output.dtype is F32
    return set(case.dtypes) == {F16}


def is_normal(scale: Any) -> bool:
    """Return whether every element of `scale` is a normal, positive float32."""
    info = np.finfo(np.float32)
    return bool(np.all((info.smallest_normal <= scale) & (scale <= info.max)))


def has_one_8_bit_type(case: Case) -> bool:
    """Return whether every tensor is quantised uint8, or every tensor is quantised int8."""
    return find_scheme(case) is Scheme.INT8 and len({dtype.storage for dtype in case.dtypes}) == 1


def is_float_or_8_bit_case(case: Case) -> bool:
    return is_float_case(case) or has_one_8_bit_type(case)


def is_float_case(case: Case) -> bool:
    return set(case.dtypes) == {F32}


def _compute_ratio(case: Case, *names: str) -> float:
    return float(compute_real_multiplier(case, *names, dtype=np.float32))


@register_support(*WEIGHTED_OPS)
def _supports_layer(case: Case) -> bool:
    scheme, weights, bias = find_scheme(case), case.inputs["weights"], case.inputs.get("bias")
    is_dense = case.op == "fully_connected"
    if is_4_bit(weights.dtype) and not (is_dense and weights.data.size // case.shape[-1] % 2 == 0):
        return False
    if scheme is Scheme.DYNAMIC_RANGE:
        return case.op != "depthwise_conv2d" and (is_dense or is_normal(get_scale(weights.type)))
    if scheme is not Scheme.INT8:
        return scheme is Scheme.FLOAT
    if is_dense and weights.dtype is not QASYMM8 and weights.offset:
        return False
    bias_scale = get_scale(case.inputs["x"].type) * get_scale(weights.type)
    has_valid_bias = (is_dense and bias is None) or is_normal(
        (bias is not None and bias.scale) or bias_scale
    )
    return has_valid_bias and (is_dense or is_normal(get_scale(weights.type)))


@register_support("output_stage")
def _supports_output_stage(case: Case) -> bool:
    return find_scheme(case) is Scheme.INT8 and is_normal(get_stage_multiplier(case))


@register_support("quantize", "dequantize")
def _supports_conversion(case: Case) -> bool:
    if find_scheme(case) is not Scheme.INT8 or is_4_bit(case.dtypes[0]):
        return False
    if F32 not in case.dtypes:
        return has_one_8_bit_type(case) and 2**-8 <= _compute_ratio(case, "x") <= 2**7
    type = case.output if case.op == "quantize" else case.inputs["x"].type
    return not is_per_channel(type) and (type.axis or 0) % max(len(case.shape), 1) == 0


@register_support("add", "subtract", "multiply")
def _supports_binary(case: Case) -> bool:
    if not has_one_8_bit_type(case):
        return is_float_case(case)
    if case.op == "multiply":
        return 2**-16 <= _compute_ratio(case, "a", "b") < 2**8
    return all(2**-10 <= _compute_ratio(case, name) < 2**8 for name in "ab")


@register_support("pool2d")
def _supports_pool(case: Case) -> bool:
    has_type = is_float_case(case) or (case.attrs["kind"] == "MAX" and has_one_8_bit_type(case))
    return has_type and all(np.less_equal(case.attrs["stride"], case.attrs["size"]))


@register_support("activation")
def _supports_activation(case: Case) -> bool:
    is_table = case.attrs["activation"] in ("LOGISTIC", "TANH")
    return is_float_case(case) or (is_table and has_one_8_bit_type(case))


@register_support("softmax")
def _supports_softmax(case: Case) -> bool:
    return is_float_case(case) and case.attrs["beta"] == 1


@register_support("mean", "pad", "reshape", "concatenate")
def _supports_reduction_or_layout(case: Case) -> bool:
    if not is_float_or_8_bit_case(case):
        return False
    if case.op == "pad":  # PADV2 is not delegated
        return case.attrs["value"] is None and bool(case.shape)
    if case.op == "concatenate" and not 2 <= len(case.inputs) <= 5:
        return False
    needs_one_type = case.op == "reshape" or (
        case.op == "concatenate" and case.output.dtype is QASYMM8
    )
    return not needs_one_type or check_same_quantization(case).passed


def check_delegated_case(case: Case) -> Iterator[Check]:
    """XNNPACK's own rules. A node that fails one stops the whole model; it does not fall back."""
    yield from check_storable(case)
    yield check_offset_ranges(case)
    types = [type for name, type in case.types.items() if name != "bias" and type.scale]
    subnormal = ", ".join(str(type) for type in types if not is_normal(get_scale(type)))
    yield Check("no scale is subnormal", not subnormal, subnormal, "scales of at least 2^-126")
    if case.operator.category is Category.LAYER and find_scheme(case) is Scheme.INT8:
        ratio = np.max(compute_real_multiplier(case, "x", "weights", dtype=np.float32))
        rule = "x's scale times the weights' is below 256 times the output's"
        yield Check(rule, bool(ratio < 256), f"{ratio:g} times", "a larger output scale")
        if (weights := case.inputs["weights"]).dtype is not QASYMM8:
            yield check_symmetric_weights(weights)
    if case.op == "fully_connected" and find_scheme(case) is Scheme.DYNAMIC_RANGE:
        yield check_symmetric_weights(case.inputs["weights"])
    if case.op == "output_stage":
        yield from check_output_stage(case)
        ratio = np.float32(np.max(get_stage_multiplier(case)))
        yield Check("the multiplier is below 256", bool(ratio < 256), f"it is {ratio:g}")
    is_clamp = case.op == "pool2d" and case.attrs["size"] == (1, 1) and case.attrs["activation"]
    if case.op in _QUANTIZATION_PRESERVING_OPS and not is_clamp:
        yield check_same_quantization(case)


def delegated(
    runtime: Runtime | Iterable[Runtime],
    *ops: str,
    scheme: Scheme | None = Scheme.INT8,
    rules: Rules = check_delegated_case,
) -> Callable[[Model], Model]:
    """Register a model for the cases that the delegate takes. The rest go to `runtime.base`.

    Parameters
    ----------
    runtime
        An XNNPACK target, a runtime that is derived from one, or several.
    ops
        The names of the operators. `register_support` says which of their cases are taken.
    scheme
        The scheme that the model is for; None for all that have no model of their own.
    rules
        The rules for those cases, in place of LiteRT's.

    Returns
    -------
    Callable
        A decorator that returns the model unchanged.
    """

    def register(model: Model) -> Model:
        for target in [runtime] if isinstance(runtime, Runtime) else runtime:
            for op in ops:
                _register_dispatcher(target, op, rules)[scheme] = model
        return model

    return register


def _register_dispatcher(runtime: Runtime, op: str, rules: Rules) -> dict[Scheme | None, Model]:
    """Route `op` on `runtime` through the returned table of models."""
    models, base = _MODELS.setdefault((runtime, op), {}), runtime.base
    assert base is not None
    if base.fallback is not None:  # a node that the delegate leaves must not reach these models
        runtime.fallback = base.fallback

    def build_recipe(case: Case) -> Recipe:
        model = models.get(find_scheme(case), models.get(None)) if supports_case(case) else None
        return model(case) if model else base.build_unchecked_recipe(case)

    def check_case(case: Case) -> Iterable[Check]:
        if supports_case(case):
            return rules(case)
        return () if _has_unmodelled_types(case) else base.checks(case)

    runtime.rules(op, features=FEATURES)(check_case)
    runtime.models(op, features=FEATURES)(build_recipe)
    return models
