"""Registers TFLite Micro's models and rules, and limits the models to the verified types."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Model
from acl_explore.core.types.dtypes import DType
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import rules
from acl_explore.runtimes.litert.schemes import (
    FEATURES,
    Scheme,
    create_type_error,
    find_scheme,
    is_16_bit,
    require_offsets_in_range,
)
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO

# Combinations of storage types that many kernels support.
FLOAT_OR_INT8 = "float32", "int8"
UP_TO_INT16 = *FLOAT_OR_INT8, "int16"
UP_TO_INT32 = *UP_TO_INT16, "int32"


def register_rules(*ops: str) -> Callable[[Any], Any]:
    """Return a decorator for the rules of `ops`."""
    return TFLITE_MICRO.rules(*ops, features=FEATURES)


def register_model(*ops: str) -> Callable[[Model], Model]:
    """Return a decorator for the model of `ops`. It returns the model unchanged."""

    def register(model: Model) -> Model:
        TFLITE_MICRO.models(*ops, features=FEATURES)(partial(_build_recipe, model))
        return model

    return register


def _build_recipe(model: Model, case: Case) -> Recipe:
    require_offsets_in_range(case)
    return model(case)


def require_scheme(case: Case, *allowed: Scheme) -> Scheme:
    """Return the scheme of `case`. Raise NotModelled unless it is `allowed` (default: any)."""
    scheme = find_scheme(case)
    if scheme is None or scheme not in (allowed or Scheme):
        raise create_type_error(case)
    return scheme


def require_one_storage(case: Case) -> None:
    """Raise NotModelled if the storage types differ. Few kernels check: they reinterpret bytes."""
    names = case.operator.fixed_dtype_tensors
    dtypes = [x.dtype for name, x in case.inputs.items() if name not in names]
    if any(dtype.storage_name != case.output.dtype.storage_name for dtype in dtypes):
        raise create_type_error(case)


def require_zero_int16_offsets(case: Case) -> None:
    """Raise NotModelled for an int16 tensor with an offset, which the converter never writes."""
    if any(is_16_bit(type.dtype) and np.any(type.offset) for type in case.types.values()):
        raise create_type_error(case)


def check_storage(name: str, dtype: DType, allowed: tuple[str, ...]) -> Check:
    """Check the storage type. Few kernels support uint8, so suggest int8 for it."""
    check = rules.check_storage(name, dtype, allowed)
    is_uint8 = dtype.storage is np.uint8 and "int8" in allowed
    return check._replace(fix=f"{name} as QASYMM8_SIGNED") if is_uint8 else check


def check_max_rank(case: Case, max_rank: int) -> Check:
    rank = max(len(case.shape), *(len(x.shape) for x in case.inputs.values()))
    return Check(f"each tensor has at most {max_rank} dimensions", rank <= max_rank, f"{rank}")


@register_rules("tile", "conv3d", "gelu")
def reject_missing_kernel(case: Case) -> Iterator[Check]:
    yield Check("TFLite Micro has a kernel for the operator", False, f"it has none for {case.op}")
