"""matmul: a matrix product whose batch axes broadcast."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import (
    Category,
    Example,
    Operator,
    Region,
    get_broadcast_region,
)
from acl_explore.core.recipes.matrix_product import MatrixProduct
from acl_explore.core.types.dtypes import QASYMM8_SIGNED, TypeLike
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import (
    FEATURE_FLAG,
    FLAG,
    build_case,
    build_saturating_example,
    create_shape_error,
)
from acl_explore.operators.weighted import build_row_windows, get_accumulator_scale
from acl_kernels.windows import Windows


def matmul(
    a: Tensor | ArrayLike,
    b: Tensor | ArrayLike,
    out: TypeLike | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    asymmetric_inputs: bool = False,
) -> Case:
    """a @ b. The batch axes broadcast as in NumPy.

    Parameters
    ----------
    a : Tensor or array_like
        (..., rows, depth).
    b : Tensor or array_like
        (..., depth, columns). It may have a scale for each column.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: a's dtype. S32 without a scale
        gives the accumulators.
    transpose_a, transpose_b : bool
        Whether that input is stored with its last two axes swapped.
    asymmetric_inputs : bool
        For float `a` with int8 `b`: LiteRT quantises each row of `a` with an offset.

    Returns
    -------
    Case
    """
    attrs = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    return build_case("matmul", {"a": a, "b": b}, out, asymmetric_inputs=asymmetric_inputs, **attrs)


def _orient_axes[T](case: Case, name: str, axes: tuple[T, ...]) -> tuple[T, ...]:
    """Swap the last two of `axes` if the input `name` is transposed."""
    return (*axes[:-2], axes[-1], axes[-2]) if case.attrs[f"transpose_{name}"] else axes


def get_matrix_shape(case: Case, name: str) -> Shape:
    """Return the shape of the input `name` after any transposition."""
    return _orient_axes(case, name, case.inputs[name].shape)


def build_matrix_product(case: Case) -> MatrixProduct:
    return MatrixProduct(case.attrs["transpose_a"], case.attrs["transpose_b"])


def _infer_shape(case: Case) -> Shape:
    for name, tensor in case.inputs.items():
        if tensor.data.ndim < 2:
            raise create_shape_error(name, tensor.shape, "have at least 2 dimensions")
    a, b, stored_b = get_matrix_shape(case, "a"), get_matrix_shape(case, "b"), case.inputs["b"]
    if a[-1] != b[-2]:
        transpose_b = case.attrs["transpose_b"]
        hint = f"; try transpose_b={not transpose_b}" * (a[-1] == b[-1])
        requirement = f"have {a[-1]} {'columns' if transpose_b else 'rows'}, a's depth{hint}"
        raise create_shape_error("b", stored_b.shape, requirement)
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        requirement = f"have batch axes that broadcast with a's, {a[:-2]}"
        raise create_shape_error("b", stored_b.shape, requirement) from None
    if case.inputs["a"].type.axis is not None:
        raise ShapeError("a has several scales; only b should")
    axis, column_axis = stored_b.type.axis, len(b) - 1 - case.attrs["transpose_b"]
    if axis is not None and not stored_b.type.block_size and axis % len(b) != column_axis:
        raise ShapeError(f"b has scales along axis {axis}; it should be {column_axis}, the columns")
    return *batch, a[-2], b[-1]


def _compute_reference(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    """A plain integer output is in units of the accumulator's LSB."""
    product = build_matrix_product(case).values(real)
    if case.output.scale is not None or case.output.dtype.is_float:
        return product
    return np.asarray(product / get_accumulator_scale(*case.inputs.values()))


def _build_windows(case: Case) -> Windows:
    shape = case.inferred_shape
    return build_row_windows((*shape[:-1], get_matrix_shape(case, "a")[-1]), shape)


def _map_regions(case: Case, index: Shape) -> dict[str, Region]:
    depth = range(get_matrix_shape(case, "a")[-1])
    row, column = (range(i, i + 1) for i in index[-2:])
    regions = {}
    for name, matrix in {"a": (row, depth), "b": (depth, column)}.items():
        batch = get_broadcast_region(case.inputs[name].shape[:-2], index[:-2])
        regions[name] = _orient_axes(case, name, (*batch, *matrix))
    return regions


Operator(
    "matmul",
    ("a", "b"),
    {
        "transpose_a": FLAG,
        "transpose_b": FLAG,
        "asymmetric_inputs": FEATURE_FLAG,
    },
    _infer_shape,
    _compute_reference,
    category=Category.MATRIX_PRODUCT,
    example=Example(
        {
            "a": ("after ReLU", (2, 10, 24), QASYMM8_SIGNED),
            "b": ("normal", (2, 24, 12), QASYMM8_SIGNED),
        },
        partial(build_saturating_example, "matmul", dtype=QASYMM8_SIGNED),
    ),
    weight_input="b",
    get_layouts=lambda case: {"b": "OI" if case.attrs["transpose_b"] else "IO"},
    build_windows=_build_windows,
    map_regions=_map_regions,
)
