"""What svdf and lstm share: inputs that are a state, which the kernel updates."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.recipes.stateful import StatefulSource
from acl_explore.core.runtime import RuntimeLike
from acl_explore.core.types.dtypes import DType, TensorType, as_type
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import check_rank, create_shape_error

type StateLike = Tensor | ArrayLike | TensorType | DType


def compute_next_state(case: Case, runtime: RuntimeLike | None = None) -> dict[str, Tensor]:
    """Compute the state that a runtime's kernel leaves for its next invocation.

    Parameters
    ----------
    case : Case
        An svdf or an lstm.
    runtime : Runtime or str, optional

    Returns
    -------
    dict of str to Tensor
        The state inputs by name, for `case.replace(x=next_x, **state)`.
    """
    source = case.recipe(runtime).steps[0]
    if not isinstance(source, StatefulSource):
        raise ValueError(f"case must be a layer with a state, such as svdf or lstm; got {case.op}")
    arrays = source.compute_state(case.arrays)
    return {name: Tensor(codes, case.inputs[name].type) for name, codes in arrays.items()}


def create_state(state: StateLike, shape: Shape) -> Tensor:
    """Return `state` as a tensor. A type gives real zeros of `shape`."""
    if not isinstance(state, TensorType | DType):
        return as_tensor(state)
    type = as_type(state)
    return Tensor(np.full(shape, type.offset), type)


def check_ranks(case: Case, axes: Mapping[str, tuple[str, ...]]) -> None:
    """Raise ShapeError unless each named input has `axes`, and no input has several scales."""
    for name, axis_names in axes.items():
        check_rank(case, name, axis_names)
    for name, type in case.types.items():
        if type.axis is not None:
            raise ShapeError(f"{name} has a scale for each channel; it should have one scale")


def check_input_shapes(case: Case, expected: Mapping[str, Shape]) -> None:
    """Raise ShapeError if an input that is present does not have its `expected` shape."""
    for name, tensor in case.inputs.items():
        if tensor.shape != expected.get(name, tensor.shape):
            requirement = f"have shape {format_shape(expected[name])}"
            raise create_shape_error(name, tensor.shape, requirement)
