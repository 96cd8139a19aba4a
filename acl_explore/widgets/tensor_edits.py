"""Changes to one tensor of the explorer's case. Each function returns a new state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.samples import SAMPLES, sample
from acl_explore.core.types.calibration import encode, fit
from acl_explore.core.types.dtypes import F32, QSYMM8, QSYMM8_PER_CHANNEL, S32, DType, TensorType
from acl_explore.core.types.shapes import Shape, check_size
from acl_explore.core.types.tensor import Tensor
from acl_explore.widgets.bias import encode_layer_bias, has_output_channels
from acl_explore.widgets.state import AS_GIVEN, OMITTED, OUTPUT_NAME, ExplorerState

PER_TENSOR, PER_CHANNEL = "tensor", "channel"

type Granularity = str | int  # PER_TENSOR, PER_CHANNEL or a block size


def get_granularity(type: TensorType) -> Granularity:
    return type.block_size or (PER_TENSOR if type.axis is None else PER_CHANNEL)


def set_quantization(state: ExplorerState, name: str, **fields: Any) -> ExplorerState:
    """Set `scale` or `offset`. An input keeps its real values if they are known, else its codes."""
    old = state.case.output if name == OUTPUT_NAME else state.get_input(name).type
    parameters = {"scale": old.scale, "offset": old.offset} | fields
    type = TensorType(old.dtype, axis=old.axis, block_size=old.block_size, **parameters)
    if name == OUTPUT_NAME:
        return state.change_case(out=type)
    tensor = state.get_input(name)
    new = Tensor(tensor.data, type) if tensor.source is None else encode(tensor.source, type)
    return state.change_case(**{name: new})


def calibrate_tensor(
    state: ExplorerState,
    name: str,
    method: str = "minmax",
    dtype: DType | None = None,
    granularity: Granularity | None = None,
) -> ExplorerState:
    """Fit the scale and offset to the tensor's values, optionally in another format."""
    old = state.case.output if name == OUTPUT_NAME else state.get_input(name).type
    dtype = dtype or old.dtype
    if granularity is None:
        granularity = _choose_granularity(old, dtype)
    if name == OUTPUT_NAME:
        return state.calibrate_output(method, **_get_format(state, name, dtype, granularity))
    source, shape = state.get_data_source(name), state.get_input(name).shape
    tensor = _encode_source(state, name, source, shape, dtype, granularity, method)
    return state.change_case(**{name: tensor})


def set_all_dtypes(state: ExplorerState, dtype: DType) -> ExplorerState:
    """Give `dtype` to every tensor whose dtype the operator does not fix."""
    operator = state.case.operator
    names = [n for n in (*state.case.inputs, OUTPUT_NAME) if n not in operator.fixed_dtype_tensors]
    for name in names:
        if name == OUTPUT_NAME and operator.preserves_quantization and len(names) == 2:
            state = state.change_case(out=state.get_type(names[0]))
        elif name != "bias":
            state = calibrate_tensor(state, name, dtype=dtype)
    return state


def set_data_source(state: ExplorerState, name: str, source: str) -> ExplorerState:
    """Replace an input's data. It keeps its dtype, with a new scale and offset."""
    old = {**state.initial_case.inputs, **state.case.inputs}.get(name)
    user_array = state.user_arrays.get(source)
    if source in (OMITTED, AS_GIVEN):
        new = state.initial_case.inputs[name] if source == AS_GIVEN else None
    elif name == "bias" and has_output_channels(state.case):
        new = encode_layer_bias(state.case, sample(source, 4096, seed=2).data)
    elif name == "bias":
        new = sample(source, state.case.shape[-1:], S32, seed=2)
    elif old is None:
        raise ValueError(f"{name} has no shape: open a case that has this input")
    elif user_array is not None and user_array.dtype is not F32:
        new = user_array
    else:
        shape = old.shape if user_array is None else user_array.shape
        new = _encode_source(state, name, source, shape, old.dtype, get_granularity(old.type))
    state = replace(state, data_sources={**state.data_sources, name: source})
    return state.change_case(**{name: new})


def set_shape(state: ExplorerState, name: str, sizes: int | Sequence[int]) -> ExplorerState:
    """Generate a sample in the new shape, or crop or tile other data to it."""
    entries = sizes if isinstance(sizes, Sequence) and not isinstance(sizes, str) else [sizes]
    shape = tuple(parsing.parse_integer(f"a dimension of {name}", n, 1) for n in entries)
    check_size(name, shape, 8)
    source, type = state.get_data_source(name), state.get_input(name).type
    if type.axis is not None:  # the number of scales depends on the shape
        new = _encode_source(state, name, source, shape, type.dtype, get_granularity(type))
    elif is_sample(name, source):
        new = sample(source, shape, type, get_seed(state, name))
    elif (data := _get_source_tensor(state, name, source)).source is None and (
        data.dtype is type.dtype
    ):
        new = Tensor(_resize_array(data.data, shape), type)
    else:
        new = encode(_resize_array(data.original, shape), type)
    return state.change_case(**{name: new})


def is_sample(name: str, source: str) -> bool:
    return source in SAMPLES and name != "bias"


def get_seed(state: ExplorerState, name: str) -> int:
    return state.case.operator.inputs.index(name)


def _choose_granularity(old: TensorType, dtype: DType) -> Granularity:
    """Keep the granularity, unless the change is to or from QSYMM8_PER_CHANNEL by name."""
    if dtype is QSYMM8_PER_CHANNEL:
        return PER_CHANNEL
    return PER_TENSOR if old.dtype is QSYMM8_PER_CHANNEL else get_granularity(old)


def _get_format(
    state: ExplorerState, name: str, dtype: DType, granularity: Granularity
) -> dict[str, Any]:
    """Return `fit`'s dtype, axis and block_size. Blocks run along the weights' input axis."""
    case, old = state.case, state.get_type(name)
    dtype = QSYMM8 if dtype is QSYMM8_PER_CHANNEL else dtype
    if granularity == PER_TENSOR:
        return {"dtype": dtype}
    is_weights = name == case.operator.weight_input
    axis = case.operator.get_weight_channel_axis(case) if is_weights else 0
    block_size = None
    if granularity != PER_CHANNEL:
        block_size = parsing.parse_integer("block_size", granularity, 1)
        axis = -1 if axis == 0 else -2
    if old and old.axis is not None and bool(old.block_size) == bool(block_size):
        axis = old.axis
    return {"dtype": dtype, "axis": axis, "block_size": block_size}


def _encode_source(
    state: ExplorerState,
    name: str,
    source: str,
    shape: Shape,
    dtype: DType,
    granularity: Granularity,
    method: str = "minmax",
) -> Tensor:
    """Encode the original data, so that trying a narrow type loses no precision."""
    is_plain_integer = not (dtype.is_quantized or dtype.is_float)
    if is_sample(name, source):
        real = sample(source, shape, dtype if is_plain_integer else F32, get_seed(state, name)).data
    else:
        data = _get_source_tensor(state, name, source)
        real = _resize_array(data.codes if is_plain_integer else data.original, shape)
    return encode(real, fit(real, method=method, **_get_format(state, name, dtype, granularity)))


def _get_source_tensor(state: ExplorerState, name: str, source: str) -> Tensor:
    if name == "bias":
        return state.case.inputs[name]
    return state.initial_case.inputs[name] if source == AS_GIVEN else state.user_arrays[source]


def _resize_array(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Crop or tile each axis, which preserves an image. With another rank, repeat in C order."""
    if values.ndim != len(shape):
        return np.resize(values, shape)
    return values[np.ix_(*(np.arange(n) % old for n, old in zip(shape, values.shape, strict=True)))]
