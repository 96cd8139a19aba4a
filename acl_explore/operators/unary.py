"""Functions of each element of one tensor, other than `activation`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator
from acl_explore.core.types.dtypes import F32, QASYMM8_SIGNED, S32, DType, TypeLike, as_type
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import FLAG, build_case, get_input_shape

compute_erfc = np.vectorize(math.erfc, [np.float64])


def leaky_relu(x: Tensor | ArrayLike, alpha: float = 0.2, out: TypeLike | None = None) -> Case:
    """x where it is positive, and alpha × x elsewhere.

    Parameters
    ----------
    x : Tensor or array_like
    alpha : float
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("leaky_relu", {"x": x}, out, alpha=alpha)


def gelu(x: Tensor | ArrayLike, out: TypeLike | None = None, *, approximate: bool = False) -> Case:
    """x × Φ(x), where Φ is the cumulative normal distribution.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    approximate : bool
        Selects the approximation with tanh.

    Returns
    -------
    Case
    """
    return build_case("gelu", {"x": x}, out, approximate=approximate)


def absolute(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """|x|.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("absolute", {"x": x}, out)


def exp(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """e^x.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("exp", {"x": x}, out)


def sqrt(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """The square root of x.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("sqrt", {"x": x}, out)


def rsqrt(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """1 ÷ the square root of x.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("rsqrt", {"x": x}, out)


def square(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """x × x.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("square", {"x": x}, out)


def negate(x: Tensor | ArrayLike, out: TypeLike | None = None) -> Case:
    """−x.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("negate", {"x": x}, out)


def cast(x: Tensor | ArrayLike, out: TypeLike) -> Case:
    """Convert the stored values as C does. Scales and offsets have no effect.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType

    Returns
    -------
    Case
    """
    return Case("cast", {"x": x}, as_type(out))


def _compute_gelu(x: np.ndarray, approximate: bool) -> Any:
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * compute_erfc(-x / math.sqrt(2))


def _create_unary_operator(
    name: str,
    function: Callable[..., np.ndarray],
    sample_name: str = "normal",
    dtype: DType = QASYMM8_SIGNED,
    **attrs: Attribute,
) -> Operator:
    """Register an operator whose reference is `function(x, **attrs)`."""
    return Operator(
        name,
        ("x",),
        attrs,
        get_input_shape,
        lambda case, real: function(real["x"], **case.attrs),
        category=Category.ACTIVATION,
        example=Example(
            {"x": (sample_name, (64, 64), dtype)}, lambda x: build_case(name, {"x": x}, None)
        ),
    )


_create_unary_operator(
    "leaky_relu",
    lambda x, alpha: np.where(x > 0, x, alpha * x),
    alpha=Attribute(float(np.float32(0.2)), parsing.parse_float32),
)
_create_unary_operator("gelu", _compute_gelu, approximate=FLAG)
_create_unary_operator("absolute", np.abs)
_create_unary_operator("exp", np.exp)
_create_unary_operator("sqrt", np.sqrt, "camera", F32)
_create_unary_operator("rsqrt", lambda x: 1 / np.sqrt(x), "cat")
_create_unary_operator("square", np.square, dtype=F32)
_create_unary_operator("negate", np.negative, dtype=F32)
Operator(
    "cast",
    ("x",),
    {},
    get_input_shape,
    lambda case, real: case.output.to_real(case.arrays["x"]),
    category=Category.CONVERSION,
    example=Example({"x": ("normal", (16, 16), S32)}, partial(cast, out=F32)),
    fixed_dtype_tensors=("out",),
    uses_scales=False,
)
