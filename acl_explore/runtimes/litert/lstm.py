"""UNIDIRECTIONAL_SEQUENCE_LSTM: its rules, and the choice of its kernel."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import F32, S32
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import ARM64, REFERENCE, rules
from acl_explore.runtimes.litert.float_lstm import build_float_lstm
from acl_explore.runtimes.litert.integer_lstm import build_integer_lstm
from acl_explore.runtimes.litert.schemes import FEATURES, require_offsets_in_range


def _get_expected_storage(case: Case, name: str) -> str:
    """Return the storage type in which the kernel reads a tensor."""
    weights = case.inputs["input_to_output"].dtype.storage_name
    is_matrix = name.startswith(("input_to", "recurrent_to")) or name == "projection"
    if case.dtypes[0] is F32:
        return weights if is_matrix or name.startswith("cell_to") else "float32"
    if name.endswith("bias"):
        return "int32"
    return "int8" if is_matrix or name in ("x", "output_state", "the output") else "int16"


@REFERENCE.rules("lstm")
def check_lstm(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    weights = case.inputs["input_to_output"].dtype
    yield rules.check_storage("input_to_output", weights, ("float32", "uint8", "int8"))
    if case.dtypes[0].storage not in (np.float32, np.int8):
        return
    for name, tensor in case.inputs.items():
        if name.startswith("cell_to") or name.endswith(("bias", "layer_norm")):
            yield rules.check_storage(name, tensor.dtype, (_get_expected_storage(case, name),))


def build_lstm(case: Case, is_neon: bool) -> Recipe:
    """The kernel does not check most types: it would reinterpret the bytes of any other."""
    is_float = case.dtypes[0] is F32
    for name, type in case.types.items():
        storage, expected = type.dtype.storage_name, _get_expected_storage(case, name)
        has_scale = type.dtype.is_quantized or type.dtype in (F32, S32)
        if storage != expected or storage == "uint8" or not has_scale:
            raise NotModelled(f"LiteRT's lstm is not modelled for {name} of type {type}")
        if type.offset and name not in ("x", "output_state", "the output"):
            raise NotModelled(f"lstm is modelled only for {name} with an offset of 0")
        is_matrix = storage == "int8" and name in case.operator.constant_inputs
        if is_matrix and (is_neon or is_float) and case.arrays[name].min() == -128:
            raise NotModelled(
                f"{name} has -128, which overflows in some kernels; LiteRT allows -127"
            )
    require_offsets_in_range(case)
    return build_float_lstm(case) if is_float else build_integer_lstm(case, is_neon)


for _runtime in REFERENCE, ARM64:
    _runtime.models("lstm", features=FEATURES)(partial(build_lstm, is_neon=_runtime is ARM64))
