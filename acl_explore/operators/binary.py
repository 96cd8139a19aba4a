"""Functions of two tensors with broadcasting, other than add, subtract and multiply."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator
from acl_explore.core.types.dtypes import F32, QASYMM8_SIGNED, S32, DType, TypeLike
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import ACTIVATION_RANGES, FUSED_ACTIVATION, build_case
from acl_explore.operators.elementwise import compute_broadcast_shape

type Operand = Tensor | ArrayLike


def prelu(x: Operand, alpha: Operand, out: TypeLike | None = None) -> Case:
    """x where it is positive, and alpha × x elsewhere, with broadcasting.

    Parameters
    ----------
    x, alpha : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("prelu", {"x": x, "alpha": alpha}, out)


def maximum(a: Operand, b: Operand, out: TypeLike | None = None) -> Case:
    """The larger of a and b, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        Default: a's type.

    Returns
    -------
    Case
    """
    return build_case("maximum", {"a": a, "b": b}, as_tensor(a).type if out is None else out)


def minimum(a: Operand, b: Operand, out: TypeLike | None = None) -> Case:
    """The smaller of a and b, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        Default: a's type.

    Returns
    -------
    Case
    """
    return build_case("minimum", {"a": a, "b": b}, as_tensor(a).type if out is None else out)


def squared_difference(a: Operand, b: Operand, out: TypeLike | None = None) -> Case:
    """(a − b)², with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("squared_difference", {"a": a, "b": b}, out)


def floor_divide(a: Operand, b: Operand, out: TypeLike | None = None) -> Case:
    """a ÷ b rounded towards −∞, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.

    Returns
    -------
    Case
    """
    return build_case("floor_divide", {"a": a, "b": b}, out)


def divide(
    a: Operand, b: Operand, out: TypeLike | None = None, *, activation: str | None = None
) -> Case:
    """a ÷ b, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.

    Returns
    -------
    Case
    """
    return build_case("divide", {"a": a, "b": b}, out, activation=activation)


def _create_binary_operator(
    name: str,
    function: Callable[..., np.ndarray],
    example: Example,
    is_commutative: bool = False,
    **attrs: Attribute,
) -> Operator:
    """Register an operator whose reference is `function(*inputs, **attrs)`."""
    return Operator(
        name,
        tuple(example.inputs),
        attrs,
        compute_broadcast_shape,
        lambda case, real: function(*real.values(), **case.attrs),
        category=Category.ARITHMETIC,
        example=example,
        is_commutative=is_commutative,
        constant_inputs=("alpha",) * ("alpha" in example.inputs),
        preserves_quantization=function in (np.maximum, np.minimum),
    )


def _create_example(build: Callable[..., Case], dtype: DType = QASYMM8_SIGNED) -> Example:
    """Return an example of two photos, with b moved into a's type and away from zero."""

    def build_example_case(a: Tensor, b: Tensor) -> Case:
        codes = b.codes.clip(0.125 if b.dtype.is_float else a.offset + 32)
        return build(a, Tensor(np.where(codes == 0, 1, codes), a.type))

    shape = 96, 96, 3
    return Example(
        {"a": ("astronaut", shape, dtype), "b": ("cat", shape, dtype)}, build_example_case
    )


_create_binary_operator(
    "prelu",
    lambda x, alpha: np.where(x > 0, x, alpha * x),
    Example(
        {"x": ("normal", (48, 16), QASYMM8_SIGNED), "alpha": ("ramp", (16,), QASYMM8_SIGNED)}, prelu
    ),
)
_create_binary_operator("maximum", np.maximum, _create_example(maximum), is_commutative=True)
_create_binary_operator("minimum", np.minimum, _create_example(minimum), is_commutative=True)
_create_binary_operator(
    "squared_difference",
    lambda a, b: (a - b) ** 2,
    _create_example(squared_difference),
    is_commutative=True,
)
_create_binary_operator(
    "divide",
    lambda a, b, activation: np.clip(a / b, *ACTIVATION_RANGES[activation]),
    _create_example(divide, F32),
    activation=FUSED_ACTIVATION,
)
_create_binary_operator(
    "floor_divide", lambda a, b: np.floor(a / b), _create_example(floor_divide, S32)
)
