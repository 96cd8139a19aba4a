"""Selects a case's model by its quantisation scheme, as LiteRT's kernels switch on the types."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Model, Runtime
from acl_explore.core.types.dtypes import (
    F16,
    F32,
    QASYMM4_SIGNED,
    QASYMM16_SIGNED,
    QSYMM4,
    S8,
    S32,
    S64,
    DType,
    TensorType,
)
from acl_explore.core.types.granularity import PER_AXIS
from acl_explore.operators.matrices import PER_CHANNEL_MULTIPLIERS
from acl_explore.operators.weighted import GROUPS

# The optional types and attributes that the models and rules here handle.
FEATURES = (
    *(S8, S64, QASYMM16_SIGNED, QSYMM4, QASYMM4_SIGNED, PER_AXIS, GROUPS, PER_CHANNEL_MULTIPLIERS),
    *("asymmetric_inputs", "power_of_two_scales", "aliased_inputs"),
)


class Scheme(StrEnum):
    INT8 = "8-bit quantised tensors"  # here and below, the weights may have 4 bits
    INT16 = "16-bit quantised tensors"
    FLOAT = "float tensors"
    DYNAMIC_RANGE = "float inputs with quantised weights"
    INTEGER = "plain integers"


QUANTIZED = Scheme.INT8, Scheme.INT16
_MODELS: dict[tuple[Runtime, str], dict[Scheme, Model]] = {}


def is_8_bit(dtype: DType) -> bool:
    """Return whether `dtype` is a file's quantised UINT8 or INT8."""
    return dtype.is_quantized and dtype.bits == 8 and not dtype.is_float


def is_4_bit(dtype: DType) -> bool:
    """Return whether `dtype` is a file's quantised INT4."""
    return dtype in (QSYMM4, QASYMM4_SIGNED)


def is_16_bit(dtype: DType) -> bool:
    """Return whether `dtype` is a file's quantised INT16."""
    return dtype.is_quantized and dtype.storage is np.int16


def find_scheme(case: Case) -> Scheme | None:
    """Return the scheme of `case`, or None if its combination of types is not modelled."""
    types = {name: type for name, type in case.types.items() if name != "bias"}
    dtypes = [type.dtype for type in types.values()]
    if case.op != "dequantize" and not all(map(_has_supported_granularity, types.values())):
        return None
    if case.operator.category is Category.CONVERSION:
        return _find_conversion_scheme(case)
    if any(type.axis is not None for name, type in types.items() if name != "weights"):
        return None
    if case.operator.category is Category.OUTPUT_STAGE:
        dtypes = dtypes[-1:]
    if case.operator.category is Category.LAYER:
        return _find_layer_scheme(case)
    if all(map(is_8_bit, dtypes)):
        return Scheme.INT8
    if all(map(is_16_bit, dtypes)) or (
        case.op == "softmax" and is_8_bit(dtypes[0]) and is_16_bit(dtypes[1])
    ):
        return Scheme.INT16
    if len(set(dtypes)) > 1 or dtypes[0].is_quantized:
        return None
    return Scheme.FLOAT if dtypes[0] is F32 else None if dtypes[0].is_float else Scheme.INTEGER


def _has_supported_granularity(type: TensorType) -> bool:
    return type.axis is None or (type.dtype.compute_type is np.int8 and not np.any(type.offset))


def _find_conversion_scheme(case: Case) -> Scheme | None:
    if (case.op == "dequantize") != (case.output.dtype is F32):
        return None
    if case.dtypes == (F16, F32):
        return Scheme.FLOAT
    types = [type for type in case.types.values() if type.dtype is not F32]
    if any(type.axis is not None and (len(types) == 2 or type.dtype.bits > 8) for type in types):
        return None
    if case.op == "dequantize" and is_4_bit(case.dtypes[0]):
        return Scheme.INT8
    if types and all(is_8_bit(type.dtype) for type in types):
        return Scheme.INT8
    is_supported = (
        is_8_bit(t.dtype) or is_16_bit(t.dtype) or (t.dtype is S32 and t.scale) for t in types
    )
    return Scheme.INT16 if types and all(is_supported) else None


def _find_layer_scheme(case: Case) -> Scheme | None:
    x, weights, out = case.inputs["x"].dtype, case.inputs["weights"].dtype, case.output.dtype
    bias = case.inputs["bias"].dtype if "bias" in case.inputs else None
    has_int8_weights = weights.is_quantized and weights.compute_type is np.int8
    if x is out is F32 and bias in (None, F32):
        return (
            Scheme.FLOAT if weights is F32 else Scheme.DYNAMIC_RANGE if has_int8_weights else None
        )
    if is_16_bit(x) and is_16_bit(out) and has_int8_weights and bias in (None, S32, S64):
        return Scheme.INT16
    has_one_storage = x.storage is weights.compute_type is out.storage and weights.is_quantized
    is_int8 = has_one_storage and is_8_bit(x) and is_8_bit(out) and bias in (None, S32)
    return Scheme.INT8 if is_int8 else None


def describe_out_of_range_offsets(case: Case) -> str:
    """Return the offsets that are not codes of their own type, or "" if there are none."""
    return "; ".join(
        f"the offset of {name}, {type.offset}, is outside {type.dtype}"
        for name, type in case.types.items()
        if not type.is_offset_in_range
    )


def require_offsets_in_range(case: Case) -> None:
    """Raise NotModelled if an offset is not a code of its own type."""
    if reason := describe_out_of_range_offsets(case):
        raise NotModelled(reason)


def create_type_error(case: Case) -> NotModelled:
    types = ", ".join(f"{name} {type}" for name, type in case.types.items())
    return NotModelled(f"{case.op} is not modelled for these types: {types}")


def register_model(
    runtime: Runtime, schemes: Scheme | tuple[Scheme, ...], *ops: str
) -> Callable[[Any], Any]:
    """Return a decorator for a model that was verified for `schemes`.

    A case of any other scheme goes to `runtime.base`.
    """

    def register(model: Model) -> Model:
        for op in ops:
            models = _MODELS.setdefault((runtime, op), {})
            models |= dict.fromkeys(schemes if isinstance(schemes, tuple) else [schemes], model)
            runtime.models(op, features=FEATURES)(partial(_build_recipe, runtime, models))
        return model

    return register


def _build_recipe(runtime: Runtime, models: Mapping[Scheme, Model], case: Case) -> Recipe:
    if (scheme := find_scheme(case)) is None:
        raise create_type_error(case)
    require_offsets_in_range(case)
    if scheme in models:
        return models[scheme](case)
    if runtime.base is None:
        raise NotModelled(f"LiteRT's {case.op} is not modelled for {scheme}")
    return runtime.base.build_unchecked_recipe(case)
