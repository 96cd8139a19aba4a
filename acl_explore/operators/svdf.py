"""svdf: a low-rank filter over features and time, as used in keyword spotting."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator, Region
from acl_explore.core.samples import sample
from acl_explore.core.types.calibration import encode, fit
from acl_explore.core.types.dtypes import F32, QASYMM8_SIGNED, QSYMM8, QSYMM16, TypeLike
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import (
    ACTIVATION_RANGES,
    FEATURE_FLAG,
    FUSED_ACTIVATION,
    build_case,
    build_region,
    create_shape_error,
)
from acl_explore.operators.recurrent import StateLike, check_input_shapes, check_ranks, create_state
from acl_explore.operators.weighted import encode_bias, get_bias_unit

INPUTS = "x", "feature_weights", "time_weights", "bias", "state"
_AXES = {
    "x": ("batch", "inputs"),
    "feature_weights": ("filters", "inputs"),
    "time_weights": ("filters", "memory"),
}


def svdf(
    x: Tensor | ArrayLike,
    feature_weights: Tensor | ArrayLike,
    time_weights: Tensor | ArrayLike,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    state: StateLike | None = None,
    rank: int = 1,
    activation: str | None = "RELU",
    asymmetric_inputs: bool = False,
) -> Case:
    """One time step of an SVDF layer.

    Each filter appends x @ feature_weights.T to its memory and drops the oldest value. An output
    is the sum of memory × time_weights over `rank` consecutive filters, plus the bias.

    Parameters
    ----------
    x : Tensor or array_like
        (batch, inputs).
    feature_weights : Tensor or array_like
        (filters, inputs).
    time_weights : Tensor or array_like
        (filters, memory), oldest first.
    bias : Tensor or array_like, optional
        (filters ÷ rank,). Plain integers are in units of the state's scale × time_weights' scale.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: x's dtype.
    state : Tensor, array_like or TensorType, optional
        (batch, filters × memory); see `compute_next_state`. A type stands for zeros. Default: F32
        zeros for a float x, and otherwise QSYMM16 zeros with a scale fitted to the new features.
    rank : int
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    asymmetric_inputs : bool
        For float `x` with int8 weights: LiteRT quantises each row of `x` with an offset.

    Returns
    -------
    Case
    """
    x, feature_weights, time_weights = map(as_tensor, (x, feature_weights, time_weights))
    if state is None:
        is_valid = feature_weights.data.ndim == 2 and x.shape[1:] == feature_weights.shape[1:]
        features = x.real @ feature_weights.real.T if is_valid else [0]
        state = F32 if x.dtype.is_float else fit(features, QSYMM16)
    tensors = x, feature_weights, time_weights, bias
    state = create_state(state, (*x.shape[:1], time_weights.data.size))
    attrs = {"rank": rank, "activation": activation, "asymmetric_inputs": asymmetric_inputs}
    return build_case("svdf", dict(zip(INPUTS, (*tensors, state), strict=True)), out, **attrs)


def append_features(state: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the next state as (batch, filters, memory)."""
    memory = np.empty((*features.shape, state.size // features.size), features.dtype)
    memory.reshape(-1)[:-1] = state.reshape(-1)[1:]
    memory[..., -1] = features
    return memory


def _infer_shape(case: Case) -> Shape:
    check_ranks(case, _AXES)
    (batch, depth), weights = case.inputs["x"].shape, case.inputs["feature_weights"].shape
    filter_count, memory_size = weights[0], case.inputs["time_weights"].shape[1]
    unit_count, remainder = divmod(filter_count, case.attrs["rank"])
    if remainder:
        requirement = f"have a multiple of rank={case.attrs['rank']} filters"
        raise create_shape_error("feature_weights", weights, requirement)
    expected = {
        "feature_weights": (filter_count, depth),
        "time_weights": (filter_count, memory_size),
        "bias": (unit_count,),
        "state": (batch, filter_count * memory_size),
    }
    check_input_shapes(case, expected)
    return batch, unit_count


def _compute_reference(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    memory = append_features(real["state"], real["x"] @ real["feature_weights"].T)
    sums = (memory * real["time_weights"]).reshape(*case.inferred_shape, -1).sum(-1)
    if "bias" in case.inputs:
        scales = case.inputs["state"].scale, case.inputs["time_weights"].scale
        sums += real["bias"] * get_bias_unit(case.inputs["bias"], *scales)
    return np.asarray(sums.clip(*ACTIVATION_RANGES[case.attrs["activation"]]))


def _map_regions(case: Case, index: Shape) -> dict[str, Region]:
    (row, unit), rank = build_region(index), case.attrs["rank"]
    depth, memory_size = case.inputs["x"].shape[1], case.inputs["time_weights"].shape[1]
    filters = range(unit.start * rank, unit.stop * rank)
    regions = {
        "x": (row, range(depth)),
        "feature_weights": (filters, range(depth)),
        "time_weights": (filters, range(memory_size)),
        "bias": (unit,),
        "state": (row, range(filters.start * memory_size, filters.stop * memory_size)),
    }
    return {name: regions[name] for name in case.inputs}


def _build_example(x: Tensor, feature_weights: Tensor, time_weights: Tensor) -> Case:
    """The state is as if earlier frames had been like this one."""
    zero_state = svdf(x, feature_weights, time_weights, rank=2).inputs["state"]
    state = encode(
        sample("normal", zero_state.shape, seed=3).real * zero_state.scale * 2**14, zero_state.type
    )
    bias = encode_bias(
        sample("normal", time_weights.shape[0] // 2, seed=4).data, state, time_weights
    )
    return svdf(x, feature_weights, time_weights, bias, state=state, rank=2)


Operator(
    "svdf",
    INPUTS,
    {
        "rank": Attribute(1, partial(parsing.parse_integer, low=1)),
        "activation": FUSED_ACTIVATION,
        "asymmetric_inputs": FEATURE_FLAG,
    },
    _infer_shape,
    _compute_reference,
    optional=("bias",),
    category=Category.RECURRENT,
    example=Example(
        {
            "x": ("normal", (10, 24), QASYMM8_SIGNED),
            "feature_weights": ("normal", (32, 24), QSYMM8),
            "time_weights": ("normal", (32, 8), QSYMM16),
        },
        _build_example,
    ),
    constant_inputs=INPUTS[1:4],
    fixed_dtype_tensors=INPUTS[1:],
    map_regions=_map_regions,
)
