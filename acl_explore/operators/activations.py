"""activation and softmax."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import (
    Attribute,
    Category,
    Example,
    Operator,
    create_choice_attribute,
)
from acl_explore.core.types.dtypes import (
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM16,
    DType,
    TensorType,
    TypeLike,
    as_dtype,
)
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import (
    ACTIVATION_RANGES,
    build_case,
    build_region,
    get_input_shape,
    get_nonscalar_shape,
)

RELUS = ("RELU", "RELU6", "RELU_N1_TO_1", "BOUNDED_RELU", "LU_BOUNDED_RELU")
_FUNCTION = create_choice_attribute([*RELUS, "LOGISTIC", "TANH", "HARD_SWISH"])
_UNIT_RANGE = QASYMM8(2**-8, 0), QASYMM8_SIGNED(2**-8, -128), QSYMM16(2**-15)
_FIXED_OUTPUTS = {
    "softmax": _UNIT_RANGE,
    "LOGISTIC": _UNIT_RANGE,
    "TANH": (QASYMM8(2**-7, 128), QASYMM8_SIGNED(2**-7, 0), QSYMM16(2**-15)),
}


def activation(
    x: Tensor | ArrayLike,
    activation: str = "RELU",
    out: TypeLike | None = None,
    *,
    a: float | None = None,
    b: float | None = None,
) -> Case:
    """Apply an activation function to each element.

    Parameters
    ----------
    x : Tensor or array_like
    activation : str
        RELU, RELU6, RELU_N1_TO_1, BOUNDED_RELU, LU_BOUNDED_RELU, LOGISTIC, TANH or HARD_SWISH.
    out : TensorType or DType, optional
        Default: x's type or, for LOGISTIC and TANH, the type that covers their range.
    a, b : float, optional
        As in ACL, BOUNDED_RELU is min(a, max(0, x)), and LU_BOUNDED_RELU is min(a, max(b, x)).
        Default: a = 6, b = 0.

    Returns
    -------
    Case
    """
    x, function = as_tensor(x), _FUNCTION.parse("activation", activation)
    for name, value in {"a": a, "b": b}.items():
        parameterized = ("BOUNDED_RELU", "LU_BOUNDED_RELU")[name == "b" :]
        if value is not None and function not in parameterized:
            raise ValueError(
                f"{function} takes no {name}: that is for {' and '.join(parameterized)}"
            )
    return build_case(
        "activation", {"x": x}, _select_output_type(function, x, out), activation=function, a=a, b=b
    )


def softmax(x: Tensor | ArrayLike, out: TypeLike | None = None, *, beta: float = 1) -> Case:
    """exp(beta × x) divided by its sum along the last axis.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        Default for an 8-bit `x`: a scale of 1/256.
    beta : float

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return build_case("softmax", {"x": x}, _select_output_type("softmax", x, out), beta=beta)


def get_fixed_output_type(function: str, dtype: DType) -> TensorType | None:
    """Return the type that runtimes require of the output of "softmax", "LOGISTIC" or "TANH"."""
    return next((t for t in _FIXED_OUTPUTS.get(function, ()) if t.dtype is dtype), None)


def _select_output_type(function: str, x: Tensor, out: TypeLike | None) -> TypeLike:
    if out is None:
        return get_fixed_output_type(function, x.dtype) or x.type
    return (
        out
        if isinstance(out, TensorType)
        else get_fixed_output_type(function, as_dtype(out)) or out
    )


def get_relu_range(attrs: Mapping[str, Any]) -> tuple[float, float]:
    """Return the real bounds of any of the RELUS."""
    function = attrs["activation"]
    if function in ACTIVATION_RANGES:
        return ACTIVATION_RANGES[function]
    low = attrs["b"] if function == "LU_BOUNDED_RELU" else None
    return low or 0.0, 6.0 if attrs["a"] is None else attrs["a"]


def _compute_activation(case: Case, real: Mapping[str, np.ndarray]) -> Any:
    x = real["x"]
    match case.attrs["activation"]:
        case "LOGISTIC":
            return 1 / (1 + np.exp(-x))
        case "TANH":
            return np.tanh(x)
        case "HARD_SWISH":
            return x * np.clip(x + 3, 0, 6) / 6
    return np.clip(x, *get_relu_range(case.attrs))


def _compute_softmax(case: Case, real: Mapping[str, np.ndarray]) -> Any:
    scaled = case.attrs["beta"] * real["x"]
    powers = np.exp(scaled - scaled.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


_BOUND = Attribute(
    None, lambda name, value: None if value is None else parsing.parse_float32(name, value)
)

Operator(
    "activation",
    ("x",),
    {"activation": _FUNCTION, "a": _BOUND, "b": _BOUND},
    get_input_shape,
    _compute_activation,
    category=Category.ACTIVATION,
    example=Example({"x": ("normal", (64, 64), QASYMM8)}, partial(activation, activation="TANH")),
    get_fixed_output_type=lambda case, dtype: get_fixed_output_type(
        case.attrs["activation"], dtype
    ),
)
Operator(
    "softmax",
    ("x",),
    {"beta": Attribute(1.0, parsing.parse_float32)},
    get_nonscalar_shape,
    _compute_softmax,
    category=Category.NORMALIZATION,
    example=Example({"x": ("normal", (8, 10), QASYMM8)}, partial(softmax, beta=6)),
    get_fixed_output_type=lambda case, dtype: get_fixed_output_type("softmax", dtype),
    get_reduced_axes=lambda case: (len(case.shape) - 1,),
    map_regions=lambda case, index: {"x": build_region(index, case.shape, (-1,))},
)
