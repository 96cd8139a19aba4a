"""The explorer's settings by name: "runtime", "out.scale", "stride", ..."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from acl_explore.core.operator_schema import Category, get_operators
from acl_explore.core.samples import DISTRIBUTIONS, SAMPLES
from acl_explore.core.types.calibration import METHODS
from acl_explore.core.types.dtypes import QSYMM8_PER_CHANNEL, DType, TensorType
from acl_explore.operators.transpose_conv import compute_same_cropping
from acl_explore.operators.windows import same_padding
from acl_explore.plots.view_model import RECORDED_PREFIX
from acl_explore.widgets import tensor_edits as edits
from acl_explore.widgets.controls import DISABLED, Setting
from acl_explore.widgets.state import AS_GIVEN, OMITTED, OUTPUT_NAME, ExplorerState
from acl_kernels.arithmetic import Overflow, Rounding

type ExplorerSetting = Setting[ExplorerState]

SCALE_FACTORS = 2 ** (np.arange(-48, 49) / 8)  # a scale slider has eight stops per doubling

_PER_TENSOR_DTYPES = [dtype for dtype in DType if dtype is not QSYMM8_PER_CHANNEL]
_GRANULARITIES = edits.PER_TENSOR, edits.PER_CHANNEL, 16, 32, 64, 128
_WINDOW_STOPS = dict.fromkeys(["stride", "dilation", "size"], range(1, 6)) | {"padding": range(5)}
_MULTIPLIER_STOPS = sorted([1 / 255, *(2.0**n for n in range(-15, 3))])  # ACL rejects those over 1


def get_tensor_names(state: ExplorerState) -> list[str]:
    operator, present_names = state.case.operator, {*state.initial_case.inputs, *state.case.inputs}
    is_listed = (
        n in present_names or n not in operator.optional or n == "bias" for n in operator.inputs
    )
    return [
        *(n for n, listed in zip(operator.inputs, is_listed, strict=True) if listed),
        OUTPUT_NAME,
    ]


def build_settings(state: ExplorerState) -> dict[str, ExplorerSetting]:
    settings = dict(_GENERAL_SETTINGS)
    for name in get_tensor_names(state):
        settings |= _build_tensor_settings(state, name)
    return settings | {name: _build_attribute_setting(state, name) for name in state.case.attrs}


def list_offset_stops(dtype: DType) -> range:
    return range(int(dtype.low), int(dtype.high) + 1, 1 if dtype.high < 256 else 257)


def _build_policy_setting(name: str, choices: Sequence[str]) -> ExplorerSetting:
    return Setting(
        "what if",
        lambda state: getattr(state, name),
        lambda state, value: replace(state, **{name: value}),
        lambda _: [None, *choices],
        none_label=f"default {name}",
    )


_GENERAL_SETTINGS: dict[str, ExplorerSetting] = {
    "op": Setting(
        "operator",
        lambda state: state.case.op,
        ExplorerState.select_operator,
        lambda _: sorted(get_operators()),
    ),
    "types": Setting(
        "types", lambda _: "set all types…", edits.set_all_dtypes, lambda _: _PER_TENSOR_DTYPES
    ),
    "runtime": Setting(
        "runtime",
        lambda state: state.base_runtime,
        ExplorerState.select_runtime,
        lambda state: [runtime for runtime in state.user_runtimes if not runtime.policies],
        is_runtime=True,
    ),
    "compare": Setting(
        "compare with",
        lambda state: state.baseline,
        lambda state, baseline: replace(state, baseline=baseline),
        lambda state: [
            None,
            *(RECORDED_PREFIX + name for name in state.initial_case.observed),
            *state.user_runtimes,
        ],
        is_runtime=True,
    ),
    "what_if.rounding": _build_policy_setting("rounding", [*Rounding]),
    "what_if.overflow": _build_policy_setting("overflow", [*Overflow]),
}


def _build_tensor_settings(state: ExplorerState, name: str) -> dict[str, ExplorerSetting]:
    def create_reader(read: Callable[[TensorType], Any]) -> Callable[[ExplorerState], Any]:
        return lambda state: read(current) if (current := state.get_type(name)) else DISABLED

    def list_data_sources(state: ExplorerState) -> list[str]:
        is_bias, operator = name == "bias", state.case.operator
        is_example_sample = state.is_example and name in operator.example.inputs
        has_given = name in state.initial_case.inputs and not is_example_sample
        generated = DISTRIBUTIONS if is_bias else [*state.user_arrays, *SAMPLES]
        can_omit = name in operator.optional or operator.category is Category.LAYER
        return [*[AS_GIVEN] * has_given, *generated, *[OMITTED] * can_omit]

    def set_bits(state: ExplorerState, bits: int) -> ExplorerState:
        type = state.get_type(name)
        if not type or bits not in (dtypes := _list_dtypes_by_bits(type.dtype)):
            raise ValueError(f"there is no {bits}-bit counterpart of {type and type.dtype}")
        granularity = edits.get_granularity(type)
        return edits.calibrate_tensor(state, name, dtype=dtypes[bits], granularity=granularity)

    read_scale = create_reader(
        lambda t: t.scale if t.dtype.is_quantized and t.axis is None else DISABLED
    )
    settings: dict[str, ExplorerSetting] = {
        "data": Setting(
            "data",
            lambda state: state.get_data_source(name),
            lambda state, source: edits.set_data_source(state, name, source),
            list_data_sources,
        ),
        "shape": Setting(
            "shape",
            lambda state: state.case.inputs[name].shape if name in state.case.inputs else DISABLED,
            lambda state, shape: edits.set_shape(state, name, shape),
        ),
        "dtype": Setting(
            "dtype",
            create_reader(lambda t: t.dtype),
            lambda state, dtype: edits.calibrate_tensor(state, name, dtype=dtype),
            lambda _: _PER_TENSOR_DTYPES if name == "bias" else [*DType],
        ),
        "bits": Setting(
            "bits",
            create_reader(lambda t: t.dtype.bits),
            set_bits,
            create_reader(lambda t: sorted(_list_dtypes_by_bits(t.dtype))),
        ),
        "block_size": Setting(
            "block size",
            create_reader(lambda t: edits.get_granularity(t) if t.dtype.is_quantized else DISABLED),
            lambda state, value: edits.calibrate_tensor(state, name, granularity=value),
            lambda _: _GRANULARITIES,
        ),
        "scale": Setting(
            "scale",
            read_scale,
            lambda state, scale: edits.set_quantization(state, name, scale=scale),
            get_stops=lambda state: (read_scale(state) * SCALE_FACTORS).tolist(),
        ),
        "offset": Setting(
            "offset (zero point)",
            create_reader(lambda t: t.offset if has_one_offset(t) else DISABLED),
            lambda state, offset: edits.set_quantization(state, name, offset=offset),
            get_stops=create_reader(lambda t: list_offset_stops(t.dtype)),
        ),
        "fit": Setting(
            "fit",
            create_reader(lambda t: "fit…" if t.dtype.is_quantized else DISABLED),
            lambda state, method: edits.calibrate_tensor(state, name, method),
            lambda _: METHODS,
        ),
    }
    parts, type = [*settings], state.get_type(name)
    if name == OUTPUT_NAME:
        parts = parts[2:]
    elif name == "bias":
        parts = parts[:3]
    elif type and type.dtype.bits >= 32 and name == "indices":
        parts = parts[1:3]
    return {
        f"{name}.{part}": settings[part]._replace(label=f"{name} {settings[part].label}")
        for part in parts
    }


def has_one_offset(type: TensorType) -> bool:
    return type.dtype.is_quantized and not type.dtype.is_symmetric and type.axis is None


def _list_dtypes_by_bits(dtype: DType) -> dict[int, DType]:
    """Return the dtypes that differ from `dtype` only in bit width."""

    def get_family(other: DType) -> tuple[bool, ...]:
        return other.is_float, other.is_quantized, other.is_symmetric, other.low < 0

    family = [other for other in _PER_TENSOR_DTYPES if get_family(other) == get_family(dtype)]
    return {other.bits: other for other in (*reversed(family), dtype)}


def _build_attribute_setting(state: ExplorerState, name: str) -> ExplorerSetting:
    operator = state.case.operator

    def read_attribute(state: ExplorerState) -> Any:
        return state.case.attrs[name]

    def write_attribute(state: ExplorerState, value: Any) -> ExplorerState:
        if name == "padding" and str(value) == "same" and operator.category is Category.LAYER:
            if "output_padding" in operator.attrs:
                return state.change_case(**compute_same_cropping(state.case))
            value = same_padding(state.case)
        return state.change_case(**{name: value})

    setting = Setting(name.replace("_", " "), read_attribute, write_attribute)
    if choices := operator.attrs[name].choices:
        return setting._replace(get_choices=lambda _: choices)
    if name == "scale":
        return setting._replace(label="multiplier", get_stops=lambda _: _MULTIPLIER_STOPS)
    if name in _WINDOW_STOPS and "stride" in operator.attrs and read_attribute(state) is not None:
        return setting._replace(get_stops=lambda _: _WINDOW_STOPS[name])
    if isinstance(value := read_attribute(state), float) and value > 0:
        return setting._replace(get_stops=lambda _: (value * SCALE_FACTORS).tolist())
    return setting


def restrict_setting(setting: ExplorerSetting, limits: Any) -> ExplorerSetting:
    """Make a slider if `limits` is (low, high), or a dropdown if it is a list. None keeps it."""
    if limits is None:
        return setting
    if isinstance(limits, list | range | np.ndarray):
        return setting._replace(get_choices=lambda _: [*limits], get_stops=None, is_runtime=False)
    match limits:
        case (Real() as low, Real() as high) if low < high:
            return setting._replace(
                get_choices=None,
                get_stops=lambda state: _compute_stops(setting.read(state), *limits),
            )
    raise ValueError(f"{setting.label} takes (low, high) or a list of choices; got {limits!r}")


def _compute_stops(value: Any, low: float, high: float) -> Sequence[Any]:
    """Return integers unless `value` is a float; then a geometric sequence if `low` is positive."""
    if not isinstance(value, float):
        return range(int(low), int(high) + 1, int(high - low) // 1024 + 1)
    if low <= 0:
        return np.linspace(low, high, 101).tolist()
    return np.geomspace(low, high, max(round(8 * math.log2(high / low)), 16) + 1).tolist()
