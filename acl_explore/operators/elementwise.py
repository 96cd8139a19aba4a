"""quantize, dequantize, multiply, add and subtract."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import (
    Attribute,
    Category,
    Example,
    Operator,
    create_choice_attribute,
)
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import Clamp, Difference, Multiply, Product, Sum
from acl_explore.core.types.dtypes import F32, QASYMM8, TypeLike
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import (
    ACTIVATION_RANGES,
    FEATURE_FLAG,
    FUSED_ACTIVATION,
    build_case,
    build_saturating_example,
    get_input_shape,
)
from acl_kernels.arithmetic import Overflow, Rounding

# ACL's RoundingPolicy.
POLICIES = Rounding.TO_ZERO, Rounding.TO_NEAREST_UP, Rounding.TO_NEAREST_EVEN


def quantize(x: Tensor | ArrayLike, out: TypeLike = QASYMM8) -> Case:
    """Quantise floats, or requantise codes to another type.

    Parameters
    ----------
    x : Tensor or array_like
    out : TensorType or DType
        A dtype without a scale is fitted to `x`.

    Returns
    -------
    Case
    """
    return build_case("quantize", {"x": x}, out)


def dequantize(x: Tensor, out: TypeLike = F32) -> Case:
    """Convert codes to floats: scale × (code − offset).

    Parameters
    ----------
    x : Tensor
    out : DType
        A float type.

    Returns
    -------
    Case
    """
    return build_case("dequantize", {"x": x}, out)


def multiply(
    a: Tensor | ArrayLike,
    b: Tensor | ArrayLike,
    out: TypeLike | None = None,
    *,
    scale: float = 1,
    rounding: str = "TO_ZERO",
    overflow: str = "SATURATE",
    activation: str | None = None,
) -> Case:
    """a × b × scale, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    scale : float
    rounding : str
        TO_ZERO, TO_NEAREST_UP or TO_NEAREST_EVEN.
    overflow : str
        SATURATE or WRAP.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.

    Returns
    -------
    Case
    """
    attrs = {"scale": scale, "rounding": rounding, "overflow": overflow, "activation": activation}
    return build_case("multiply", {"a": a, "b": b}, out, **attrs)


def add(
    a: Tensor | ArrayLike,
    b: Tensor | ArrayLike,
    out: TypeLike | None = None,
    *,
    overflow: str = "SATURATE",
    activation: str | None = None,
) -> Case:
    """a + b, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    overflow : str
        SATURATE or WRAP.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.

    Returns
    -------
    Case
    """
    return build_case("add", {"a": a, "b": b}, out, overflow=overflow, activation=activation)


def subtract(
    a: Tensor | ArrayLike,
    b: Tensor | ArrayLike,
    out: TypeLike | None = None,
    *,
    overflow: str = "SATURATE",
    activation: str | None = None,
) -> Case:
    """a − b, with broadcasting.

    Parameters
    ----------
    a, b : Tensor or array_like
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    overflow : str
        SATURATE or WRAP.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.

    Returns
    -------
    Case
    """
    return build_case("subtract", {"a": a, "b": b}, out, overflow=overflow, activation=activation)


def compute_broadcast_shape(case: Case) -> Shape:
    (a_name, a), (b_name, b) = ((name, x.shape) for name, x in case.inputs.items())
    pairs = list(zip_longest(a[::-1], b[::-1], fillvalue=1))
    for axis, (m, n) in enumerate(pairs, 1):
        if m != n and 1 not in (m, n):
            raise ShapeError(
                f"{a_name} of shape {format_shape(a)} and {b_name} of shape {format_shape(b)} "
                f"do not broadcast: axis -{axis} has {m} against {n}, which must be equal, or one "
                "of them 1"
            )
    return tuple(map(max, pairs[::-1]))


def _append_activation(case: Case, *steps: Step) -> Steps:
    if case.attrs["activation"] is None:
        return steps
    return *steps, Clamp(*map(np.float64, ACTIVATION_RANGES[case.attrs["activation"]]))


def _create_binary_operator(
    name: str, formula: Callable[[Case], Steps], percentile: float, **attrs: Attribute
) -> Operator:
    shape = 192, 192, 3
    photos = {"a": ("cat", shape, QASYMM8), "b": ("astronaut", shape, QASYMM8)}
    return Operator(
        name,
        ("a", "b"),
        {**attrs, "overflow": create_choice_attribute(Overflow), "activation": FUSED_ACTIVATION},
        compute_broadcast_shape,
        formula=lambda case: _append_activation(case, *formula(case)),
        category=Category.ARITHMETIC,
        example=Example(photos, partial(build_saturating_example, name, percentile)),
        is_commutative=name != "subtract",
    )


_create_binary_operator(
    "multiply",
    lambda case: (Product(np.float64), Multiply(np.float64(case.attrs["scale"]))),
    percentile=96,
    scale=Attribute(1.0, parsing.parse_float32),
    rounding=create_choice_attribute(POLICIES),
    aliased_inputs=FEATURE_FLAG,  # a and b are one tensor, for which XNNPACK runs its unary square
)
# power_of_two_scales is LiteRT's pot_scale_int16 option: int16 tensors are rescaled by shifts only.
_create_binary_operator(
    "add", lambda case: (Sum(np.float64),), percentile=96, power_of_two_scales=FEATURE_FLAG
)
_create_binary_operator(
    "subtract",
    lambda case: (Difference(np.float64),),
    percentile=98,
    power_of_two_scales=FEATURE_FLAG,
)
Operator(
    "quantize",
    ("x",),
    {},
    get_input_shape,
    formula=lambda case: (),
    category=Category.CONVERSION,
    example=Example(
        {"x": ("normal", (64, 64), F32)}, partial(build_saturating_example, "quantize")
    ),
    fixed_dtype_tensors=("x",),
)
Operator(
    "dequantize",
    ("x",),
    {},
    get_input_shape,
    formula=lambda case: (),
    category=Category.CONVERSION,
    example=Example({"x": ("camera", (128, 128), QASYMM8)}, dequantize),
    fixed_dtype_tensors=("out",),
)
