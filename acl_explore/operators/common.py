"""What the operator schemas share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Region, create_choice_attribute
from acl_explore.core.types.calibration import fit
from acl_explore.core.types.dtypes import F32, DType, TensorType, TypeLike, as_dtype
from acl_explore.core.types.shapes import MAX_DIMENSIONS, Shape, format_shape
from acl_explore.core.types.tensor import Tensor

# The real range that each fused activation clamps to.
ACTIVATION_RANGES = {
    None: (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}
FUSED_ACTIVATION = create_choice_attribute(ACTIVATION_RANGES)
FLAG = create_choice_attribute([False, True])
FEATURE_FLAG = FLAG._replace(is_optional=True, is_feature=True)
_AXIS_NAMES = {"N": "batch", "D": "depth", "H": "height", "W": "width", "C": "channels"}
_AXIS_NAMES |= {"I": "inputs", "O": "outputs", "1": "1"}


def build_case(
    op: str, inputs: Mapping[str, Tensor | ArrayLike | None], out: TypeLike | None, **attrs: Any
) -> Case:
    """Build a Case. `out` defaults to the first input's dtype; one without a scale is fitted."""
    if isinstance(out, TensorType):
        return Case(op, inputs, out, attrs)
    provisional = Case(op, inputs, F32, attrs)
    dtype = provisional.dtypes[0]
    if out is not None:  # a NumPy type, such as np.uint8, is plain if the input is a plain integer
        dtype = as_dtype(out, has_scale=dtype.is_quantized or dtype.is_float)
    if not dtype.is_quantized:
        return provisional.replace(out=dtype)
    for name, tensor in provisional.inputs.items():
        if getattr(tensor, "is_placeholder", False):
            raise ValueError(
                f"out must specify a scale because input {name!r} is a placeholder; got out={out!r}"
            )
    return provisional.replace(
        out=fit([0] if provisional.shape_error else provisional.reference(), dtype)
    )


def build_saturating_example(
    op: str, percentile: float = 99, dtype: DType = DType.QASYMM8, **inputs_and_attrs: Any
) -> Case:
    """Build a case whose output type covers `percentile` of the result: the rest saturates."""
    inputs = {key: x for key, x in inputs_and_attrs.items() if isinstance(x, Tensor)}
    attrs = {key: value for key, value in inputs_and_attrs.items() if key not in inputs}
    case = build_case(op, inputs, F32, **attrs)
    return case.replace(out=fit(case.reference(), dtype, "percentile", percentile=percentile))


def create_shape_error(name: str, shape: Shape, requirement: str) -> ShapeError:
    return ShapeError(f"{name} has shape {format_shape(shape)}; it should {requirement}")


def get_input_shape(case: Case) -> Shape:
    return case.inputs["x"].shape


def get_nonscalar_shape(case: Case, name: str = "x") -> Shape:
    if not (shape := case.inputs[name].shape):
        raise create_shape_error(name, shape, "have at least one dimension")
    return shape


def check_rank(case: Case, name: str, axis_names: Sequence[str]) -> None:
    """Raise ShapeError unless the input `name` has one axis for each of `axis_names`."""
    if len(shape := case.inputs[name].shape) != len(axis_names):
        requirement = f"have {len(axis_names)} dimensions: ({', '.join(axis_names)})"
        raise create_shape_error(name, shape, requirement)


def check_layout_ranks(case: Case) -> None:
    """Raise ShapeError unless each input has the axes of its layout, such as NHWC."""
    for name, layout in case.operator.get_layouts(case).items():
        check_rank(case, name, [_AXIS_NAMES[letter] for letter in layout])


def get_image_shape(case: Case) -> Shape:
    check_layout_ranks(case)
    return get_input_shape(case)


def build_region(index: Shape, shape: Shape = (), full_axes: Shape = ()) -> Region:
    """Return the element at `index`, extended along each of `full_axes` to the whole of `shape`."""
    axes = [axis % len(index) for axis in full_axes]
    return tuple(range(shape[a]) if a in axes else range(i, i + 1) for a, i in enumerate(index))


def parse_list(name: str, value: Any) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]
    if len(items) > MAX_DIMENSIONS:
        raise ValueError(f"{name} has {len(items)} entries; the limit is {MAX_DIMENSIONS}")
    return items


def parse_axis(name: str, value: Any) -> int:
    return parsing.parse_integer(name, value, -MAX_DIMENSIONS, MAX_DIMENSIONS - 1)


def _parse_bounds(name: str, value: Any) -> tuple[int, ...] | None:
    if value is not None and np.shape(value) != (2,):
        raise ValueError(f"{name} is {value!r}; it should be the minimum and the maximum code")
    return None if value is None else tuple(parsing.parse_integer(name, n) for n in value)


BOUNDS = Attribute(None, _parse_bounds)
